"""One chat completion, from the disk if it was ever asked for before."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cings.errors import CingsError, first_line
from cings.judge.options import JudgeOptions
from cings.runtime.locations import default_cache_folder
from cings.runtime.storage import read_json, write_bytes

Messages = list[dict[str, Any]]
_OPENAI = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Reply:
    """`ending` is the endpoint's finish reason, such as `stop` or `length`."""

    text: str
    ending: str
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Rejected(CingsError):
    """The endpoint will not take this request, though it may take others."""


class Endpoint:
    def __init__(self, options: JudgeOptions) -> None:
        try:
            import openai
        except ModuleNotFoundError as error:
            raise CingsError("A judge needs the `judge` extra: pip install openai") from error
        self._options = options
        self._url = (options.base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI).rstrip("/")
        self._key = os.environ.get(options.key_variable, "").strip()
        if self._url == _OPENAI and not (self._key or options.dry_run):
            raise CingsError(
                f"The judge needs a key in {options.key_variable}, or a local --judge.base_url."
            )
        self._client = openai.OpenAI(
            base_url=self._url,
            api_key=self._key or "none",
            timeout=options.timeout,
            max_retries=options.retries,
        )
        root = Path(options.cache_dir).expanduser() if options.cache_dir else default_cache_folder()
        self._cache = root / "judge-v1"
        self._cache.mkdir(parents=True, exist_ok=True)

    def cached(self, messages: Messages) -> Reply | None:
        with suppress(FileNotFoundError, CingsError, TypeError):  # A damaged one is asked again.
            return Reply(**read_json(self._path(messages)))
        return None

    def call(self, messages: Messages) -> Reply:
        """The SDK repeats what is worth repeating. A fault that outlasts that stops the work."""
        import openai

        try:
            completion = self._client.chat.completions.create(**self._request(messages))
            choice, usage = completion.choices[0], completion.usage
            reply = Reply(
                choice.message.content or "",
                choice.finish_reason or "stop",
                *((usage.prompt_tokens or 0, usage.completion_tokens or 0) if usage else ()),
            )
        except (openai.OpenAIError, ValueError) as error:
            cause = (
                first_line(error).replace(self._key, "[key]") if self._key else first_line(error)
            )
            if getattr(error, "status_code", None) in (400, 413, 422):
                raise Rejected(cause[:500]) from error
            raise self._failure(cause[:500]) from error
        except (AttributeError, IndexError, TypeError) as error:
            raise self._failure("Its reply is not a chat completion.") from error
        write_bytes(self._path(messages), json.dumps(asdict(reply)).encode())
        return reply

    def _request(self, messages: Messages) -> dict[str, Any]:
        options = self._options
        # OpenAI's newer models know only the first name, and older servers only the second.
        limit = "max_completion_tokens" if self._url == _OPENAI else "max_tokens"
        sampling = {"temperature": options.temperature} if options.temperature >= 0 else {}
        return {"model": options.model, "messages": messages, limit: options.max_tokens, **sampling}

    def _path(self, messages: Messages) -> Path:
        key = hashlib.sha256(json.dumps([self._url, self._request(messages)]).encode()).hexdigest()
        return self._cache / key[:2] / f"{key}.json"

    def _failure(self, cause: str) -> CingsError:
        return CingsError(
            f"The judge {self._options.model} failed: {cause} Its replies so far are cached, "
            "so the same command carries on from here."
        )
