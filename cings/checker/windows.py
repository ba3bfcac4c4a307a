"""The inputs of a token classifier: an answer beside as many of its passages as fit."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cings.checker.claims import Claims
from cings.scoring.sentences import Offsets

Numbered = Sequence[tuple[int, str]]  # passages, or pieces of them, with their numbers from 1
Prompt = Callable[[str, Numbered], str]

_OVERLAP = 0.15  # of a window, between the pieces of one passage
_TOKENS_BETWEEN_PASSAGES = 8


def own_prompt(question: str, passages: Numbered) -> str:
    is_alone = len(passages) == 1 and passages[0][0] == 1
    texts = [passages[0][1]] if is_alone else [f"passage {n}:{text}" for n, text in passages]
    return "\n\n".join([f"Question: {question}", *texts] if question else texts)


def lettucedetect_prompt(question: str, passages: Numbered) -> str:
    """RAGTruth's prompts, to the letter, since LettuceDetect's models were trained on them."""
    block = "\n".join(f"passage {number}: {text}" for number, text in passages)
    if not question:
        return f"Summarize the following text:\n{block}\noutput:"
    return (
        f"Briefly answer the following question:\n{question}\nBear in mind that your response "
        f"should be strictly based on the following {len(passages)} passages:\n{block}\nIn case "
        "the passages do not contain the necessary information to answer the question, please "
        'reply with: "Unable to answer based on given passages."\noutput:'
    )


class Token(NamedTuple):
    """`position` is in a window's ids, and `start` and `end` are in `Claims.text`."""

    position: int
    start: int
    end: int


class Window(NamedTuple):
    """`claims` has the tokens of each sentence that it judges, by that sentence's number."""

    ids: list[int]
    claims: dict[int, list[Token]]


@dataclass(frozen=True)
class Windows:
    """At most half of a window's `size` tokens go to the answer, and a quarter to the question."""

    tokenizer: Any
    prompt: Prompt
    size: int

    @classmethod
    def of(cls, tokenizer: Any, config: Any, prompt: Prompt, most: int) -> "Windows":
        has_limit = getattr(config, "position_biased_input", True)  # DeBERTa's are all relative.
        limits = getattr(config, "max_position_embeddings", most), tokenizer.model_max_length
        return cls(tokenizer, prompt, min(most, *limits) if has_limit else most)

    def __call__(self, claims: Claims) -> Iterator[Window]:
        question = self._end_of(claims.question, self.size // 4)
        parts = list(self._parts(claims))
        taken = max(tokens for _, tokens in parts) + self._count(self.prompt(question, [(1, "")]))
        room = max(self.size // 8, self.size - taken - _TOKENS_BETWEEN_PASSAGES)
        for group in self._groups(claims.passages, room):
            prompt = self.prompt(question, group)
            yield from (self._window(prompt, claims, place) for place, _ in parts)

    def _window(self, prompt: str, claims: Claims, part: Offsets) -> Window:
        encoded = self._encoded(
            prompt, claims.text[slice(*part)], truncation="only_first", max_length=self.size
        )
        sentence_at = {
            place: number
            for number, (start, end) in enumerate(claims.sentences)
            for place in range(max(start, part[0]), min(end, part[1]))
        }
        tokens: dict[int, list[Token]] = {}
        pairs = zip(encoded.sequence_ids(), encoded.offset_mapping, strict=True)
        for position, (sequence, (start, end)) in enumerate(pairs):
            start, end = start + part[0], end + part[0]
            if sequence == 1 and claims.text[start:end].strip() and end - 1 in sentence_at:
                tokens.setdefault(sentence_at[end - 1], []).append(Token(position, start, end))
        return Window(encoded.input_ids, tokens)

    def _parts(self, claims: Claims) -> Iterator[tuple[Offsets, int]]:
        """The answer in parts, each with its tokens' count. They end where a claim starts."""
        offsets, most = self._offsets(claims.text), self.size // 2 - _TOKENS_BETWEEN_PASSAGES
        starts, first, start = {start for start, _ in claims.sentences}, 0, 0
        while len(offsets) - first > most:
            opening = (
                number
                for number in range(first + most, first, -1)
                if not starts.isdisjoint(range(*offsets[number]))
            )
            last = next(opening, first + most)
            yield (start, offsets[last][0]), last - first
            first, start = last, offsets[last][0]
        yield (start, len(claims.text)), len(offsets) - first

    def _groups(self, passages: Sequence[str], room: int) -> Iterator[Numbered]:
        group: list[tuple[int, str]] = []
        used = 0
        for number, passage in enumerate(passages, start=1):
            for piece, tokens in self._pieces(passage, room):
                if group and used + tokens > room:
                    yield group
                    group, used = [], 0
                group.append((number, piece))
                used += tokens + _TOKENS_BETWEEN_PASSAGES
        yield group

    def _pieces(self, passage: str, room: int) -> Iterator[tuple[str, int]]:
        offsets, overlap = self._offsets(passage), int(_OVERLAP * room)
        if len(offsets) <= room:
            yield passage, len(offsets)
            return
        for first in range(0, len(offsets) - overlap, room - overlap):
            own = offsets[first : first + room]
            yield passage[own[0][0] : own[-1][1]], len(own)

    def _end_of(self, question: str, most: int) -> str:
        """What is asked stands last, after any instructions or history."""
        offsets = self._offsets(question)
        return question if len(offsets) <= most else question[offsets[-most][0] :]

    def _count(self, text: str) -> int:
        return len(self._offsets(text))

    def _offsets(self, text: str) -> list[Offsets]:
        return list(self._encoded(text, add_special_tokens=False).offset_mapping)

    def _encoded(self, *texts: str, **options: Any) -> Any:
        """A `[SEP]` in a user's text stays text."""
        return self.tokenizer(
            *texts, return_offsets_mapping=True, split_special_tokens=True, verbose=False, **options
        )


def whole_words(text: str, sentence: Offsets, tokens: Sequence[Token]) -> Iterator[Offsets]:
    """Each token's place, widened to its word and without the space before it."""
    words = [
        found.span() for found in re.compile(r"\w+(?:[.,'-]\w+)*|\S").finditer(text, *sentence)
    ]
    word_at = {place: word for word in words for place in range(*word)}
    for token in tokens:
        own = [word_at[place] for place in range(token.start, token.end) if place in word_at]
        yield own[0][0], own[-1][1]
