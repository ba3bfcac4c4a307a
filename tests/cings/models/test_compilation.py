"""Compiled blocks give the plain results, from graphs that serve every block and every length."""

import re

import pytest
import torch
from torch._dynamo.backends.debugging import aot_eager

import tiny
from cings.batches.packing import PackedBatch, TrainingRow
from cings.decoding.generator import generate
from cings.models import blocks
from cings.models.blocks import Compiler, compiling_pays
from cings.models.language_model import LanguageModel
from cings.models.lora import Lora
from flash import flash_kernel_on_the_cpu
from plain import STOP_IDS, assert_same_training, gradient, plain_answer, random_rows, related_rows

LAYERS = {"num_hidden_layers": 4}
LATER_LENGTHS = [(5, 9, 11), (32,), (400, 400, 400, 400, 400)]


@pytest.fixture
def graphs():
    """Each graph that is compiled, as text."""
    found = []

    def keep(graph, inputs):
        found.append(graph.code)
        return aot_eager(graph, inputs)

    torch.compiler.reset()
    with torch.compiler.set_stance(force_backend=keep):
        yield found


def compiled(network, answers=False, is_required=True):
    model = LanguageModel(network, STOP_IDS)
    model.compiler, model.compiles_answering = Compiler(is_required), answers
    return model


@pytest.mark.parametrize(
    ("architecture", "settings", "recomputes"),
    [("llama", {}, False), ("mistral", {"sliding_window": 4}, True), ("gpt2", {}, False)],
    ids=str,
)
def test_three_graphs_take_in_attention_the_last_block_and_the_loss(
    graphs, architecture, settings, recomputes
):
    model = compiled(tiny.network(architecture, **LAYERS, **settings))
    reference = tiny.network(architecture, **LAYERS, **settings)
    model.recomputes = recomputes
    with flash_kernel_on_the_cpu():
        for lengths in [(13, 7), *LATER_LENGTHS]:
            assert_same_training(model, reference, random_rows(*lengths))
        model(PackedBatch.of([TrainingRow.filler(3)])).sum().backward()
    assert generate(model, [[3, 4]], 5) == [plain_answer(reference, [3, 4], 5)]
    block, last_block, loss = graphs
    assert "varlen_attn" in block and "varlen_attn" in last_block and "index_copy" in last_block
    assert "cross_entropy" in loss


def test_shared_prefixes_take_their_own_graphs_once(graphs):
    model, reference = compiled(tiny.network(**LAYERS)), tiny.network(**LAYERS)
    with flash_kernel_on_the_cpu():
        for seed in range(4):
            assert_same_training(model, reference, related_rows(seed, 3 + seed, 12 + 8 * seed))
    assert len(graphs) == 3 and "key_places" in graphs[0]


def test_without_that_kernel_other_lengths_compile_nothing_new_either(graphs):
    model, reference = compiled(tiny.network(**LAYERS)), tiny.network(**LAYERS)
    assert_same_training(model, reference, random_rows(13, 7))
    at_first = len(graphs)
    for lengths in LATER_LENGTHS:
        assert_same_training(model, reference, random_rows(*lengths))
    assert 0 < at_first == len(graphs)


@pytest.mark.parametrize("has_lora", [False, True])
def test_in_bf16_it_is_near_the_plain_code_step_after_step(graphs, has_lora):
    def network():
        plain = tiny.network(**LAYERS, initializer_range=0.05)
        return Lora(4, 8, 0.0, None).attach(plain, ()) if has_lora else plain

    model, reference = compiled(network()), LanguageModel(network(), STOP_IDS)
    for lengths in ((13, 7), (5, 9, 11)):
        batch = PackedBatch.of(random_rows(*lengths))
        with flash_kernel_on_the_cpu():
            with torch.autocast("cpu", torch.bfloat16):
                losses = model(batch), reference(batch)
            found, wanted = map(gradient, (model, reference), losses)
        assert (found - wanted).norm() < 0.02 * wanted.norm()  # bf16 keeps 8 bits
    assert len(graphs) == 3
    sizes = re.findall(r"\w+ : torch.SymInt", graphs[0])
    assert len(sizes) <= 7  # of tokens and rows, and none of a weight


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [("llama", {}), ("gemma2", {"sliding_window": 4, "layer_types": ["sliding_attention"] * 4})],
    ids=str,
)
def test_two_graphs_serve_every_prefill_and_every_step_of_decoding(graphs, architecture, settings):
    model = compiled(tiny.network(architecture, **LAYERS, **settings), answers=True)
    reference = tiny.network(architecture, **LAYERS, **settings)
    for lengths, slots in (((13, 1, 7, 9, 3, 5), 4), ((6,), 1), ((1,), 1), (range(1, 20), 19)):
        prompts = [row.ids.tolist() for row in random_rows(*lengths)]
        expected = [plain_answer(reference, prompt, 12) for prompt in prompts]
        assert generate(model, prompts, 12, slots=slots) == expected
    assert len(graphs) == 2 and all("cings.attend" in graph for graph in graphs)


def test_a_failure_to_compile_stops_only_a_run_that_asked_for_it():
    def fail(graph, inputs):
        raise OSError("Python.h is missing")

    torch.compiler.reset()
    rows = random_rows(13, 7)
    with torch.compiler.set_stance(force_backend=fail):
        model = compiled(tiny.network(), is_required=False)
        model.recomputes = True
        assert_same_training(model, tiny.network(), rows)
        with pytest.raises(Exception, match=r"Python\.h"):
            compiled(tiny.network())(PackedBatch.of(rows))


def test_it_pays_only_on_a_gpu_with_a_compiler_and_minutes_of_work(monkeypatch):
    gpu, cpu = torch.device("cuda"), torch.device("cpu")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr(blocks, "find_spec", lambda name: True)
    monkeypatch.setattr("shutil.which", lambda name: name)
    assert compiling_pays(gpu, 1e17, 0) and compiling_pays(gpu, 0, 1e6)
    assert not compiling_pays(gpu, 1e16, 1e4) and not compiling_pays(cpu, 1e17, 1e6)
    monkeypatch.setattr("shutil.which", lambda name: None)
    assert not compiling_pays(gpu, 1e17, 1e6)
