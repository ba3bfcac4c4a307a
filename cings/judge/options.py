"""How to reach a judge. The key is never an option, so that no config can hold it."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from cings.errors import CingsError, require_at_least


@dataclass(frozen=True)
class JudgeOptions:
    """The model that grades open answers.

    Args:
        model: Its name at the endpoint, such as gpt-4o. Without one, answers wait to be judged.
        base_url: Any OpenAI-compatible endpoint, usually ending in /v1. By default OpenAI's.
        key_variable: The environment variable that holds the key.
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
    key_variable: str = "OPENAI_API_KEY"
    dry_run: bool = False
    rubric: str | None = None
    concurrency: int = 8
    retries: int = 5
    attempts: int = 3
    timeout: float = 120.0
    temperature: float = 0.0
    max_tokens: int = 2048
    cache_dir: str | None = None

    def __post_init__(self) -> None:
        for option in ("concurrency", "attempts", "max_tokens"):
            require_at_least(1, f"--judge.{option}", getattr(self, option))
        require_at_least(0, "--judge.retries", self.retries)
        require_at_least(0.001, "--judge.timeout", self.timeout)
        if not self.key_variable.isidentifier():
            raise CingsError("--judge.key_variable takes a variable's name, not the key itself.")
        try:
            url = urlsplit(self.base_url or "http://host")
            url.port  # noqa: B018
        except ValueError as error:
            raise CingsError("--judge.base_url has no valid host and port.") from error
        is_azures = re.fullmatch(r"(api-version=[\w.-]+)?", url.query)
        if url.scheme not in ("http", "https") or "@" in url.netloc or not is_azures:
            raise CingsError(
                "--judge.base_url must look like http://HOST/v1, with no query but Azure's "
                "?api-version=. It is saved with the results, "
                "so a key belongs in the variable that --judge.key_variable names."
            )

    @property
    def is_wanted(self) -> bool:
        return bool(self.model or self.dry_run)
