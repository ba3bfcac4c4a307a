"""Which passages a row is given: its gold ones, none, or those that a retriever found."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from cings.data.examples import Dropped, Example, Passage
from cings.data.fields import is_selected, passages_with_sources, stands_in_front
from cings.data.records.record import Record
from cings.errors import require_at_least

logger = logging.getLogger("cings")

ContextKind = Literal["gold", "none", "retrieved", "gold_and_retrieved"]
RETRIEVED_COLUMNS = ("ctxs", "top_contexts", "docs")
_NOT_GOLD = "passages that are not marked as gold are left out. --data.context retrieved has them"


@dataclass(frozen=True)
class ContextChoice:
    kind: ContextKind = "gold"
    top_k: int = 20

    def __post_init__(self) -> None:
        require_at_least(1, "--data.top_k", self.top_k)

    @property
    def is_retrieved(self) -> bool:
        return self.kind in ("retrieved", "gold_and_retrieved")

    @property
    def suffix(self) -> str:
        """For the name under which results are kept."""
        top = f"top{self.top_k}"
        suffixes = {
            "none": "-no_context",
            "retrieved": f"-{top}",
            "gold_and_retrieved": f"-gold_{top}",
        }
        return suffixes.get(self.kind, "")

    def warn_if_short(self, examples: Sequence[Example]) -> None:
        short = sum(len(example.turns[-1].passages) < self.top_k for example in examples)
        if self.is_retrieved and short:
            logger.warning(
                "%d rows have fewer than the %d passages of --data.top_k.", short, self.top_k
            )

    def applied(self, example: Example, record: Record) -> Example | Dropped:
        """`none` is left to evaluation, since training goes by the objective."""
        if not self.is_retrieved:
            return example
        if not record.has(*RETRIEVED_COLUMNS):
            raise record.error("no retrieved passages in 'ctxs'. `cings retrieve` adds them")
        found = retrieved_passages(record)
        gold = example.turns[-1].passages
        if len(gold) > 1 and gold == tuple(dict.fromkeys(found)):  # These are only the retrieved.
            gold = ()
        if self.kind == "gold_and_retrieved":
            if not gold:
                return Dropped(example.origin, "no passage is marked as gold")
            others = (one for one in found if str(one) != str(gold[0]))
            found = (replace(gold[0], gold=True), *others)
        if len(found) > self.top_k:
            record.notes.append(f"passages past --data.top_k {self.top_k} are left out")
        if not set(gold) <= set(found):
            record.notes.append("the row's own passages give way to the retrieved")
        return example.with_passages(found[: self.top_k])


def own_passages(record: Record, *names: str) -> tuple[Passage, ...]:
    """Those that the file marks as gold among retrieved ones, or else all."""
    found = list(passages_with_sources(record, *names))
    gold = tuple(passage for passage, source in found if source and is_selected(source))
    if 0 < len(gold) < len(found):
        record.notes.append(_NOT_GOLD)
    return gold or tuple(passage for passage, _ in found)


def retrieved_passages(record: Record) -> tuple[Passage, ...]:
    if _NOT_GOLD in record.notes and record.has(*RETRIEVED_COLUMNS):
        record.notes.remove(_NOT_GOLD)
    found = passages_with_sources(record, *RETRIEVED_COLUMNS)
    return tuple(passage for passage, source in found if not (source and stands_in_front(source)))
