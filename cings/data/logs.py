"""Logs of chats and of requests, as the answers in them, each with the passages that it had."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from cings.data.examples import Dropped, Example
from cings.data.fields import answers_in
from cings.data.marked_context import MarkedContext
from cings.data.predictions import WITHHELD, Prediction, own_fields
from cings.data.readers.chat import holds_messages, messages_in
from cings.data.readers.native import ANSWERS, CONTEXT, MESSAGES, NativeReader
from cings.data.records.cells import spelled_value
from cings.data.records.record import ABSENT, Record, is_filled, pulled
from cings.data.row_counts import RowCounts
from cings.errors import CingsError

# In order: a chat, OpenAI's requests and batches, Langfuse, LangSmith and Phoenix.
_REQUESTS = (
    *(*MESSAGES, "request.messages", "request.body.messages", "body.messages"),
    *("input.messages", "input", "inputs.messages", "attributes.llm.input_messages"),
)
_RESPONSES = (
    *("choices", "response.choices", "response.body.choices", "response"),
    *("output.choices", "output", "outputs.choices", "attributes.llm.output_messages"),
)
_IDS = ("id", "custom_id", "context.span_id")
_NO_PASSAGES = "the log has no passages for an earlier reply"
_MOST_MESSAGES = 1000  # in one chat, all of whose earlier ones are read again for each reply


def is_log(records: Iterator[Record]) -> bool:
    """A trace's first spans may be of other work than a model's."""
    if (first := next(records)).has("prediction"):
        return False
    return first.has("custom_id", "choices") or any(map(_request, chain([first], records)))


@dataclass(frozen=True)
class Log:
    """`requests` are those of a batch by their `custom_id`, since its output lacks them."""

    path: str
    marked: MarkedContext
    requests: Mapping[str, Record]

    def answers(self, records: Iterable[Record]) -> Iterator[Prediction]:
        counts = RowCounts(self.path)
        for found in (one for record in records for one in self._answers_of(record)):
            if isinstance(found, Dropped):
                counts.drop(found)
            else:
                counts.kept += 1
                counts.with_context += bool(found.context)
                yield found
        counts.require_rows()
        counts.report()
        if not counts.with_context:
            raise CingsError(
                f"{self.path}: no answer has a passage to check it against. If they stand within "
                "messages, say where with --context_tags NAME or --context_pattern REGEX."
            )

    def _answers_of(self, record: Record) -> Iterator[Prediction | Dropped]:
        """A request's history was logged as requests of its own, so only its response counts."""
        name = record.optional_text(*_IDS).strip() or record.id
        asking = self.requests.get(record.optional_text("custom_id"), record)
        if not (messages := _request(asking)):
            advice = ". A batch needs its input file as --references" * record.has("custom_id")
            yield Dropped(record.origin, f"it holds no messages{advice}")
            return
        if len(messages) > _MOST_MESSAGES:
            raise record.error(f"the chat has more than {_MOST_MESSAGES:,} messages")
        response, ending = _response(record)
        chat = [*messages, response] if response else messages
        chat, replies = _from_the_first_question(chat, record.origin)
        replies = [n for n in replies if n == len(chat) - 1 or not response]
        if not replies:
            yield Dropped(record.origin, "it has no reply, or only a call of a tool")

        given = {key: record.take(key)[1] for key in CONTEXT if _holds_passages(record, key)}
        gold, own = answers_in(record, *ANSWERS), _own_fields(record)
        for count, number in enumerate(replies, start=1):
            is_last = number == replies[-1]
            fields = {"messages": chat[: number + 1], **(given if is_last else {})}
            row = self._answer(Record(fields, record.origin))
            if isinstance(row, Dropped):
                yield row
            elif not is_last:
                earlier = replace(row, id=f"{name}#{count}", metadata=own)
                yield earlier if row.context else Dropped(record.origin, _NO_PASSAGES)
            else:
                yield _ended(replace(row, id=name, answers=gold, metadata=own), ending)

    def _answer(self, record: Record) -> Prediction | Dropped:
        """The last reply. It had its own turn's passages, and those of the turns before."""
        (example,) = NativeReader(self.path, (), False, False).read(record)
        if not isinstance(example, Example):
            return example
        turns = self.marked.applied(example, record.notes).turns
        passages = dict.fromkeys(one for turn in reversed(turns) for one in turn.passages)
        row = Prediction("", turns[-1].response, question=turns[-1].question, rule="strict")
        return row.with_context(list(passages))


def _ended(row: Prediction, reason: str) -> Prediction:
    withheld = {"rejected": WITHHELD} if reason == "content_filter" else {}
    return replace(row, unfinished=reason == "length", decoding=withheld)


def _from_the_first_question(chat: list[Any], origin: str) -> tuple[list[Any], list[int]]:
    """The messages without an opening greeting, and the numbers of the replies among them."""
    read = messages_in(Record({"messages": chat}, origin), "messages")
    first = next((n for n, one in enumerate(read) if one.speaker == "user"), len(read))
    is_reply = [one.speaker == "assistant" and not one.calls_tool for one in read]
    kept = [n for n in range(len(chat)) if n >= first or not is_reply[n]]
    return [chat[n] for n in kept], [place for place, n in enumerate(kept) if is_reply[n]]


def _at(record: Record, path: str) -> Any:
    value = pulled(record.fields, path)[0]
    return spelled_value(value) if isinstance(value, str) else None if value is ABSENT else value


def _request(record: Record) -> list[Any]:
    for value in (_at(record, path) for path in _REQUESTS):
        messages = list(map(_unprefixed, value)) if isinstance(value, list) else []
        if holds_messages(Record({"messages": messages}, record.origin), "messages"):
            return messages
    return []


def _response(record: Record) -> tuple[dict[str, Any] | None, str]:
    """As a message, and why it ended."""
    for path in _RESPONSES:
        value, text = _at(record, path), pulled(record.fields, path)[0]
        first = _unprefixed(value[0] if isinstance(value, list) and value else value)
        message = first.get("message", first) if isinstance(first, dict) else None
        if isinstance(message, dict) and message.keys() & {"role", "tool_calls"}:
            said = {"content": ""} | message | {"role": "assistant"}
            return said, first.get("finish_reason") or ""
        if isinstance(text, str) and text.strip():
            return {"role": "assistant", "content": text}, ""
    return None, ""


def _unprefixed(message: Any) -> Any:
    """Phoenix writes `message.role` and `message.content`."""
    if not isinstance(message, dict):
        return message
    return {str(key).removeprefix("message."): value for key, value in message.items()}


def _holds_passages(record: Record, name: str) -> bool:
    """A span's `context` holds its ids."""
    value = record.fields.get(name)
    return is_filled(value) and not (isinstance(value, dict) and "span_id" in value)


def _own_fields(record: Record) -> dict[str, Any]:
    """Without what holds the messages, except for the name of the model that a request asks."""
    names = (
        path if record.has(path) else path.partition(".")[0] for path in (*_REQUESTS, *_RESPONSES)
    )
    for name in names:
        record.take(name)
    models = (
        _at(record, path) for path in ("request.model", "response.model", "response.body.model")
    )
    model = next(({"model": one} for one in models if isinstance(one, str)), {})
    return model | own_fields(record)
