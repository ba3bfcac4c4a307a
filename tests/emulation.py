"""Runs pytest on the emulated CUDA runtime: python tests/emulation.py ARGUMENTS"""

import emulate  # It starts this program again, and must come before torch.

# isort: split
import sys

import pytest
import torch

_bias_of = emulate.bias_of


def bias_of(name, arguments):
    """It knows only rows with a query for each key. With fewer, those are the row's last tokens."""
    if "varlen" not in name:
        return _bias_of(name, arguments)
    whole = arguments | {"query": arguments["key"], "cu_seq_q": arguments["cu_seq_k"]}
    rows = zip(
        arguments["cu_seq_k"][1:].tolist(), arguments["cu_seq_q"].diff().tolist(), strict=True
    )
    return _bias_of(name, whole)[torch.cat([torch.arange(end - count, end) for end, count in rows])]


if __name__ == "__main__":
    emulate.bias_of = bias_of
    sys.exit(pytest.main(sys.argv[1:]))
