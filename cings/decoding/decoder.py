"""What every decoder is, and the plainest one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from cings.batches.prompts import Prompt
from cings.data.predictions import Prediction
from cings.decoding.generator import Generator
from cings.layout.chat_tokenizer import ChatTokenizer


@dataclass(frozen=True)
class Decoder(ABC):
    """A subclass's fields are its options."""

    def check(self, chat_tokenizer: ChatTokenizer) -> None:  # noqa: B027
        """Refuse a model that this decoder cannot serve, before its weights load."""

    @abstractmethod
    def __call__(self, generator: Generator, prompts: Sequence[Prompt]) -> list[Prediction]: ...


class Greedy(Decoder):
    """The likeliest token at every step, whatever sampling settings the model has stored."""

    def __call__(self, generator: Generator, prompts: Sequence[Prompt]) -> list[Prediction]:
        return generator.greedy(prompts)
