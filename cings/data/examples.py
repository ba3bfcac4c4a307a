"""The one record type: every reader makes Examples, and every later stage consumes them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

IMAGE_TOKEN = "<image>"
REFUSAL = "The context does not answer this question."  # for a row that brings none of its own
PROMPTED_REFUSAL = "I don't know."  # which our RAG prompt asks for


@dataclass(frozen=True, slots=True)
class Passage:
    """Passages are equal if they read the same. `gold` is None where the data does not say."""

    text: str
    title: str = ""
    # Left out of `repr` too, on which the digests of stored answers rest.
    id: str = field(default="", compare=False, repr=False)
    gold: bool | None = field(default=None, compare=False, repr=False)

    @property
    def provenance(self) -> dict[str, Any]:
        """What is known of `id` and `gold`."""
        known = {"id": self.id or None, "gold": self.gold}
        return {name: value for name, value in known.items() if value is not None}

    def as_json(self) -> dict[str, Any]:
        return {"text": self.text, "title": self.title, **self.provenance}

    def __str__(self) -> str:
        return f"{self.title.strip()} {self.text.strip()}".strip()


@dataclass(frozen=True, slots=True)
class Reflection:
    """One of Self-RAG's tokens. It is no `str`, so that text which quotes one stays text."""

    token: str


ReplyPart = Passage | Reflection | str


@dataclass(frozen=True, slots=True)
class Turn:
    """An instruction and its reply, in which passages stand before the text that they ground.

    A `cue` is a sentence to finish. It follows the passages, and unlike them is never cut.
    A reply that is not `trained` is shown to the model, and carries no loss.
    """

    instruction: str
    reply: tuple[ReplyPart, ...]
    cue: str = ""
    trained: bool = field(default=True, repr=False)

    @property
    def question(self) -> str:
        return f"{self.instruction.strip()} {self.cue.strip()}".strip()

    @property
    def passages(self) -> tuple[Passage, ...]:
        """Each passage once, in order of first use."""
        return tuple(dict.fromkeys(part for part in self.reply if isinstance(part, Passage)))

    @property
    def response(self) -> str:
        response = ""
        for part in self.reply:
            if isinstance(part, str):
                glued = not response[-1:].isspace() and not part[:1].isspace()
                response += f" {part}" if glued else part
        return response.strip()


@dataclass(frozen=True, slots=True)
class Disambiguation:
    """One reading of an ambiguous question. `found` is what a reader model saw answered for it."""

    question: str
    answers: tuple[str, ...]
    found: str | None = None


@dataclass(frozen=True, slots=True)
class Example:
    """A conversation. Evaluation asks its last turn and accepts any of `answers`.

    `original_answers` are set on conflict data, where the context was edited to contradict them.
    `origin` names the file and row, for messages. `image` names the conversation's first image.
    `rejected` is a worse response than the last, for training on preferences.
    `task` names a benchmark with a scorer of its own, and `gold` is what else that scorer needs.
    A question that is not `answerable` from its context is right to refuse. `retrieved` holds a
    retriever's passages beside the row's own, for commands that write the row out again. Rows
    of one `split_group`, such as a document, are held out together.
    """

    id: str
    turns: tuple[Turn, ...]
    system: str = ""
    answers: tuple[str, ...] = ()
    original_answers: tuple[str, ...] = ()
    origin: str = ""
    image: str = ""
    rejected: str = ""
    disambiguations: tuple[Disambiguation, ...] = ()
    task: str = ""
    gold: dict[str, Any] = field(default_factory=dict)
    answerable: bool = True
    retrieved: tuple[Passage, ...] = ()
    split_group: str = field(default="", repr=False)
    more_images: tuple[str, ...] = field(default=(), repr=False)
    # An audit has taken its passages away, and the rest of a prompt's system message stays.
    keeps_system_prompt: bool = field(default=False, repr=False)
    metadata: dict[str, Any] = field(default_factory=dict, repr=False)  # the user's own fields
    # Each image's width and height, for a model whose tokens depend on them.
    image_sizes: tuple[Sequence[int], ...] = field(default=(), repr=False, compare=False)

    @classmethod
    def from_question(
        cls,
        question: str,
        passages: Iterable[Passage] = (),
        answers: tuple[str, ...] = (),
        *,
        id: str,
        origin: str,
    ) -> Example:
        """One turn, whose response is the first answer."""
        turn = Turn(question, (*passages, *answers[:1]))
        return cls(id, (turn,), answers=answers, origin=origin)

    @property
    def images(self) -> tuple[str, ...]:
        return (self.image, *self.more_images) if self.image else ()

    def with_images_of(self, other: Example) -> Example:
        images = {"more_images": other.more_images, "image_sizes": other.image_sizes}
        return replace(self, image=other.image, **images)  # type: ignore[arg-type]

    @property
    def has_context(self) -> bool:
        return any(turn.passages for turn in self.turns)

    @property
    def gold_passages(self) -> list[Passage]:
        """Those of the last turn that are marked so, or else all that are not marked otherwise."""
        passages = self.turns[-1].passages
        marked = [one for one in passages if one.gold]
        return marked or [replace(one, gold=True) for one in passages if one.gold is None]

    def unanswered_by(self, passages: Iterable[Passage], refusal: str = REFUSAL) -> Example:
        """The same question, to be refused beside these passages."""
        lacking = replace(self, answers=(), original_answers=(), disambiguations=(), rejected="")
        return replace(lacking, answerable=False).with_last_turn(reply=(*passages, refusal))

    def without_context(self) -> Example:
        turns = tuple(replace(turn, reply=(turn.response,)) for turn in self.turns)
        return replace(self, turns=turns)

    def with_last_turn(self, **changes: Any) -> Example:
        return replace(self, turns=(*self.turns[:-1], replace(self.turns[-1], **changes)))

    def with_passages(self, passages: Iterable[Passage]) -> Example:
        """A copy with these passages in place of the last turn's own."""
        response = self.turns[-1].response
        return self.with_last_turn(reply=(*passages, response) if response else tuple(passages))


@dataclass(frozen=True, slots=True)
class Dropped:
    """A row that is left out. Rows are counted by `reason`."""

    origin: str
    reason: str


def as_pair(example: Example) -> Example | Dropped:
    """In a conflict row, the answer that the edited passage gives is the rejected one."""
    if example.original_answers and not example.rejected:
        true, false = example.original_answers, example.turns[-1].response
        example = replace(example, answers=true, original_answers=(), rejected=false)
        example = example.with_last_turn(reply=true[:1])  # The passage supports the false one.
    if not example.rejected:
        return Dropped(example.origin, "it has no 'rejected' response, nor 'original_answers'")
    if example.rejected == example.turns[-1].response:
        return Dropped(example.origin, "its two responses are the same")
    return example.with_passages(example.turns[-1].passages)  # all of them before the response


def with_rejected_response(example: Example) -> Example:
    return example.with_last_turn(reply=(*example.turns[-1].passages, example.rejected))
