"""Our own format: a question with context and answers, or a conversation in `messages`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

from cings.data.context_choice import RETRIEVED_COLUMNS
from cings.data.examples import IMAGE_TOKEN, Example, Passage, ReplyPart, Turn
from cings.data.readers.reader import Reader
from cings.data.records.record import Record
from cings.errors import CingsError

_QUESTION = ("instruction", "question", "query", "prompt")
_CONTEXT = ("context", "contexts", "passage", "passages", *RETRIEVED_COLUMNS)
_RESPONSE = ("response", "output", "completion", "chosen")
_ANSWERS = ("answers", "answer")
_OTHERS = ("id", "system", "messages", "input", "original_answers", "image", "rejected", "cue")
NAMING_COLUMNS = (
    "Name your columns with --data.columns '{question: NAME, context: NAME, answer: NAME}', "
    "or a benchmark's format as in --data.format pope."
)


class NativeReader(Reader):
    columns = (*_QUESTION, *_CONTEXT, *_RESPONSE, *_ANSWERS, *_OTHERS)

    @classmethod
    def recognises(cls, record: Record) -> bool:
        return True

    @staticmethod
    def has_question(record: Record) -> bool:
        return record.has(*_QUESTION, "messages")

    def read(self, record: Record) -> Iterator[Example]:
        if not self.has_question(record):
            raise CingsError(f"{record.missing(*_QUESTION, 'messages')}\n{NAMING_COLUMNS}")
        system, answers = record.optional_text("system"), record.texts(*_ANSWERS)
        if record.items("messages")[1]:
            opening, turns = _conversation(record)
            system = opening or system
        else:
            if self.need_answers:
                record.require(*_RESPONSE, *_ANSWERS)
            turns = [Turn(instruction_of(record), (record.optional_text(*_RESPONSE),))]

        image = image_of(record) if self.takes_images else ""
        if image:  # The layout places the image, so a placeholder out of habit is not needed.
            asked = turns[0].instruction.strip().removeprefix(IMAGE_TOKEN)
            turns[0] = replace(turns[0], instruction=asked.removesuffix(IMAGE_TOKEN))

        *history, last = turns
        reply: tuple[ReplyPart, ...] = last.reply
        if not last.response:
            reply = (*last.passages, *answers[:1])
        yield Example(
            record.id,
            (
                *history,
                Turn(
                    last.instruction,
                    (*_gold_passages(record), *reply),
                    _text_in(record, "cue"),
                ),
            ),
            system,
            answers or ((last.response,) if last.response else ()),
            record.texts("original_answers"),
            record.origin,
            image,
            _text_in(record, "rejected").strip(),
            record.disambiguations(),
        )


def _text_in(record: Record, name: str) -> str:
    """Other datasets keep lists under these names, in columns that we have no use for."""
    return "" if isinstance(record.fields.get(name), list | dict) else record.optional_text(name)


def image_of(record: Record) -> str:
    names = record.texts("image")
    if len(names) > 1:
        raise record.error(f"'image' names {len(names)} images, and a row can have one")
    return names[0] if names else ""


def instruction_of(record: Record) -> str:
    """The question, followed by the `input` that Alpaca-style rows keep apart from it."""
    question, extra = record.optional_text(*_QUESTION).strip(), record.optional_text("input")
    return f"{question}\n\n{extra.strip()}" if extra.strip() else question


def _gold_passages(record: Record) -> tuple[Passage, ...]:
    """Those that the paper's files mark as gold among retrieved ones, or else all."""
    name, items = record.items(*_CONTEXT)
    gold = [one for one in items if isinstance(one, dict) and Record(one, name).is_papers_gold]
    return Record({name: gold or items}, record.origin).passages(name)


def _conversation(record: Record) -> tuple[str, list[Turn]]:
    messages = record.records("messages")
    system = ""
    if _speaker(messages[0]) == "system":
        system = Turn("", _parts(messages.pop(0))).response
    if not messages:
        raise record.error("'messages' has no user message")
    for index, message in enumerate(messages):
        expected = ("user", "assistant")[index % 2]
        if _speaker(message) != expected:
            raise message.error(
                f"expected the role {expected!r}, found {_speaker(message)!r}. After an optional "
                "system message, user and assistant must alternate"
            )
    return system, [_turn(*pair) for pair in zip_longest(messages[::2], messages[1::2])]


def _turn(user: Record, assistant: Record | None) -> Turn:
    # The layout decides on which side context goes, wherever the file has it.
    asked = Turn("", _parts(user))
    turn = Turn(asked.response, (*asked.passages, *(_parts(assistant) if assistant else ())))
    if assistant and turn.response and isinstance(turn.reply[-1], Passage):
        raise assistant.error("context must come before the text that it supports, not last")
    return turn


def _speaker(message: Record) -> str:
    return message.text("role").strip().lower()


def _parts(message: Record) -> tuple[Passage | str, ...]:
    message.require("content")
    if not isinstance(message.fields["content"], list):
        return (message.text("content"),) if message.text("content").strip() else ()
    parts: list[Passage | str] = []
    for part in message.records("content"):
        kind = part.text("type").strip().lower()
        if kind not in ("text", "context"):
            raise part.error(f"the type must be 'text' or 'context', not {kind!r}")
        if (text := part.text("text")).strip():
            parts.append(text if kind == "text" else part.as_passage())
    return tuple(parts)
