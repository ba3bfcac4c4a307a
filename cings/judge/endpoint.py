"""Completions from an OpenAI-compatible server, in the dialect that it turns out to speak."""

import asyncio
import json
import os
import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

from tqdm import tqdm

from cings.errors import CingsError
from cings.judge.options import JudgeOptions

Schema = Mapping[str, Any]
Messages = list[dict[str, Any]]
TokenIds = list[int]
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_OPENAI, _OPENAI_KEY = "https://api.openai.com/v1", "OPENAI_API_KEY"
# OpenAI's newer models know only the first name, and older servers only the second.
_LIMIT_NAMES = ("max_completion_tokens", "max_tokens")
_LONGEST_WAIT = 60
_ABOUT_SCHEMAS = re.compile(r"response.?format|schema|grammar|guided|structured", re.IGNORECASE)
_ABOUT_THIS_REQUEST = re.compile(
    r"context.(length|size|window)|too (long|large)|content.(filter|policy|management)"
    r"|`inputs` (tokens|must have less)",
    re.IGNORECASE,
)
_ABOUT_EVERY_REQUEST = re.compile(
    r"(unsupported|unknown|unrecognized|invalid).(parameter|request argument|model|api.?key)"
    r"|not.(found|supported)|does not (exist|support)",
    re.IGNORECASE,
)
_ABOUT_PAYMENT = re.compile(r"credit|billing|balance is|quota|payment|spend", re.IGNORECASE)
_ABOUT_TOKEN_IDS = re.compile(r"prompt.*\bstring|expected a string", re.IGNORECASE)
_NEEDS_TOKEN_IDS = (
    "This server does not take token ids, in which an export gets its own layout. "
    "Serve it with llama-server, or test its folder without a server."
)
_REJECTIONS_BEFORE_GIVING_UP = 3
_SMALLEST_WINDOW = 1000  # A server that counts fewer tokens has left its cached ones out.
_CHARACTERS_PER_TOKEN = 5  # which is more than prose has


@dataclass(frozen=True)
class Reply:
    """`ending` is the endpoint's finish reason, such as `stop` or `length`."""

    text: str
    ending: str
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Rejected(CingsError):
    """The endpoint will not take this request, though it may take others."""


@dataclass(frozen=True)
class _Dialect:
    limit_name: str
    takes_schemas: bool = True


class Endpoint:
    def __init__(self, options: JudgeOptions) -> None:
        try:
            import openai  # noqa: F401
        except ModuleNotFoundError as error:
            raise CingsError(
                f"A {options.noun} needs the `judge` extra: pip install openai"
            ) from error
        self._options = options
        self._url = (options.base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI).rstrip("/")
        variable = options.key_variable or (_OPENAI_KEY if _owns_openais_key(self._url) else "")
        self._key = os.environ.get(variable, "").strip()
        if self._url == _OPENAI and not (self._key or options.dry_run):
            raise CingsError(
                f"The {options.noun} needs a key in {variable}, "
                f"or a local {options.flag('base_url')}."
            )
        self._dialect = self._first_dialect = _Dialect(_LIMIT_NAMES[self._url != _OPENAI])
        self.has_replied, self._rejections = False, 0

    def identity(self, messages: Messages) -> list[Any]:
        """What identifies a request in the cache, whichever dialect it is sent in."""
        return [self._url, self._request(messages, None, self._first_dialect)]

    @property
    def settings(self) -> dict[str, Any]:
        """All about it that can change a reply."""
        options = self._options
        return {"endpoint": self._url, "name": options.model, "temperature": options.temperature}

    def for_each(
        self, items: Sequence[_Item], work: Callable[[_Item], Awaitable[_Result]], task: str
    ) -> list[_Result]:
        """Only within `work` can `call` be used. Several items are worked on at once."""
        from anyio.from_thread import start_blocking_portal

        results: dict[int, _Result] = {}
        pending = enumerate(items)

        async def worker(bar: Any) -> None:
            for number, item in pending:
                results[number] = await work(item)
                bar.update()
                await asyncio.sleep(0)  # so that a run through a cache can be cancelled too

        async def all_workers(bar: Any) -> None:
            try:
                async with self._connected(), asyncio.TaskGroup() as workers:
                    for _ in range(min(self._options.concurrency, len(items))):
                        workers.create_task(worker(bar))
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None

        # In a thread, the loop can run beside a notebook's. Ctrl-C here cancels its calls.
        if items:
            bar = tqdm(None, task, len(items), leave=False, delay=3)
            with bar, start_blocking_portal() as portal:
                portal.call(all_workers, bar)
        return [results[number] for number in range(len(items))]

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[None]:
        import openai

        url = urlsplit(self._url)
        is_azure = url.query or (url.hostname or "").endswith(".azure.com")
        async with openai.AsyncOpenAI(
            base_url=url._replace(query="").geturl().removesuffix("/chat/completions"),
            api_key=self._key or "none",
            default_query=dict(parse_qsl(url.query)),
            default_headers={"api-key": self._key} if is_azure and self._key else None,
            # The SDK's timeout is between two bytes, and it would retry a spent quota.
            timeout=None,
            max_retries=0,
        ) as self._client:
            yield

    async def call(
        self, prompt: Messages | TokenIds, schema: Schema | None, max_tokens: int | None = None
    ) -> Reply:
        """A fault that outlasts the retries, or that no retry can cure, stops the work."""
        import openai

        retries = 0
        while True:
            dialect, wait = self._dialect, None
            try:
                async with asyncio.timeout(self._options.timeout):
                    request = self._request(prompt, schema, dialect, max_tokens)
                    api: Any = self._client if "prompt" in request else self._client.chat
                    reply = self._reply(await api.completions.create(**request))
                    _require_whole(prompt, reply.prompt_tokens)
                    return reply
            except TimeoutError:
                seconds, flag = self._options.timeout, self._options.flag("timeout")
                cause = f"No reply within {seconds:g} s ({flag})."
            except openai.APIStatusError as error:
                # The SDK's own text leaves out an error's code, and FastAPI's `detail`.
                cause = self._cause(f"Error code: {error.status_code} - {error.body or 'no text'}")
                wait = _asked_wait(error.response.headers)
                if "prompt" in request and _ABOUT_TOKEN_IDS.search(cause):
                    raise CingsError(f"{cause}\n{_NEEDS_TOKEN_IDS}") from error
                if self._learnt_from(cause, dialect, has_schema=bool(schema)):
                    continue
                self._require_passing(error.status_code, cause)
            except openai.APIConnectionError as error:
                cause = f"{self._url} cannot be reached. {self._cause(error.__cause__ or error)}"
            except (openai.OpenAIError, ValueError) as error:
                raise self._failure(self._cause(error)) from error
            if retries == self._options.retries:
                raise self._failure(cause)
            backoff = min(8, 0.5 * 2 ** min(retries, 4)) * random.uniform(0.75, 1)
            await asyncio.sleep(backoff if wait is None else wait)
            retries += 1

    def _request(
        self, prompt: list[Any], schema: Schema | None, dialect: _Dialect, limit: int | None = None
    ) -> dict[str, Any]:
        options, is_chat = self._options, isinstance(prompt[0], dict)
        request: dict[str, Any] = {
            "model": options.model,
            "messages" if is_chat else "prompt": prompt,
            dialect.limit_name if is_chat else "max_tokens": limit or options.max_tokens,
        }
        if options.temperature >= 0:
            request["temperature"] = options.temperature
        if not (schema and dialect.takes_schemas):
            return request
        held = {"name": "reply", "strict": True, "schema": schema}
        return request | {
            "messages": _asking_for_json(prompt, schema),
            "response_format": {"type": "json_schema", "json_schema": held},
        }

    def _reply(self, completion: Any) -> Reply:
        try:
            choice, usage = completion.choices[0], completion.usage
            content = (choice.message.content if hasattr(choice, "message") else choice.text) or ""
            if isinstance(content, list):  # Its other parts are the model's reasoning.
                content = "".join(part["text"] for part in content if part["type"] == "text")
            tokens = (usage.prompt_tokens or 0, usage.completion_tokens or 0) if usage else ()
            reply = Reply(_encodable(content).rstrip(), choice.finish_reason or "stop", *tokens)
        except (AttributeError, LookupError, TypeError) as error:
            cause = "Its reply is not a chat completion."
            raise Rejected(cause) if self.has_replied else self._failure(cause) from error
        self.has_replied = True
        return reply

    def _learnt_from(self, cause: str, sent: _Dialect, has_schema: bool) -> bool:
        """Adapts the dialect to the server's error. Returns whether to send the request again."""
        is_about_name = sent.limit_name in cause and not _ABOUT_THIS_REQUEST.search(cause)
        if is_about_name and sent.limit_name == self._first_dialect.limit_name:
            (other,) = set(_LIMIT_NAMES) - {sent.limit_name}
            self._dialect = replace(self._dialect, limit_name=other)
            return True
        if has_schema and sent.takes_schemas and _ABOUT_SCHEMAS.search(cause):
            self._dialect = replace(self._dialect, takes_schemas=False)
            return True
        return False

    def _require_passing(self, status: int, cause: str) -> None:
        if status in (401, 403) and not self._key:
            option = self._options.flag("key_variable")
            raise self._failure(f"{cause} It got no key. Name the variable with one in {option}.")
        if status in (400, 413, 422):
            if "temperature" in cause and self._options.temperature >= 0:
                raise self._failure(f"{cause} {self._options.flag('temperature')} -1 sends none.")
            if status == 413 or _ABOUT_THIS_REQUEST.search(cause):
                raise Rejected(cause)
            if _ABOUT_PAYMENT.search(cause):
                raise self._failure(cause)
            self._rejections += 1
            is_hopeless = self._rejections >= _REJECTIONS_BEFORE_GIVING_UP
            if self.has_replied or not (is_hopeless or _ABOUT_EVERY_REQUEST.search(cause)):
                raise Rejected(cause)
            raise self._failure(cause)
        if not (status in (408, 409, 429) or status >= 500) or "insufficient_quota" in cause:
            raise self._failure(cause)

    def _cause(self, error: BaseException | str) -> str:
        text = " ".join(str(error).split()) or type(error).__name__
        return (text.replace(self._key, "[key]") if self._key else text)[:500]

    def _failure(self, cause: str) -> CingsError:
        return CingsError(
            f"The {self._options.noun} {self._options.model} failed: {cause} "
            "Its replies so far are kept, so the same command carries on from here."
        )


def _encodable(text: str) -> str:
    """A reply that was cut off may end in half an emoji."""
    return text.encode(errors="replace").decode()


def _require_whole(prompt: list[Any], counted: int) -> None:
    """Some servers cut a prompt to their window, and only their count of its tokens shows it."""
    if isinstance(prompt[0], int):
        is_cut = counted < len(prompt)
    else:
        parts = (part for one in prompt for part in _texts(one["content"]))
        words = [word for part in parts for word in part.split()]
        is_full = 2 ** counted.bit_length() - counted <= 8 or counted.bit_count() == 1
        is_dense = sum(map(len, words)) + len(words) > _CHARACTERS_PER_TOKEN * counted
        is_cut = counted < len(words) or (is_full and is_dense)
    if is_cut and counted >= _SMALLEST_WINDOW:
        raise Rejected(
            f"The server cut the prompt to {counted:,} tokens. Give it a larger window, as "
            "OLLAMA_CONTEXT_LENGTH does for Ollama."
        )


def _texts(content: str | list[dict[str, Any]]) -> list[str]:
    return [content] if isinstance(content, str) else [part.get("text", "") for part in content]


def _owns_openais_key(url: str) -> bool:
    """The scheme and the port must be the same too, so that the key never goes out in the clear."""
    owners = (_OPENAI, os.environ.get("OPENAI_BASE_URL") or _OPENAI)
    return urlsplit(url.lower())[:2] in [urlsplit(one.lower())[:2] for one in owners]


def _asking_for_json(messages: Messages, schema: Schema) -> Messages:
    """Adds the schema to the prompt, since a server may enforce it without telling the model."""
    *earlier, last = messages
    wish = f"\n\nPut that reply in one JSON object with this schema: {json.dumps(schema)}"
    if isinstance(content := last["content"], str):
        return [*earlier, last | {"content": content + wish}]
    *images, text = content
    return [*earlier, last | {"content": [*images, text | {"text": text["text"] + wish}]}]


def _asked_wait(headers: Any) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0, min(_LONGEST_WAIT, float(headers[name]) / per_second))
    return None
