"""What a generator makes of its rows."""

import random
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from cings.data.examples import Example


@dataclass
class Outcome:
    """Each row that was tried is either `made`, beside the row it came from, or `lost`."""

    made: list[Example] = field(default_factory=list)
    sources: list[Example] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)
    tried: Counter[str] = field(default_factory=Counter)
    passed: Counter[str] = field(default_factory=Counter)
    lost: Counter[str] = field(default_factory=Counter)

    def add(self, kind: str, source: Example, result: Example | str) -> None:
        """`result` is the new row, or the reason why there is none."""
        self.tried[kind] += 1
        if isinstance(result, str):
            self.lost[result] += 1
        else:
            self.passed[kind] += 1
            self.made.append(result)
            self.sources.append(source)
            self.kinds.append(kind)

    def shuffled(self, chance: random.Random) -> "Outcome":
        """So that the first rows of a file, which --data.limit takes, are of all kinds."""
        order = chance.sample(range(len(self.made)), len(self.made))
        return replace(
            self,
            made=[self.made[n] for n in order],
            sources=[self.sources[n] for n in order],
            kinds=[self.kinds[n] for n in order],
        )

    def report(self) -> dict[str, Any]:
        def rate(passed: int, tried: int) -> dict[str, Any]:
            return {"tried": tried, "passed": passed, "pass_rate": 100 * passed / max(tried, 1)}

        return {
            **rate(len(self.made), self.tried.total()),
            "by_kind": {kind: rate(self.passed[kind], count) for kind, count in self.tried.items()},
            "lost": dict(self.lost.most_common()),
        }
