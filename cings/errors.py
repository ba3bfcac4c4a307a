"""The one exception that users are meant to see, and the checks that many options share."""

import errno
import os
import re
from collections.abc import Mapping, Sequence


class CingsError(Exception):
    """A problem that the user can fix. The command line prints it without a traceback."""


def require_share(option: str, value: float | None) -> None:
    if value is not None and not 0 <= value < 1:
        raise CingsError(f"{option} is a share from 0 to below 1, such as 0.05, not {value:g}.")


def require_at_least(minimum: float, option: str, value: float | None) -> None:
    if value is not None and not value >= minimum:
        raise CingsError(f"{option} must be at least {minimum}, not {value}.")


def require_folder_name(name: str | None) -> None:
    if name is not None and not re.fullmatch(r"\w[\w. -]*", name):
        raise CingsError(f"--data.name names a folder, so it cannot be {name!r}.")


def require_known_version(found: object, supported: int, where: object) -> None:
    if not isinstance(found, int) or found > supported:
        raise CingsError(
            f"{where} has format version {found}, and this cings reads up to {supported}. "
            "Upgrade cings to open it."
        )


def require_same_settings(
    stored: Mapping[str, object], wanted: Mapping[str, object], lead: str, advice: str
) -> None:
    """A setting that an older file lacks counts as None."""
    if changed := [name for name, value in wanted.items() if stored.get(name) != value]:
        raise CingsError(f"{lead} other settings (changed: {', '.join(changed)}). {advice}")


def first_line(error: BaseException) -> str:
    """The gist of another library's error, whose later lines are advice for its own users."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def abridged(names: Sequence[str], limit: int = 3, total: int | None = None) -> str:
    """The first few names. `total` is their number, where `names` holds only the first."""
    shown, others = "; ".join(names[:limit]), (total or len(names)) - limit
    return f"{shown}; and {others:,} more" if others > 0 else shown


def counted_rows(count: int) -> str:
    return f"{count:,} {'row' if count == 1 else 'rows'}"


def is_out_of_space(error: BaseException | None) -> bool:
    """Libraries pass the system's error on in types of their own, and only its text is left."""
    causes = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
    while error and not isinstance(error, CingsError):
        if any(cause in str(error) for cause in causes):
            return True
        error = error.__cause__ or error.__context__
    return False
