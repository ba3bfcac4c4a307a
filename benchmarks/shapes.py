"""The sizes of real models, for benchmarks that build them without their weights."""

from typing import Any

from transformers import LlamaConfig

# width, inner width, layers, heads, key heads, vocabulary, tied embeddings
_SHAPES = {
    "toy": (32, 64, 2, 4, 2, 256, True),
    "SmolLM2 135M": (576, 1536, 30, 9, 3, 49152, True),
    "Llama 3.2 1B": (2048, 8192, 16, 32, 8, 128256, True),
    "Llama 2 7B": (4096, 11008, 32, 32, 32, 32000, False),
    "Qwen 2.5 7B": (3584, 18944, 28, 28, 4, 152064, False),
    "Llama 3.1 8B": (4096, 14336, 32, 32, 8, 128256, False),
    "Llama 3.1 70B": (8192, 28672, 80, 64, 8, 128256, False),
}


def shaped_like(model: str, **settings: Any) -> LlamaConfig:
    width, inner, layers, heads, key_heads, vocabulary, tied = _SHAPES[model]
    return LlamaConfig(
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        vocab_size=vocabulary,
        tie_word_embeddings=tied,
        **settings,
    )
