"""A study's figures and the paper's, in one shape, so that they are shown and drawn alike."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from cings.errors import CingsError
from cings.studies.estimates import AVERAGE, CellResult, Estimate
from cings.studies.study import Study


@dataclass(frozen=True)
class Table:
    """A row is named by its level on each of `axes`. The paper's figures have no width."""

    title: str
    axes: list[str]
    columns: list[str]
    rows: dict[tuple[str, ...], dict[str, Estimate]]

    @property
    def averages_first(self) -> list[str]:
        """The columns for a page, where the last ones of a wide table are out of sight."""
        return sorted(self.columns, key=lambda one: not one.startswith(AVERAGE))

    def as_json(self) -> list[dict[str, Any]]:
        return [
            {
                "levels": dict(zip(self.axes, levels, strict=True)),
                "figures": {column: asdict(one) for column, one in figures.items()},
            }
            for levels, figures in self.rows.items()
        ]


def our_table(title: str, study: Study, results: Sequence[CellResult]) -> Table:
    def name(dataset: str, key: str) -> str:
        return dataset if key == "score" else f"{dataset} {key}"

    rows = {
        tuple(result.levels.values()): {
            name(*column): one for column, one in result.estimates.items()
        }
        for result in results
    }
    columns = dict.fromkeys(column for figures in rows.values() for column in figures)
    return Table(
        title, list(study.grid), sorted(columns, key=lambda one: one.startswith(AVERAGE)), rows
    )


def papers_table(study: Study) -> Table | None:
    """In the YAML, a row is a list: its levels on the paper's `axes`, and then its figures."""
    paper = study.paper
    if not paper.get("rows"):
        return None
    try:
        axes, columns = list(paper["axes"]), list(paper["columns"])
        rows = {
            tuple(map(str, row[: len(axes)])): {
                column: Estimate(float(value), float(value), float(value))
                for column, value in zip(columns, row[len(axes) :], strict=True)
            }
            for row in paper["rows"]
        }
        return Table(f"The paper's {paper['source']}", axes, columns, rows)
    except (KeyError, TypeError, ValueError) as error:
        form = "`source`, `axes`, `columns`, and `rows` with a value for each axis and column"
        raise CingsError(f"A study's `paper` needs {form}: {error!r}") from error
