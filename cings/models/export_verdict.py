"""What an audit found of an export beside the model that it started from."""

from dataclasses import asdict, dataclass
from pathlib import Path

from cings.errors import CingsError
from cings.runtime.storage import read_versioned, write_json, write_text

_FILE_NAME = "verdict.json"
_FORMAT_VERSION = 1
_HEADING = "\n## Did training help?\n"


@dataclass(frozen=True)
class ExportVerdict:
    """`scores` has, for each figure, the starting model's value and this one's."""

    outcome: str
    reasons: list[str]
    scores: dict[str, tuple[str, str]]

    @classmethod
    def of(cls, export: Path) -> "ExportVerdict | None":
        path = export / _FILE_NAME
        return read_versioned(path, _FORMAT_VERSION, cls) if path.is_file() else None

    def write(self, export: Path) -> None:
        """The model card ends on it."""
        card = export / "README.md"
        lines = [
            card.read_text(encoding="utf-8").partition(_HEADING)[0] + _HEADING,
            "On held-out rows, beside the model that it started from, the verdict on the run's own "
            f"export was: **{self.outcome}**.\n",
            *(f"- {reason}" for reason in self.reasons),
            "\n| measure | starting model | this model |\n|---|---|---|",
            *(f"| {name} | {before} | {after} |" for name, (before, after) in self.scores.items()),
        ]
        write_text(card, "\n".join(lines) + "\n")
        write_json(export / _FILE_NAME, {"format_version": _FORMAT_VERSION, **asdict(self)})

    def refuse_if_worse(self, model: str) -> None:
        if self.outcome == "worse":
            raise CingsError(
                "\n".join(
                    [
                        f"{model} was found worse than the model that it started from.",
                        *self.reasons,
                        "To export it all the same, add --force.",
                    ]
                )
            )
