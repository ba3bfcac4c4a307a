"""A row's messages, joined into turns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from cings.data.examples import Passage, Turn
from cings.data.readers.messages import Message, holds_messages, messages_in
from cings.data.records.record import Record

HISTORY = ("history", "chat_history")


class UnansweredCall(Exception):
    """A reply is a call of a tool, which no layout can write."""


def history_in(record: Record) -> list[Message]:
    """Earlier turns in a column of their own: messages, or Alpaca's pairs of texts."""
    name, items = record.peek_items(*HISTORY)
    if holds_messages(record, *HISTORY):
        return messages_in(record, name)
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in items):
        return []
    record.take(name)
    messages = []
    for asked, replied in items:
        messages.append(Message(record, "user", [record.as_text(name, asked)]))
        messages.append(Message(record, "assistant", [record.as_text(name, replied)]))
    return messages


def conversation(messages: Sequence[Message]) -> tuple[str, list[Turn]]:
    """The system text and the turns. The last turn's reply may be missing."""
    opening = list(takewhile(lambda message: message.speaker == "system", messages))
    turns = list(map(_turn, _exchanges(messages[len(opening) :])))
    if passages := Turn("", tuple(part for one in opening for part in one.parts)).passages:
        turns[-1:] = [replace(last, reply=(*passages, *last.reply)) for last in turns[-1:]]
    return _joined(opening), turns


def _exchanges(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    """Each ends with a reply, or with the conversation."""
    start = 0
    for end, message in enumerate(messages, start=1):
        if (message.speaker == "assistant" and not message.calls_tool) or end == len(messages):
            yield messages[start:end]
            start = end


def _turn(exchange: Sequence[Message]) -> Turn:
    last = exchange[-1]
    asking = [one for one in exchange if one.speaker in ("user", "system")]
    if not any(one.speaker == "user" for one in asking):
        first = exchange[0]
        raise first.source.error(f"expected a message from the user, found {first.speaker!r}")
    _require_results(exchange)
    if sum(bool(_text(one)) for one in asking) > 1:
        last.source.notes.append("messages that stand before one reply are joined into one")
    reply = last.parts if last.speaker == "assistant" else []
    if _text(last) and reply and isinstance(reply[-1], Passage):
        raise last.source.error("context must come before the text that it supports, not last")
    # The layout decides on which side context goes, wherever the file has it.
    given = (part for one in exchange if one.speaker != "assistant" for part in one.parts)
    return Turn(_joined(asking), (*Turn("", tuple(given)).passages, *reply), trained=last.trained)


def _require_results(exchange: Sequence[Message]) -> None:
    for message, following in zip(exchange, [*exchange[1:], None], strict=True):
        is_result = following and following.speaker != "assistant" and not _text(following)
        if message.calls_tool and not (is_result or (following and following.calls_tool)):
            raise UnansweredCall


def _text(message: Message) -> str:
    return Turn("", tuple(message.parts)).response


def _joined(messages: Sequence[Message]) -> str:
    return "\n\n".join(filter(None, map(_text, messages)))
