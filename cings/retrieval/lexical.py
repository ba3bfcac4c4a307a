"""BM25, by SQLite's full-text search, which keeps its index in a file or in memory."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from filelock import FileLock

from cings.errors import CingsError
from cings.retrieval.index import Index, Ranker, Ranking
from cings.runtime.progress import with_progress
from cings.runtime.storage import remove_drafts, replacing
from cings.scoring.matching import plain_words
from cings.scoring.stop_words import stop_words

BM25 = "bm25"

_STOP_WORDS = stop_words()
_MOST_QUERY_WORDS = 500
# Our words come spaced, and Porter's stemmer leaves other scripts than Latin alone.
_TABLE = "CREATE VIRTUAL TABLE texts USING fts5(words, content='', tokenize='porter ascii')"
_SEARCH = "SELECT rowid, -rank FROM texts(?) ORDER BY rank, rowid LIMIT ?"


class LexicalIndex:
    def __init__(self, database: Path | str = ":memory:") -> None:
        self._database = sqlite3.connect(database)

    def fill(self, texts: Iterable[str]) -> None:
        rows = enumerate(" ".join(_words(text)) for text in texts)
        with self._database:
            self._database.execute(_TABLE)
            self._database.executemany("INSERT INTO texts(rowid, words) VALUES (?, ?)", rows)

    def best(self, query: str, count: int) -> Ranking:
        """Texts that share no word come last, so `count` must not exceed their number."""
        words = islice(dict.fromkeys(_words(query)), _MOST_QUERY_WORDS)
        either = " OR ".join(f'"{word}"' for word in words)  # A word has no quotation mark.
        found = dict(self._database.execute(_SEARCH, (either, count))) if either else {}
        others = ((number, 0.0) for number in range(count) if number not in found)
        return list(islice(chain(found.items(), others), count))

    def close(self) -> None:
        self._database.close()


class LexicalRanker(Ranker):
    encoder, weights = BM25, ""

    def build(self, index: Index) -> None:
        target = _database(index)
        with FileLock(target.with_suffix(".lock")):
            if target.exists():
                return
            remove_drafts(target.parent, of=target.name)
            passages = chain.from_iterable(map(index.shard, range(len(index.shard_sizes))))
            shown = with_progress(passages, "Indexing", sum(index.shard_sizes))
            with replacing(target) as draft, closing(LexicalIndex(draft)) as words:
                words.fill(str(one.passage) for one in shown)

    def rank(self, index: Index, questions: Sequence[str], top_k: int) -> list[Ranking]:
        try:
            with closing(LexicalIndex(_database(index))) as words:
                return [words.best(one, top_k) for one in with_progress(questions, "Searching")]
        except sqlite3.DatabaseError as error:
            advice = "Delete it, and it is built again."
            raise CingsError(f"{_database(index)} is damaged: {error}. {advice}") from error


def _words(text: str) -> list[str]:
    return [word for word in plain_words(text) if word not in _STOP_WORDS]


def _database(index: Index) -> Path:
    return index.folder / "words.sqlite"
