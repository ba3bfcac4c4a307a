"""How often the reranker tells rightly whether a passage has a question's answer.

python -m benchmarks.faults FILE...

The files hold questions with and without an answer, as SQuAD 2.0's and CLAPNQ's do. Their odd rows
are used, since the threshold was chosen on the even ones.
"""

import argparse
import random
from collections.abc import Sequence
from statistics import fmean

from benchmarks.measure import print_header, print_row
from cings.data.examples import Example
from cings.data.source import EVALUATION_SPLITS, DataSource
from cings.models.repository import Repository
from cings.models.reranker import Reranker
from cings.runtime.devices import open_device
from cings.scoring.faults import LEAST_RELEVANCE, RERANKER

_ROWS = 150


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.faults", description=__doc__)
    parser.add_argument("files", nargs="+")
    sources = (DataSource(one, unanswerable="keep") for one in parser.parse_args().files)
    rows = [row for source in sources for row in source.read(EVALUATION_SPLITS)[0]][1::2]
    random.Random(0).shuffle(rows)
    answered = [row for row in rows if row.answerable][:_ROWS]
    unanswered = [row for row in rows if not row.answerable][:_ROWS]
    reranker = Reranker(Repository(RERANKER), open_device(None))

    def found_relevant(asked: Sequence[Example], shown: Sequence[Example]) -> float:
        scores = (
            reranker.scores(one.turns[-1].question, list(map(str, other.turns[-1].passages)))
            for one, other in zip(asked, shown, strict=True)
        )
        return 100 * fmean(one.max() >= LEAST_RELEVANCE for one in scores)

    right = (
        found_relevant(answered, answered),
        100 - found_relevant(unanswered, unanswered),
        100 - found_relevant(answered, [*answered[1:], answered[0]]),
    )
    print_header("the passage has the answer", "it is a near miss", "it is another question's")
    print_row(*(f"{share:.1f}" for share in right))


if __name__ == "__main__":
    main()
