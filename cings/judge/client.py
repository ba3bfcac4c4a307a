"""Puts many questions to a judge, and asks again where a reply cannot be used."""

import base64
import io
import json
import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle
from threading import Event, Lock
from typing import Any, Generic, TypeVar

from tqdm import tqdm

from cings.data.images import LazyImage
from cings.errors import CingsError
from cings.judge.endpoint import Endpoint, Messages, Rejected, Reply
from cings.judge.options import JudgeOptions

logger = logging.getLogger("cings")

_Key = TypeVar("_Key")
_Verdict = TypeVar("_Verdict")
_IMAGE_SIDE = 2048  # Endpoints shrink larger ones anyway.
_REMINDER = "That reply cannot be used. Reply again, briefly, and in exactly the form asked for."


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

    @property
    def text(self) -> str:
        """As JSON, no answer under test can pose as the instructions, or as another's answer."""
        return f"{json.dumps(self.material, indent=1, ensure_ascii=False)}\n\n{self.instructions}"


class Judge:
    def __init__(self, options: JudgeOptions) -> None:
        self.options = options
        self._endpoint = Endpoint(options)
        self._usage: Counter[str] = Counter()
        self._lock = Lock()
        self._rejections: list[str] = []
        self.tokens: Counter[str] = Counter()  # of every reply that was used, cached or not

    def ask(self, questions: Sequence[Question[_Verdict]]) -> list[_Verdict | None]:
        """None stands for a question that got no usable reply or, in a dry run, was not put."""
        keys = [(one.history, one.text, one.image and one.image.digest) for one in questions]
        distinct, stopped = dict(zip(keys, questions, strict=True)), Event()
        self._rejections = []

        def settle(question: Question[_Verdict]) -> _Verdict | None:
            try:
                return None if stopped.is_set() else self._settle(question)
            except BaseException:
                stopped.set()
                raise

        with ThreadPoolExecutor(self.options.concurrency) as pool:
            try:
                replies = pool.map(settle, distinct.values())
                counted = tqdm(replies, "Judging", len(distinct), leave=False, delay=3)
                verdicts = dict(zip(distinct, counted, strict=True))
            finally:
                stopped.set()
        if self._rejections and len(self._rejections) == len(distinct) > 1:
            raise CingsError(f"The judge rejected every request: {self._rejections[0]}")
        if self._rejections:
            count, first = len(self._rejections), self._rejections[0]
            logger.warning("The judge rejected %d requests. The first: %s", count, first)
        return [verdicts[key] for key in keys]

    def ask_each(self, questions: Mapping[_Key, Question[_Verdict]]) -> dict[_Key, _Verdict | None]:
        verdicts = self.ask(list(questions.values()))
        return dict(zip(questions, verdicts, strict=True))

    def foresee(self, calls: int) -> None:
        """In a dry run, count the calls that depend on replies which are not there yet."""
        self._count(calls_needed=calls * self.options.dry_run)

    def take_usage(self) -> dict[str, int]:
        """What has been spent since this was last called."""
        usage, self._usage = self._usage, Counter()
        kinds = (
            ("calls_needed",)
            if self.options.dry_run
            else ("calls", "prompt_tokens", "completion_tokens")
        )
        return {kind: usage[kind] for kind in (*kinds, "cached_replies")}

    def _settle(self, question: Question[_Verdict]) -> _Verdict | None:
        said = (*question.history, _content(question))
        roles = cycle(("user", "assistant"))
        messages: Messages = [{"role": next(roles), "content": content} for content in said]
        for _ in range(self.options.attempts):
            if (reply := self._reply(messages)) is None:
                return None
            if (verdict := question.parse(_usable(reply, question.must_end))) is not None:
                return verdict
            # At temperature 0, the very same request would only get the same reply.
            messages += [
                {"role": "assistant", "content": reply.text[:1000] or "(nothing)"},
                {"role": "user", "content": _REMINDER},
            ]
        return None

    def _reply(self, messages: Messages) -> Reply | None:
        if reply := self._endpoint.cached(messages):
            self._count(cached_replies=1)
        elif self.options.dry_run:
            self._count(calls_needed=1)
        else:
            try:
                reply = self._endpoint.call(messages)
            except Rejected as error:
                self._rejections.append(str(error))
                return None
            self._count(
                calls=1,
                prompt_tokens=reply.prompt_tokens,
                completion_tokens=reply.completion_tokens,
            )
        if reply:
            with self._lock:
                self.tokens.update(prompt=reply.prompt_tokens, completion=reply.completion_tokens)
        return reply

    def _count(self, **amounts: int) -> None:
        with self._lock:
            self._usage.update(amounts)


def _usable(reply: Reply, must_end: bool) -> str:
    if reply.ending in ("length", "content_filter"):
        return "" if must_end else reply.text.rpartition("\n")[0]
    return reply.text


def _content(question: Question[Any]) -> str | list[dict[str, Any]]:
    if not question.image:
        return question.text
    image, file = question.image.open(), io.BytesIO()
    image.thumbnail((_IMAGE_SIDE, _IMAGE_SIDE))
    image.save(file, "JPEG", quality=90)
    url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": question.text},
    ]
