"""BM25, by SQLite's full-text search, which keeps its index in a file or in memory."""

import sqlite3
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import regex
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
_RAISED = regex.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
# In other scripts, such as Devanagari, a mark is a letter that nobody leaves out.
_UNTYPED = regex.compile(
    r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{Mn}+|[\xad\u200c\u200d\u0640\ufeff]"
)
_WITHOUT_STROKES = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\N{LATIN SMALL LETTER DOTLESS I}": "i", "æ": "ae", "œ": "oe"}
)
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
        """Only texts that share a word with the query."""
        words = islice(dict.fromkeys(_words(query)), _MOST_QUERY_WORDS)
        either = " OR ".join(f'"{word}"' for word in words)  # A word has no quotation mark.
        return list(self._database.execute(_SEARCH, (either, count))) if either else []

    def filled_up(self, query: str, count: int) -> list[int]:
        """The best texts' numbers, and then any others. `count` must not exceed the texts."""
        best = [number for number, _ in self.best(query, count)]
        return list(dict.fromkeys([*best, *range(count)]))[:count]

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
    """As people type them: in any case and Unicode form, and with or without accents."""
    if not text.isascii():
        spaced = _RAISED.sub(r" \g<0> ", text)  # 10⁶ is not 106.
        bare = _UNTYPED.sub("", unicodedata.normalize("NFKD", spaced).casefold())
        text = unicodedata.normalize("NFC", bare).translate(_WITHOUT_STROKES)
    return [word for word in plain_words(text) if word not in _STOP_WORDS]


def _database(index: Index) -> Path:
    """The first form, `words.sqlite`, kept accents. Its index gets this one from its passages."""
    return index.folder / "words-2.sqlite"
