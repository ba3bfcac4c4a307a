"""llama.cpp's server on the job that cings has just done.

LLAMA_CPP names its source folder, with a build for this CPU in `build`.
"""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import Request, urlopen

import psutil
import torch

from benchmarks.speed.record import Job, Timing
from cings.models.repository import Repository

SOURCE = os.environ.get("LLAMA_CPP")


def answer(job: Job, slots: int, weights: str | None = None) -> Timing:
    """`weights` is one of GGUF's types. By default they have the job's own precision."""
    limit = job.settings["max_new_tokens"]
    room = limit + max(len(row["input_ids"]) for row in job.rows)
    slots, weights = min(slots, job.batch_size), weights or ("bf16" if job.bf16 else "f32")

    with _served(job.model, weights, slots, room) as (url, server):

        def ask(row: dict[str, Any]) -> str:
            body = {"prompt": row["input_ids"], "n_predict": limit, "temperature": 0, "top_k": 1}
            with urlopen(Request(f"{url}/completion", json.dumps(body).encode())) as reply:
                return json.load(reply)["content"].strip()

        start = time.perf_counter()
        with ThreadPoolExecutor(slots) as pool:
            texts = list(pool.map(ask, job.rows))
        tokens = sum(len(row["input_ids"]) for row in job.rows)
        timing = Timing(texts, tokens, time.perf_counter() - start, server.memory_info().rss / 1e9)
    return replace(timing, is_rounded=True)  # Its KV cache has 16 bits.


@contextmanager
def _served(model: str, weights: str, slots: int, room: int) -> Iterator[tuple[str, psutil.Popen]]:
    assert SOURCE
    config = Repository(model).find("config.json")
    assert config
    folder = config.parent
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    with TemporaryDirectory() as scratch:
        file = f"{scratch}/model.gguf"
        convert = (f"{SOURCE}/convert_hf_to_gguf.py", folder, "--outtype", weights, "--outfile")
        subprocess.run([sys.executable, *convert, file], check=True)
        sizes = ("-np", slots, "-c", slots * (room + 1), "-t", torch.get_num_threads())
        command = (f"{SOURCE}/build/bin/llama-server", "-m", file, "--port", port, *sizes)
        server, url = psutil.Popen(list(map(str, command))), f"http://127.0.0.1:{port}"
        try:
            while not _is_ready(url):
                if server.poll() is not None:
                    sys.exit("llama-server did not start.")
                time.sleep(0.2)
            yield url, server
        finally:
            server.kill()
            server.wait()


def _is_ready(url: str) -> bool:
    with suppress(OSError), urlopen(f"{url}/health"):
        return True
    return False
