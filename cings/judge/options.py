"""How to reach a judge, or a served model. The key is no option, so no config can hold it."""

import re
from dataclasses import asdict, dataclass
from typing import ClassVar
from urllib.parse import urlsplit

from cings.errors import CingsError, require_at_least


@dataclass(frozen=True)
class JudgeOptions:
    """The model that grades open answers.

    Args:
        model: Its name at the endpoint, such as gpt-4o. Without one, answers wait to be judged.
        base_url: Any OpenAI-compatible endpoint, usually ending in /v1. By default OpenAI's.
        key_variable: The environment variable that holds the key. By default only OpenAI, or
            the host in OPENAI_BASE_URL, gets one: that of OPENAI_API_KEY.
        dry_run: Count the calls that are not cached, and make none.
        rubric: For LLaVA-Wild, a text file, or JSON like LLaVA's rule.json, in place of ours.
        concurrency: The most calls at once.
        retries: How often a call is repeated after a rate limit, a server error or a timeout.
        attempts: How often a question is put before its replies count as unusable.
        timeout: Seconds to wait for a whole reply.
        temperature: A negative one is not sent, for models that refuse any.
        max_tokens: The most tokens in a reply.
        cache_dir: Where replies are kept. By default ~/.cache/cings.
    """

    model: str | None = None
    base_url: str | None = None
    key_variable: str | None = None
    dry_run: bool = False
    rubric: str | None = None
    concurrency: int = 8
    retries: int = 5
    attempts: int = 3
    timeout: float = 120.0
    temperature: float = 0.0
    max_tokens: int = 2048
    cache_dir: str | None = None

    noun: ClassVar[str] = "judge"  # for messages

    def __post_init__(self) -> None:
        least = {"concurrency": 1, "attempts": 1, "max_tokens": 1, "retries": 0, "timeout": 0.001}
        for option, minimum in least.items():
            require_at_least(minimum, self.flag(option), getattr(self, option))
        address, variable = self.flag("base_url"), self.flag("key_variable")
        if self.key_variable and not self.key_variable.isidentifier():
            raise CingsError(f"{variable} takes a variable's name, not the key itself.")
        try:
            url = urlsplit(self.base_url or "http://host")
            url.port  # noqa: B018
        except ValueError as error:
            raise CingsError(f"{address} has no valid host and port.") from error
        is_azures = re.fullmatch(r"(api-version=[\w.-]+)?", url.query)
        if url.scheme not in ("http", "https") or "@" in url.netloc or not is_azures:
            raise CingsError(
                f"{address} must look like http://HOST/v1, with no query but Azure's "
                "?api-version=. It is saved with the results, "
                f"so a key belongs in the variable that {variable} names."
            )

    @property
    def is_wanted(self) -> bool:
        return bool(self.model or self.dry_run)

    def flag(self, option: str) -> str:
        return f"--judge.{option}"


class _ServedOptions(JudgeOptions):
    noun = "served model"

    def flag(self, option: str) -> str:
        return "--model.endpoint" if option == "base_url" else f"--endpoint.{option}"


@dataclass(frozen=True)
class ServerOptions:
    """How the server of --model.endpoint is asked.

    Args:
        name: The model's name there, where --model.pretrained is the folder of an export.
        key_variable: The environment variable that holds the key. By default only OpenAI, or
            the host in OPENAI_BASE_URL, gets one: that of OPENAI_API_KEY.
        concurrency: The most calls at once.
        retries: How often a call is repeated after a rate limit, a server error or a timeout.
        timeout: Seconds to wait for a whole reply.
        temperature: A negative one is not sent, for models that refuse any.
    """

    name: str | None = None
    key_variable: str | None = None
    concurrency: int = JudgeOptions.concurrency
    retries: int = JudgeOptions.retries
    timeout: float = 600.0
    temperature: float = JudgeOptions.temperature

    def reaching(self, url: str, model: str) -> JudgeOptions:
        shared = asdict(self)
        return _ServedOptions(shared.pop("name") or model, url, **shared)
