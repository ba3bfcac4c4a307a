"""The fast path against transformers' own forward pass and generation, one row at a time."""

from contextlib import nullcontext

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AutoModelForCausalLM

import tiny
from cings.batches.packing import PackedBatch
from cings.decoding.generator import generate
from cings.models import within_rows
from cings.models.attention import PACKED_ARCHITECTURES, LayerSettings
from cings.models.language_model import LanguageModel
from cings.models.source import ModelSource
from cings.models.within_rows import WithinRows
from flash import flash_kernel_on_the_cpu
from plain import (
    STOP_IDS,
    assert_same_training,
    plain_answer,
    random_rows,
    related_rows,
    whole_rows,
)
from tiny_vlms import HYBRID

WINDOWED = {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}
PACKED = [
    *((architecture, {}) for architecture in sorted(PACKED_ARCHITECTURES)),
    ("mistral", {"sliding_window": 4}),
    ("phi3", {"sliding_window": 4}),
    ("gemma3_text", WINDOWED),
    ("qwen2", WINDOWED | {"use_sliding_window": True}),
    ("qwen3", WINDOWED | {"use_sliding_window": True}),
    ("smollm3", WINDOWED | {"use_sliding_window": True, "no_rope_layers": [1, 0]}),
    ("gemma2", WINDOWED | {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 2.0}),
    ("gemma3_text", {"final_logit_softcapping": 2.0}),
    ("gpt_oss", WINDOWED),
    ("mixtral", {"sliding_window": 4}),
    ("olmo3", WINDOWED),
    ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}}),
    ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    ("llama", {"tie_word_embeddings": True, "attention_bias": True}),
]
PLAIN = [
    ("qwen3_5_text", HYBRID),
    ("cohere", {"logit_scale": 0.5}),
    ("opt", {"ffn_dim": 64, "word_embed_proj_dim": 32, "init_std": 0.2, "pad_token_id": 0}),
    ("mamba", {}),
]
every_model = pytest.mark.parametrize(("architecture", "settings"), PACKED + PLAIN, ids=str)


@every_model
def test_loss_and_gradients_equal_the_plain_ones(architecture, settings):
    model = LanguageModel(tiny.network(architecture, **settings), STOP_IDS)
    assert model.packed == ((architecture, settings) in PACKED)
    assert_same_training(model, tiny.network(architecture, **settings), random_rows(13, 2, 7, 9))


@every_model
def test_batched_answers_equal_single_ones(architecture, settings):
    model = LanguageModel(tiny.network(architecture, **settings), STOP_IDS)
    prompts = [row.ids.tolist() for row in random_rows(13, 1, 7, 9, 3, 5)]
    reference = tiny.network(architecture, **settings)
    expected = [plain_answer(reference, prompt, 10) for prompt in prompts]
    assert generate(model, prompts, 10) == expected


@pytest.mark.parametrize("kernel", [nullcontext, flash_kernel_on_the_cpu], ids=["cpu", "gpu"])
@pytest.mark.parametrize(("architecture", "settings"), PACKED, ids=str)
def test_shared_prefixes_give_the_loss_and_gradients_of_whole_rows(architecture, settings, kernel):
    model = LanguageModel(tiny.network(architecture, **settings), STOP_IDS)
    rows, read = related_rows(seed=len(architecture), count=9) + random_rows(7), []
    model.blocks[0].register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].shape[1]))
    with kernel():
        assert_same_training(model, tiny.network(architecture, **settings), rows)
    assert read[0] < 0.6 * sum(len(row.ids) for row in rows)


def test_rows_that_end_early_leave_the_others_unchanged():
    prompts = [row.ids.tolist() for row in random_rows(*range(1, 25))]
    expected = [plain_answer(tiny.network(), prompt, 30) for prompt in prompts]
    assert len(set(map(len, expected))) > 3
    model = LanguageModel(tiny.network(), STOP_IDS)
    assert generate(model, prompts, 30) == expected


def test_the_head_in_chunks_equals_the_whole_head():
    rows = random_rows(*[400] * 10)
    assert len(PackedBatch.of(rows).predict_at) > 2048
    assert_same_training(LanguageModel(tiny.network(), STOP_IDS), tiny.network(), rows)


def test_the_last_mlp_and_the_head_run_only_where_there_is_loss_and_nothing_is_padded():
    model = LanguageModel(tiny.network(), STOP_IDS)
    seen = []
    for layer in (*(block.mlp.up_proj for block in model.blocks), model.network.lm_head):
        layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[:-1].numel()))
    rows = random_rows(20, 8)
    model(PackedBatch.of(rows))
    supervised = sum(row.loss_mask[1:].sum() for row in rows)
    assert seen == [28, supervised, supervised]


def test_on_the_padded_path_the_head_runs_only_where_there_is_loss():
    model, seen = LanguageModel(tiny.network(), STOP_IDS, packed=False), []
    model.network.lm_head.register_forward_hook(lambda *call: seen.append(call[-1].shape[1]))
    batch = PackedBatch.of(random_rows(20, 3))
    model(batch)
    assert seen == [len(batch.targets)]


def test_a_loaded_model_keeps_its_soft_cap_on_the_padded_path(tmp_path):
    folder = tiny.save_model(tmp_path, architecture="gemma2", attn_logit_softcapping=0.5)
    network = ModelSource(str(folder)).load_network(torch.float32)
    reference = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    assert_same_training(
        LanguageModel(network, STOP_IDS, packed=False), reference, random_rows(13, 7)
    )


def test_a_rotary_embedding_that_changes_with_length_is_packed_only_below_that():
    factors = {"short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    rope = {"rope_parameters": {"rope_type": "longrope", "rope_theta": 1e4, **factors}}
    network, reference = (
        tiny.network("phi3", original_max_position_embeddings=16, **rope) for _ in range(2)
    )
    model = LanguageModel(network, STOP_IDS)
    assert model.takes_packed_path(16) and not model.takes_packed_path(17)
    for rows in (random_rows(16, 5), random_rows(30), random_rows(4)):
        assert_same_training(model, reference, rows)


def test_editing_one_row_leaves_the_next_alone():
    model = LanguageModel(tiny.network(), STOP_IDS)
    first, second = random_rows(8, 6)
    edited = first._replace(ids=first.ids[::-1].copy())
    before, after = (model(PackedBatch.of([row, second])) for row in (first, edited))
    border = first.loss_mask[1:].sum()
    assert not torch.equal(before[:border], after[:border])
    assert torch.equal(before[border:], after[border:])


@every_model
def test_activation_checkpointing_changes_nothing(architecture, settings):
    model = LanguageModel(tiny.network(architecture, **settings), STOP_IDS)
    model.recomputes = True
    calls = []
    norm = next(part for part in model.blocks[0].children() if "Norm" in type(part).__name__)
    norm.register_forward_pre_hook(lambda *_: calls.append(1))
    assert_same_training(model.eval(), tiny.network(architecture, **settings), random_rows(13, 7))
    assert len(calls) == 2


def test_short_and_long_rows_in_bf16_are_near_those_in_fp32():
    torch.manual_seed(0)
    states = [torch.randn(1, heads, 640, 16).bfloat16() for heads in (4, 2, 2)]
    attend, layer = (
        WithinRows(whole_rows(40, 600), torch.device("cpu")),
        LayerSettings(0, 0.25, 0.0, None),
    )
    exact = attend(*(state.float() for state in states), layer)
    with torch.autocast("cpu", torch.bfloat16):
        rounded = attend(states[0].float(), *states[1:], layer)
    torch.testing.assert_close(rounded, exact.bfloat16(), rtol=0.02, atol=0.02)  # bf16 keeps 8 bits


def test_the_gpus_kernel_gets_keys_and_values_neither_repeated_nor_copied(monkeypatch):
    states = [torch.randn(1, 9, heads, 16).transpose(1, 2) for heads in (4, 2, 2)]
    given = []
    monkeypatch.setattr(
        within_rows, "varlen_attn", lambda *args, **_: given.extend(args) or args[0]
    )
    with flash_kernel_on_the_cpu():
        WithinRows(whole_rows(4, 5), torch.device("cpu"))(
            *states, LayerSettings(0, 0.25, 0.0, None)
        )
    assert [one.data_ptr() for one in given[:3]] == [one.data_ptr() for one in states]


def test_off_the_cpu_a_masked_row_has_a_key_head_for_each_query_head(monkeypatch):
    """Meta tensors take the GPU's branch, where shared heads would mean the quadratic kernel."""
    calls = []

    def watched(query, key, value, **options):
        calls.append((key.shape[1], options["enable_gqa"], options["attn_mask"] is not None))
        return scaled_dot_product_attention(query, key, value, **options)

    monkeypatch.setattr(within_rows, "scaled_dot_product_attention", watched)
    query, key = (torch.empty(1, heads, 9, 16, device="meta") for heads in (4, 2))
    seen = torch.ones(9, 9, dtype=torch.bool, device="meta")
    within_rows._attend_span(query, key, key, seen, LayerSettings(0, 0.25, 0.0, window=3))
    assert calls == [(4, False, True)]


@pytest.mark.parametrize("is_built", [True, False])
def test_the_flash_kernel_is_taken_only_where_torch_was_built_with_it(monkeypatch, is_built):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr(torch.backends.cuda, "is_flash_attention_available", lambda: is_built)
    assert within_rows.has_flash_kernel(torch.device("cuda")) == is_built
