"""How often `compare` gives each verdict, on simulated runs whose true difference is known.

python -m benchmarks.verdicts
"""

import random
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import print_header, print_row
from cings.reports.comparison import compare_runs
from cings.reports.runs import read_runs
from cings.reports.verdict import Outcome, verdicts_of
from cings.runtime.storage import write_json_lines

_TRIALS = 200
# The rows, the datasets, the shares of rows that only the old and only the new run get right, and
# the questions about each passage, of which half have one outcome.
_CASES = (
    (30, 1, 0.15, 0.15, 1),
    (200, 1, 0.15, 0.15, 1),
    (100, 4, 0.15, 0.15, 1),
    (200, 1, 0.15, 0.15, 10),
    (200, 1, 0.12, 0.02, 1),
    (200, 1, 0.15, 0.05, 1),
    (200, 1, 0.2, 0.1, 1),
)


def simulated(
    trials: int, rows: int, datasets: int, lost: float, gained: float, per_passage: int = 1
) -> Counter[str]:
    chance, outcomes = random.Random(0), Counter[str]()
    kinds = [(True, False), (False, True), (True, True), (False, False)]
    shares = [lost, gained, *[(1 - lost - gained) / 2] * 2]
    for _ in range(trials):
        with TemporaryDirectory() as folder:
            runs = [Path(folder, name) for name in ("old", "new")]
            for dataset in range(datasets):
                drawn = chance.choices(kinds, shares, k=rows)
                drawn = [drawn[n if n % 2 else n - n % per_passage] for n in range(rows)]
                for run, are_right in zip(runs, zip(*drawn, strict=True), strict=True):
                    said = (
                        _row(number, is_right, chance) | {"context": f"{number // per_passage}"}
                        for number, is_right in enumerate(are_right)
                    )
                    write_json_lines(run / f"eval/{dataset}/predictions.jsonl", said)
            outcomes[verdicts_of(compare_runs(read_runs(runs)))["new"].outcome] += 1
    return outcomes


def _row(number: int, is_right: bool, chance: random.Random) -> dict[str, object]:
    """Answers differ in length, and some wrong ones are refusals, so that all measures vary."""
    refuses = not is_right and chance.random() < 0.2
    name = f"n{number}" if is_right else f"other{number}"
    said = "I don't know." if refuses else chance.choice(["{}", "{}", "It was {}."]).format(name)
    return {"id": number, "prediction": said, "answers": [f"n{number}"], "refusal": refuses}


if __name__ == "__main__":
    print_header("rows", "datasets", "lost", "gained", "per passage", *Outcome)
    for case in _CASES:
        found = simulated(_TRIALS, *case)
        print_row(*case, *(f"{found[one] / _TRIALS:.1%}" for one in Outcome))
