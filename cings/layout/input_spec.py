"""All that preparing rows needs to know of a model."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

from tokenizers import AddedToken
from transformers import PreTrainedTokenizerBase

from cings.data.examples import IMAGE_TOKEN
from cings.errors import CingsError
from cings.layout.chat_template import ChatTemplate, plain_template, self_rag_template
from cings.layout.chat_tokenizer import ChatTokenizer, ImageText, reflection_ids
from cings.layout.placement import Layout
from cings.layout.serving_template import own_part


@dataclass(frozen=True)
class InputSpec:
    """`window` is the most tokens that the model sees, and `is_learnt` says that it was trained
    in `layout`.
    """

    name: str
    tokenizer: PreTrainedTokenizerBase
    layout: Layout
    is_learnt: bool = False
    window: int | None = None
    image_tokens: int = 0
    trust_remote_code: bool = False  # also for a model that its chat template is borrowed from
    image_text: ImageText | None = None
    is_resumed: bool = False  # from a checkpoint, whose layout then stays as it is

    @classmethod
    def of_tokenizer(cls, tokenizer: PreTrainedTokenizerBase, image_tokens: int = 0) -> "InputSpec":
        if image_tokens:
            tokenizer = with_image_token(copy.deepcopy(tokenizer))
        name = tokenizer.name_or_path or "The tokenizer"
        return cls(name, tokenizer, default_layout(tokenizer), image_tokens=image_tokens)

    def with_layout(self, layout: Layout) -> "InputSpec":
        return self if layout == self.layout else replace(self, layout=layout)

    @cached_property
    def chat_tokenizer(self) -> ChatTokenizer:
        return ChatTokenizer(self.tokenizer, self.layout, self.image_tokens, self.image_text)

    @property
    def placeholder(self) -> str:
        return self.image_text.placeholder if self.image_text else IMAGE_TOKEN

    @property
    def template(self) -> ChatTemplate:
        """The chat template alone, which is cheaper to make than `chat_tokenizer`."""
        return ChatTemplate(self.tokenizer, self.layout, self.placeholder)

    def prompt_limit(self, max_length: int, max_new_tokens: int) -> int:
        """At most `max_length`, and short enough that the model can still see its whole answer."""
        if self.window is None:
            return max_length
        if max_new_tokens >= self.window:
            raise CingsError(
                f"{self.name} sees {self.window} tokens, so an answer of {max_new_tokens} leaves "
                "no room for a question. Lower max_new_tokens."
            )
        return min(max_length, self.window - max_new_tokens)


def own_template(tokenizer: PreTrainedTokenizerBase) -> str | None:
    return own_part(tokenizer.get_chat_template()) if tokenizer.chat_template else None


def default_layout(tokenizer: PreTrainedTokenizerBase) -> Layout:
    """For a model that records none: the paper's, or Self-RAG's if it has those tokens."""
    if reflection_ids(tokenizer):
        return Layout(own_template(tokenizer) or self_rag_template(tokenizer), reflection=True)
    return Layout(own_template(tokenizer) or plain_template(tokenizer), generation_prompt=True)


def with_image_token(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    token = AddedToken(IMAGE_TOKEN, normalized=False, special=True)
    tokenizer.add_tokens([token], special_tokens=True)
    return tokenizer
