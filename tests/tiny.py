"""Real architectures and tokenizer styles, small enough to train in a second."""

import re
from functools import cache
from pathlib import Path

import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from tokenizers.trainers import BpeTrainer
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    BertConfig,
    BertForTokenClassification,
    BertTokenizer,
    PreTrainedTokenizerFast,
)

from cings.decoding.generator import Generator
from cings.layout.chat_template import plain_template
from cings.layout.chat_tokenizer import ChatTokenizer
from cings.layout.placement import Layout
from cings.models.language_model import LanguageModel

STYLES = ("llama2", "llama2_legacy", "llama3", "qwen", "base")
_EXPERTS = {
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2, "head_dim": 8},
    "mixtral": {"num_local_experts": 4},
    "phimoe": {"num_local_experts": 4},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
}

# Lines that end in punctuation and blanks teach merges that cross the joins between spans.
_CORPUS = [
    "Who built Zed? When did Zed open? Where is Zed?\n\n",
    "## Context Zed was built by Ana. ## Answer Ana built it.\n",
    "### Context: Zed opened in 1901. ### Answer It opened in 1901.\n\n",
    "### Instruction:\nAnswer: Paris\n\n### Response:\nParis is in France.\n\n",
    "[INST] system user assistant [/INST] You are helpful. <<SYS>> Bo Cy Di",
] * 20

_LLAMA2 = r"""{%- set system = '' -%}
{%- if messages[0].role == 'system' -%}
  {%- set system = '<<SYS>>\n' + messages[0].content + '\n<</SYS>>\n\n' -%}
  {%- set messages = messages[1:] -%}
{%- endif -%}
{%- for m in messages -%}
  {%- if m.role == 'user' -%}
    {{ bos_token + '[INST] ' + (system if loop.first else '') + m.content.strip() + ' [/INST]' }}
  {%- else -%}
    {{ ' ' + m.content.strip() + ' ' + eos_token }}
  {%- endif -%}
{%- endfor -%}"""
_LLAMA3 = r"""{%- macro header(role) %}<|start_header_id|>{{ role }}<|end_header_id|>{{ '\n\n' }}
{%- endmacro -%}
{{ bos_token }}
{%- for m in messages %}{{ header(m.role) + m.content | trim }}<|eot_id|>{% endfor -%}
{%- if add_generation_prompt %}{{ header('assistant') }}{% endif -%}"""
_QWEN = r"""{%- if messages[0].role != 'system' -%}
  {{ '<|im_start|>system\nYou are helpful.<|im_end|>\n' }}
{%- endif -%}
{%- for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}
{%- endfor -%}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif -%}"""
_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,DIGITS}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@cache
def tokenizer(style):
    """As in base checkpoints, the end-of-text token is not the chat template's end of turn."""
    if style.startswith("llama2"):
        backend = _sentencepiece(legacy=style == "llama2_legacy")
        return _wrapped(backend, _LLAMA2, "<s>", "</s>")
    if style == "qwen":
        backend = _byte_level(["<|endoftext|>", "<|im_start|>", "<|im_end|>"], digits=1)
        backend.normalizer = normalizers.NFC()
        return _wrapped(backend, _QWEN, None, "<|endoftext|>")
    ends = ["<|begin_of_text|>", "<|end_of_text|>"]
    backend = _byte_level([*ends, "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"], 3)
    return _wrapped(backend, _LLAMA3 if style == "llama3" else None, *ends)


@cache
def chat_tokenizer(style, side="output", system=""):
    own = tokenizer(style)
    layout = Layout(own.chat_template or plain_template(own), system=system)
    return ChatTokenizer(own, layout.on_side(side))


def network(architecture="llama", vocab_size=64, **settings):
    torch.manual_seed(0)
    sizes = {
        "vocab_size": vocab_size,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 512,
        "initializer_range": 0.2,  # large enough for attention to matter
        "pad_token_id": None,
        "bos_token_id": None,
        "eos_token_id": 1,
    }
    config = AutoConfig.for_model(architecture, **sizes | _EXPERTS.get(architecture, {}) | settings)
    attention = {"attn_implementation": "eager"} if architecture == "gemma2" else {}  # for its cap
    return AutoModelForCausalLM.from_config(config, **attention).eval()


def save_model(folder, style="llama3", architecture="llama", **settings):
    own = tokenizer(style)
    own.save_pretrained(folder)
    ids = {"bos_token_id": own.bos_token_id, "eos_token_id": own.eos_token_id}
    network(architecture, len(own), **ids | settings).save_pretrained(folder)
    return folder


def generator(architecture="llama", style="llama3", packed=True, max_new_tokens=12, **settings):
    """A random model, which stops at many tokens so that its answers differ in length."""
    own = settings.pop("chat_tokenizer", None) or chat_tokenizer(style)
    stop_ids = [own.end_of_turn_id, *range(20, 250, 12)]
    model = LanguageModel(network(architecture, len(own.tokenizer), **settings), stop_ids, packed)
    return Generator(model, own, max_new_tokens, prompt_limit=400, batch_size=3)


def save_bert(folder, head=AutoModel, **settings):
    """An encoder, for retrieval or, with a head, for reading. Its words are those of the corpus."""
    words = sorted(set(re.findall(r"\w+|\S", " ".join(_CORPUS).lower())))
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    BertTokenizer(vocab={word: n for n, word in enumerate(vocabulary)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = BertConfig(
        vocab_size=len(vocabulary), num_hidden_layers=1, initializer_range=0.2, **sizes, **settings
    )
    head.from_config(config).save_pretrained(folder)
    return folder


def save_reranker(folder, relevance=None):
    """A cross-encoder. With a `relevance`, it gives that to every passage."""
    save_bert(folder, AutoModelForSequenceClassification, num_labels=1, max_position_embeddings=64)
    if relevance is not None:
        model = AutoModelForSequenceClassification.from_pretrained(folder)
        model.classifier.weight.data.zero_()
        model.classifier.bias.data.fill_(relevance)
        model.save_pretrained(folder)
    return Path(folder).resolve()


def save_checker(folder, doubted=("leopold", "million", "lind", "script")):
    """A token classifier in LettuceDetect's format, which doubts these words and no others."""
    known = ["ana", "okoro", "steel", "bridge", *(f"w{number}" for number in range(50))]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *known, *doubted]
    BertTokenizer(vocab={word: n for n, word in enumerate(vocabulary)}).save_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    model = BertForTokenClassification(
        BertConfig(vocab_size=len(vocabulary), num_hidden_layers=1, **sizes)
    )
    for name, weight in model.named_parameters():
        weight.data.fill_("LayerNorm.weight" in name)
    words = model.bert.embeddings.word_embeddings.weight.data
    words[: -len(doubted), 0] = words[-len(doubted) :, 1] = 1
    model.classifier.weight.data.fill_diagonal_(2)
    model.save_pretrained(folder)
    return folder


def _sentencepiece(legacy):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    byte_pieces = [f"<0x{byte:02X}>" for byte in range(256)]
    pieces = ["<unk>", "<s>", "</s>", *byte_pieces]
    lines = [line for text in _CORPUS for line in text.splitlines()]
    backend.train_from_iterator(lines, BpeTrainer(special_tokens=pieces, show_progress=False))

    backend = Tokenizer(backend.model)  # The byte pieces are ordinary ones, not special tokens.
    backend.model.byte_fallback = True
    backend.add_special_tokens(pieces[:3])
    if legacy:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        backend.normalizer = normalizers.Sequence(steps)
    else:
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    backend.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(left=1),
        ]
    )
    return backend


def _byte_level(specials, digits):
    backend = Tokenizer(models.BPE())
    words = pre_tokenizers.Split(Regex(_WORDS.replace("DIGITS", str(digits))), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes])
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = BpeTrainer(special_tokens=specials, initial_alphabet=alphabet, show_progress=False)
    backend.train_from_iterator(_CORPUS, trainer)
    return backend


def _wrapped(backend, template, bos, eos):
    if bos:
        first = [(bos, backend.token_to_id(bos))]
        backend.post_processor = processors.TemplateProcessing(f"{bos} $A", special_tokens=first)
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token=bos, eos_token=eos, chat_template=template
    )
