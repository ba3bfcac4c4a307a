"""Puts many questions to a judge, and asks again where a reply cannot be used."""

import base64
import hashlib
import io
import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import cycle
from pathlib import Path
from typing import Any, Generic, TypeVar

from cings.data.images import LazyImage
from cings.data.reasoning import split_reasoning
from cings.errors import CingsError
from cings.judge.endpoint import Endpoint, Messages, Rejected, Reply, Schema
from cings.judge.options import JudgeOptions
from cings.runtime.storage import default_cache_folder, read_json, write_bytes

logger = logging.getLogger("cings")

TEXT: Schema = {"type": "string"}


_Key = TypeVar("_Key")
_Verdict = TypeVar("_Verdict")
_IMAGE_SIDE = 2048  # Endpoints shrink larger ones anyway.
_REMINDER = "That reply cannot be used. Reply again, briefly, and in exactly the form asked for."


class ReplyCache:
    def __init__(self, folder: str | None, endpoint: Endpoint) -> None:
        root = Path(folder).expanduser() if folder else default_cache_folder()
        self._folder, self._endpoint = root / "judge-v1", endpoint
        self._folder.mkdir(parents=True, exist_ok=True)

    def get(self, messages: Messages) -> Reply | None:
        with suppress(FileNotFoundError, CingsError, TypeError):  # A damaged one is asked again.
            reply = Reply(**read_json(self._path(messages)))
            return reply if isinstance(reply.text, str) else None
        return None

    def put(self, messages: Messages, reply: Reply) -> None:
        write_bytes(self._path(messages), json.dumps(asdict(reply)).encode())

    def _path(self, messages: Messages) -> Path:
        key = hashlib.sha256(json.dumps(self._endpoint.identity(messages)).encode()).hexdigest()
        return self._folder / key[:2] / f"{key}.json"


@dataclass(frozen=True)
class Form:
    """`write` puts the fields' values as the instructions ask, so that one parser reads both."""

    fields: Mapping[str, Schema]
    write: Callable[..., str]

    @classmethod
    def labelled(cls, label: str, schema: Schema = TEXT) -> "Form":
        return cls({label.lower().replace(" ", "_"): schema}, lambda value: f"{label}: {value}")

    @classmethod
    def for_each(cls, count: int, schema: Schema) -> "Form":
        fields = {str(number): schema for number in range(1, count + 1)}
        return cls(fields, lambda *values: numbered_lines(values))

    @property
    def schema(self) -> Schema:
        return {
            "type": "object",
            "properties": self.fields,
            "required": list(self.fields),
            "additionalProperties": False,
        }

    def as_text(self, reply: str) -> str:
        """A reply that is not this JSON stays as it is."""
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            found = json.loads(reply.strip().strip("`").removeprefix("json"))
            if all(_fits(found[name], schema) for name, schema in self.fields.items()):
                return self.write(*(found[name] for name in self.fields))
        return reply


def one_of(choices: Iterable[str] | Iterable[int]) -> Schema:
    values = list(choices)
    return {"type": "integer" if isinstance(values[0], int) else "string", "enum": values}


def numbered_lines(values: Iterable[object]) -> str:
    lines = (" ".join(str(value).split()) for value in values)
    return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, start=1))


def _fits(value: object, schema: Schema) -> bool:
    """Whether a value has the schema's type, since a server may take a schema and ignore it."""
    return value is not None and isinstance(value, list) == (schema["type"] == "array")


@dataclass(frozen=True)
class Question(Generic[_Verdict]):
    """`parse` gives None for a reply that it cannot use. It sees the whole lines of a cut-off one,
    unless the reply `must_end`, as a list of unknown length must.
    """

    material: Mapping[str, Any]
    instructions: str
    parse: Callable[[str], _Verdict | None]
    image: LazyImage | None = None
    must_end: bool = False
    history: tuple[str, ...] = ()  # the chat so far: the user's text and the model's, in turn
    form: Form | None = None

    @property
    def text(self) -> str:
        """As JSON, no answer under test can pose as the instructions, or as another's answer."""
        return f"{json.dumps(self.material, indent=1, ensure_ascii=False)}\n\n{self.instructions}"


class Judge:
    def __init__(self, options: JudgeOptions) -> None:
        self.options = options
        self._endpoint = Endpoint(options)
        self._cache = ReplyCache(options.cache_dir, self._endpoint)
        self._usage: Counter[str] = Counter()
        self._rejections: list[str] = []
        self.failures: list[str] = []  # why each question since `take_usage` has no verdict
        self.verdicts = 0  # since `take_usage`
        self.tokens: Counter[str] = Counter()  # of every reply that was read, cached or not

    def ask(self, questions: Sequence[Question[_Verdict]]) -> list[_Verdict | None]:
        """None stands for a question that got no usable reply or, in a dry run, was not put."""
        keys = [(one.history, one.text, one.image and one.image.digest) for one in questions]
        distinct, known = dict(zip(keys, questions, strict=True)), len(self.failures)
        self._rejections = []
        settled = self._endpoint.for_each(list(distinct.values()), self._settle, "Asking")
        verdicts = dict(zip(distinct, settled, strict=True))
        if len(self._rejections) == len(distinct) > 1:
            raise CingsError(f"The judge rejected every request: {self._rejections[0]}")
        if failures := self.failures[known:]:
            count, first = len(failures), failures[0]
            logger.warning("The judge gave no verdict on %d questions. The first: %s", count, first)
        self.verdicts += sum(verdict is not None for verdict in verdicts.values())
        return [verdicts[key] for key in keys]

    def ask_each(self, questions: Mapping[_Key, Question[_Verdict]]) -> dict[_Key, _Verdict | None]:
        verdicts = self.ask(list(questions.values()))
        return dict(zip(questions, verdicts, strict=True))

    def count_future_calls(self, calls: int) -> None:
        """In a dry run, count the calls that depend on replies which are not there yet."""
        self._usage.update(calls_needed=calls * self.options.dry_run)

    def take_usage(self) -> dict[str, int]:
        """What has been spent since this was last called."""
        usage, self._usage = self._usage, Counter()
        self.failures, self.verdicts = [], 0
        kinds = (
            ("calls_needed",)
            if self.options.dry_run
            else ("calls", "prompt_tokens", "completion_tokens")
        )
        return {kind: usage[kind] for kind in (*kinds, "cached_replies")}

    async def _settle(self, question: Question[_Verdict]) -> _Verdict | None:
        """Only a usable reply is cached, so a question that failed is put again next time."""
        said = (*question.history, with_image(question.text, question.image))
        roles = cycle(("user", "assistant"))
        first: Messages = [{"role": next(roles), "content": content} for content in said]
        if (verdict := self._recalled(question, first)) is not None:
            return verdict
        if self.options.dry_run:
            self._usage.update(calls_needed=1)
            return None
        messages, schema = first, question.form.schema if question.form else None
        for _ in range(self.options.attempts):
            try:
                reply = await self._endpoint.call(messages, schema)
            except Rejected as error:
                self._rejections.append(str(error))
                self.failures.append(f"The request was rejected. {error}")
                return None
            spent = {name: getattr(reply, name) for name in ("prompt_tokens", "completion_tokens")}
            self._usage.update(calls=1, **spent)
            if (verdict := self._read(question, reply)) is not None:
                self._cache.put(first, reply)
                return verdict
            messages = _with_reminder(messages, reply)
        self.failures.append(_flaw(reply, self.options.max_tokens))
        return None

    def _recalled(self, question: Question[_Verdict], messages: Messages) -> _Verdict | None:
        """Older caches hold unusable replies too, and the reply to the reminder apart."""
        while reply := self._cache.get(messages):
            if (verdict := self._read(question, reply)) is not None:
                self._usage.update(cached_replies=1)
                return verdict
            messages = _with_reminder(messages, reply)
        return None

    def _read(self, question: Question[_Verdict], reply: Reply) -> _Verdict | None:
        self.tokens.update(prompt=reply.prompt_tokens, completion=reply.completion_tokens)
        text = split_reasoning(reply.text)[1]
        if reply.ending in ("length", "content_filter"):
            text = "" if question.must_end else text.rpartition("\n")[0]
        if not text.strip():
            return None
        return question.parse(question.form.as_text(text) if question.form else text)


def _with_reminder(messages: Messages, reply: Reply) -> Messages:
    """Adds the unusable reply and a reminder, since the same request would get the same reply."""
    said = {"role": "assistant", "content": reply.text[:1000] or "(nothing)"}
    return [*messages, said, {"role": "user", "content": _REMINDER}]


def _flaw(reply: Reply, max_tokens: int) -> str:
    if reply.ending == "length":
        return f"The reply was cut off at {max_tokens:,} tokens. Raise --judge.max_tokens."
    if reply.ending == "content_filter":
        return "The reply was stopped by a content filter."
    if text := split_reasoning(reply.text)[1].strip():
        return f"The reply is not in the form asked for: {text[:200]!r}"
    return "The reply was empty."


def with_image(text: str, shown: LazyImage | None) -> str | list[dict[str, Any]]:
    """The content of a user's message."""
    if not shown:
        return text
    images = [{"type": "image_url", "image_url": {"url": _data_url(one)}} for one in shown.each]
    return [*images, {"type": "text", "text": text}]


def _data_url(shown: LazyImage) -> str:
    image, file = shown.open(), io.BytesIO()
    image.thumbnail((_IMAGE_SIDE, _IMAGE_SIDE))
    image.save(file, "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
