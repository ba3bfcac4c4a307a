"""A chat's messages, as OpenAI, ShareGPT, TRL, Bedrock, Anthropic or LangChain write them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal

from cings.data.examples import Passage, Turn
from cings.data.fields import PASSAGE_TEXT, as_passage, passages_in
from cings.data.reasoning import FIELDS, opens_with_reasoning, with_reasoning
from cings.data.records.record import Record, column_key, is_filled

Speaker = Literal["system", "user", "assistant", "tool"]

_SPEAKERS: dict[str, Speaker] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "ai", "model", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "ipython", "observation"), "tool"),
}
_TEXTS = ("text", "input_text", "output_text")
_IMAGES = ("image", "image_url", "input_image")
_CALLS = ("tool_calls", "function_call", "tool_use", "tooluse")
_RESULTS = ("tool_result", "toolresult")
_UNSHOWN = ("thinking", "redacted_thinking", "reasoning", "reasoningcontent", "cachepoint")
_LOSS_FLAGS = ("weight", "train", "training", "loss")

HISTORY = ("history", "chat_history")


@dataclass
class ChatMessage:
    """`images` are the parts that stand for one, which may leave the picture to a column."""

    source: Record
    speaker: Speaker
    parts: list[Passage | str] = field(default_factory=list)
    images: list[Record] = field(default_factory=list)
    calls_tool: bool = False
    trained: bool = True


def messages_in(record: Record, name: str) -> list[ChatMessage]:
    return list(map(_message, record.records(name)))


def holds_messages(record: Record, *names: str) -> bool:
    items = record.peek_items(*names)[1]
    return bool(items) and all(
        isinstance(one, Mapping) and {"role", "from", "type"} & set(map(column_key, one))
        for one in items
    )


def system_text(record: Record) -> str:
    """The row's system text, which Bedrock writes as a list of parts."""
    names = ("system", "system_prompt")
    name, value = record.peek(*names)
    if not isinstance(value, list):
        return record.optional_text(*names)
    return "\n\n".join(part.text("text") for part in record.records(name))


def _message(source: Record) -> ChatMessage:
    role = source.text("role", "from", "type").strip().lower()
    if role not in _SPEAKERS:
        raise source.error(f"the role must be one of {', '.join(_SPEAKERS)}, not {role!r}")
    if source.has("data") and not source.has("content"):  # LangChain's
        (source,) = source.records("data")
    message = ChatMessage(source, _SPEAKERS[role])
    calls = (is_filled(source.fields.get(name)) for name in _CALLS)
    message.calls_tool = role == "function_call" or any(calls)
    if message.calls_tool:  # What is said beside a call is no answer, and stays unread.
        return message
    if message.speaker == "assistant":
        message.trained = _is_trained(source)
    source.require("content", "value")
    if message.speaker == "tool":
        message.parts += _tool_result(source)
    elif isinstance(source.peek("content", "value")[1], list):
        for part in source.records(source.peek("content", "value")[0]):
            _add_part(message, part)
    elif (text := source.text("content", "value")).strip():
        message.parts.append(text)
    if message.calls_tool and message.parts:
        source.notes.append("text beside a tool call is left out")
    elif message.speaker == "assistant":
        _add_reasoning(message)
    return message


def _add_reasoning(message: ChatMessage) -> None:
    """Puts a message's reasoning before its text, unless that has reasoning already."""
    first = next((n for n, part in enumerate(message.parts) if isinstance(part, str)), None)
    if first is None or not isinstance(message.source.peek(*FIELDS)[1], str):
        return
    if not opens_with_reasoning(text := str(message.parts[first])):
        reasoning = message.source.optional_text(*FIELDS).strip()
        message.parts[first] = with_reasoning(reasoning, text.lstrip()) if reasoning else text


def _is_trained(source: Record) -> bool:
    name, value = source.peek(*_LOSS_FLAGS)
    if name == "weight" and isinstance(value, int | float) and value not in (0, 1):
        raise source.error(f"a reply's weight can be 0 or 1, not {value}")
    return source.optional_flag(*_LOSS_FLAGS) is not False


def _add_part(message: ChatMessage, part: Record) -> None:
    """Bedrock's parts have no type, but only one field."""
    untyped = next((name for name, value in part.fields.items() if value is not None), "text")
    kind = part.optional_text("type").strip().lower() or untyped
    if kind in _TEXTS:
        message.parts += [part.text("text")] if part.text("text").strip() else []
    elif kind == "context":
        message.parts += [as_passage(part)] if part.text("text").strip() else []
    elif kind in _IMAGES:
        message.images.append(part)
    elif kind in _CALLS:
        message.calls_tool = True
    elif kind in _RESULTS:
        (result,) = part.records(kind) if part.has(kind) else [part]
        message.parts += _tool_result(result)
    elif kind not in _UNSHOWN:
        raise part.error(f"a part can be text, context, an image or a tool's, not {kind!r}")


def _tool_result(source: Record) -> Iterator[Passage]:
    """A retriever's list gives a passage for each item. Any other result is one passage."""
    name, value = source.take("content", "value")
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = parsed if _are_passages(parsed := json.loads(value)) else value
    if _are_passages(value):
        return iter(passages_in(source.with_fields(**{name: value}), name))
    is_object = isinstance(value, dict | list)
    text = json.dumps(value, ensure_ascii=False, default=str) if is_object else value
    return iter(passages_in(Record({"result": text}, source.origin), "result"))


def _are_passages(value: object) -> bool:
    return isinstance(value, list) and all(
        isinstance(one, str)
        or (isinstance(one, dict) and any(isinstance(one.get(key), str) for key in PASSAGE_TEXT))
        for one in value
    )


class UnansweredCall(Exception):
    """A reply is a call of a tool, which no layout can write."""


def history_in(record: Record) -> list[ChatMessage]:
    """Earlier turns in a column of their own: messages, or Alpaca's pairs of texts."""
    name, items = record.peek_items(*HISTORY)
    if holds_messages(record, *HISTORY):
        return messages_in(record, name)
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in items):
        return []
    record.take(name)
    messages = []
    for asked, replied in items:
        messages.append(ChatMessage(record, "user", [record.as_text(name, asked)]))
        messages.append(ChatMessage(record, "assistant", [record.as_text(name, replied)]))
    return messages


def conversation(messages: Sequence[ChatMessage]) -> tuple[str, list[Turn]]:
    """The system text and the turns. The last turn's reply may be missing."""
    opening = list(takewhile(lambda message: message.speaker == "system", messages))
    turns = list(map(_turn, _exchanges(messages[len(opening) :])))
    if passages := Turn("", tuple(part for one in opening for part in one.parts)).passages:
        turns[-1:] = [replace(last, reply=(*passages, *last.reply)) for last in turns[-1:]]
    return _joined(opening), turns


def _exchanges(messages: Sequence[ChatMessage]) -> Iterator[Sequence[ChatMessage]]:
    """Divides messages into exchanges, each of which ends with a reply, except perhaps the last."""
    start = 0
    for end, message in enumerate(messages, start=1):
        if (message.speaker == "assistant" and not message.calls_tool) or end == len(messages):
            yield messages[start:end]
            start = end


def _turn(exchange: Sequence[ChatMessage]) -> Turn:
    last = exchange[-1]
    builder = [one for one in exchange if one.speaker in ("user", "system")]
    if not any(one.speaker == "user" for one in builder):
        first = exchange[0]
        raise first.source.error(f"expected a message from the user, found {first.speaker!r}")
    _require_results(exchange)
    if sum(bool(_text(one)) for one in builder) > 1:
        last.source.notes.append("messages that stand before one reply are joined into one")
    reply = last.parts if last.speaker == "assistant" else []
    if _text(last) and reply and isinstance(reply[-1], Passage):
        raise last.source.error("context must come before the text that it supports, not last")
    # The layout decides on which side context goes, wherever the file has it.
    given = (part for one in exchange if one.speaker != "assistant" for part in one.parts)
    return Turn(_joined(builder), (*Turn("", tuple(given)).passages, *reply), trained=last.trained)


def _require_results(exchange: Sequence[ChatMessage]) -> None:
    for message, following in zip(exchange, [*exchange[1:], None], strict=True):
        is_result = following and following.speaker != "assistant" and not _text(following)
        if message.calls_tool and not (is_result or (following and following.calls_tool)):
            raise UnansweredCall


def _text(message: ChatMessage) -> str:
    return Turn("", tuple(message.parts)).response


def _joined(messages: Sequence[ChatMessage]) -> str:
    return "\n\n".join(filter(None, map(_text, messages)))
