"""The chat template for a model that has none."""

from transformers import PreTrainedTokenizerBase

_PLAIN_TURNS = r"""{%- for message in messages -%}
  {%- if message['role'] == 'system' -%}
    {{ message['content'] + '\n\n' }}
  {%- elif message['role'] == 'user' -%}
    {{ '### Instruction:\n' + message['content'] + '\n\n' }}
  {%- else -%}
    {{ '### Response:\n' + message['content'] + eos_token + ('' if loop.last else '\n\n') }}
  {%- endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}
  {{ '### Response:\n' }}
{%- endif -%}"""


def plain_template(tokenizer: PreTrainedTokenizerBase) -> str:
    """A template for base models, which needs no token that pretraining left untrained."""
    return ("{{ bos_token }}" if added_bos(tokenizer) else "") + _PLAIN_TURNS


def added_bos(tokenizer: PreTrainedTokenizerBase) -> str:
    """The token with which the tokenizer starts every text, if there is one."""
    return str(tokenizer.bos_token) if tokenizer.encode("a")[0] == tokenizer.bos_token_id else ""


def self_rag_template(tokenizer: PreTrainedTokenizerBase) -> str:
    """The plain one, for a model that was trained with the tokenizer adding the first token."""
    gap = "{{ ' ' }}" if gap_after_bos(tokenizer) else ""
    return plain_template(tokenizer).replace("{{ bos_token }}", "{{ bos_token }}" + gap)


def gap_after_bos(tokenizer: PreTrainedTokenizerBase) -> str:
    """SentencePiece may put a space before a text, but not after a first token written into it."""
    written = tokenizer.encode(f"{added_bos(tokenizer)}a", add_special_tokens=False)
    return " " if added_bos(tokenizer) and written != tokenizer.encode("a")[: len(written)] else ""
