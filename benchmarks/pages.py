"""How often `retrieve` finds a passage of the page that a question is about.

python -m benchmarks.pages QUESTIONS COLUMN RETRIEVED...

COLUMN of QUESTIONS names each question's file. RETRIEVED are what `retrieve` wrote for them.
"""

import sys
from pathlib import Path
from statistics import fmean

from benchmarks.measure import print_header, print_row
from cings.data.records.files import read_file
from cings.data.records.record import column_key

_CUTOFFS = (1, 3, 5, 20)

if __name__ == "__main__":
    questions, column, *files = sys.argv[1:]
    key = column_key(column)
    pages = [row.text(key).strip() for row in read_file(Path(questions), [key])]
    print_header("rows", *(f"among the best {count}" for count in _CUTOFFS))
    for name in files:
        rows = read_file(Path(name), ())
        found = [[hit.text("id").rpartition("#")[0] for hit in row.records("ctxs")] for row in rows]
        pairs = list(zip(pages, found, strict=True))
        shares = (fmean(page in own[:count] for page, own in pairs) for count in _CUTOFFS)
        print_row(name, *(f"{100 * share:.0f}" for share in shares))
