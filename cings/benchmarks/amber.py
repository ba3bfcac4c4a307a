"""AMBER: its queries and annotations, and how the objects in an answer are found and scored."""

import pickle
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from cings.data.examples import Example
from cings.data.predictions import Prediction
from cings.data.readers.benchmark import (
    IN_SHORT,
    BenchmarkReader,
    by_id,
    find_file,
    joined,
    require_file,
    yes_or_no,
)
from cings.data.records.files import read_file, read_lines, read_object
from cings.data.records.record import Record
from cings.errors import CingsError
from cings.scoring.matching import leading_yes_or_no
from cings.scoring.rules import Counts, Figures, Rows, Rules, ScoringContext, Totals
from cings.scoring.scores import Measure

_KINDS = {"hallucination": "existence", "attribute": "attribute", "relation": "relation"}

_ADVICE = """AMBER needs the `amber` extra, spaCy's en_core_web_lg and NLTK's data:
  pip install spacy nltk
  python -m spacy download en_core_web_lg
  python -m nltk.downloader punkt_tab averaged_perceptron_tagger_eng wordnet omw-1.4
conda-forge has the last two as spacy-model-en_core_web_lg and nltk_data. A recent NLTK refuses
conda's linked, group-writable files, and needs a copy of its own:
  cp -r "$CONDA_PREFIX/lib/nltk_data" ~ && chmod -R go-w ~/nltk_data
Name other places with --scoring.spacy_model and the variable NLTK_DATA."""

_SIMILAR = 0.8


class AmberReader(BenchmarkReader):
    task = "amber"
    max_new_tokens = 1024
    columns = ("id", "image", "query", "type", "truth", "hallu")
    answer_files = ("responses/*.json", "amber*.json", "*.json")

    @classmethod
    def official(cls, path: Path) -> Iterable[Record]:
        labels = require_file(path, "annotations.json")
        is_queries = path.is_file() and path.name.startswith("query")
        queries = (
            path if is_queries else find_file(labels, "query_all.json", "query/query_all.json")
        )
        if not queries:
            raise CingsError(f"{labels} needs query_all.json beside it.")
        annotations = by_id(read_file(labels, cls.columns), "id")
        for query in read_file(queries, cls.columns):
            yield query.with_fields(**joined(query, "id", annotations, labels).fields)

    def read(self, record: Record) -> Iterator[Example]:
        question, kind = record.filled_text("query"), record.text("type").strip().lower()
        if kind != "generative":
            group = next((name for part, name in _KINDS.items() if part in kind), kind)
            answers = yes_or_no(record, "truth")
            yield self.example(record, record.id, f"{question}\n{IN_SHORT}", answers, kind=group)
            return
        present, tempting = (
            [[name, *self._related.get(name, ())] for name in map(str, record.items(column)[1])]
            for column in ("truth", "hallu")
        )
        objects = {"present": present, "tempting": tempting}
        yield self.example(
            record, record.id, question, record.texts("truth"), kind=kind, **objects, **self._words
        )

    @cached_property
    def _related(self) -> dict[str, tuple[str, ...]]:
        file = require_file(Path(self.path).expanduser(), "relation.json")
        lists = read_object(file).items()
        return {
            name: Record({"words": words}, f"{file}, {name}").texts("words")
            for name, words in lists
        }

    @cached_property
    def _words(self) -> dict[str, list[str]]:
        safe = read_lines(require_file(Path(self.path).expanduser(), "safe_words.txt"))
        vocabulary = sorted({*self._related, *chain(*self._related.values())})
        return {"vocabulary": vocabulary, "safe_words": [word.strip() for _, word in safe]}


def sentence_splitter() -> Callable[[str], list[str]]:
    from nltk.tokenize import sent_tokenize
    from nltk.tokenize.punkt import PunktParameters, PunktSentenceTokenizer

    try:
        sent_tokenize("")
        return sent_tokenize
    except LookupError:
        parameters = PunktParameters()
        vars(parameters).update(vars(_data_in("tokenizers/punkt/PY3/english.pickle")._params))
        return PunktSentenceTokenizer(parameters).tokenize


def tagger() -> Callable[[list[str]], list[tuple[str, str]]]:
    from nltk.tag import PerceptronTagger

    try:
        return PerceptronTagger().tag
    except LookupError:
        name = "averaged_perceptron_tagger"
        return PerceptronTagger.decode_json_obj(_data_in(f"taggers/{name}/{name}.pickle")).tag


def _data_in(resource: str) -> Any:
    import nltk

    with nltk.data.find(resource).open() as file:
        return DataUnpickler(file).load()


class DataUnpickler(pickle.Unpickler):
    """Builds containers and bare attributes only. Nothing that a file names is imported or run."""

    def find_class(self, module: str, name: str) -> Any:
        if module == "nltk.tokenize.punkt":
            return _Attributes
        containers = {"set": set, "int": int, "long": int, "defaultdict": defaultdict}
        if name not in containers:
            raise pickle.UnpicklingError(f"NLTK's data should not hold {module}.{name}")
        return containers[name]


class _Attributes:
    def __setstate__(self, state: object) -> None:
        vars(self).update(state if isinstance(state, dict) else {})


class Language:
    def __init__(self, spacy_model: str) -> None:
        try:
            import nltk
            import spacy

            self._lemma = cache(nltk.WordNetLemmatizer().lemmatize)
            self._lemma("dogs")
            self._sentences, self._tag = sentence_splitter(), tagger()
            self._words = nltk.NLTKWordTokenizer().tokenize
            self._document = cache(spacy.load(spacy_model).make_doc)
        except (ImportError, LookupError, OSError, pickle.UnpicklingError) as error:
            cause = next((line for line in str(error).splitlines() if line.strip("* ")), "")
            raise CingsError(f"{_ADVICE}\nThe cause: {cause.strip()}") from error
        if not self._document("dog").has_vector:
            raise CingsError(f"{spacy_model} has no word vectors. {_ADVICE}")
        self.similarity = cache(self._similarity)

    def nouns(self, text: str) -> list[str]:
        words = [word for sentence in self._sentences(text) for word in self._words(sentence)]
        return [self._lemma(word) for word, kind in self._tag(words) if kind.startswith("NN")]

    def _similarity(self, first: str, second: str) -> float:
        with warnings.catch_warnings(action="ignore"):  # about words that have no vector
            return self._document(first).similarity(self._document(second))


_language = cache(Language)

Objects = Sequence[Sequence[str]]  # each an object's name, followed by its related words


class Amber(Rules):
    measures = (
        Measure("amber_score", "AMBER score"),
        Measure("chair", "CHAIR", higher_is_better=False),
        Measure("cover", "Cover"),
        Measure("hal", "Hal", higher_is_better=False),
        Measure("cog", "Cog", higher_is_better=False),
        Measure("f1", "F1"),
        Measure("accuracy", "accuracy"),
    )

    def check(self, rows: Rows, tools: ScoringContext) -> None:
        if any(self.part(row) == "generative" and not row.findings for row in rows):
            _language(tools.options.spacy_model)

    def annotate(self, rows: Rows, tools: ScoringContext) -> list[Prediction]:
        def read(row: Prediction) -> Prediction:
            language = _language(tools.options.spacy_model)
            nouns = language.nouns(row.prediction)
            return replace(row, findings=match_objects(nouns, row.gold, language.similarity))

        return [read(r) if self.part(r) == "generative" and not r.findings else r for r in rows]

    def part(self, row: Prediction) -> str:
        return "generative" if row.gold["kind"] == "generative" else "discriminative"

    def is_right(self, row: Prediction) -> bool:
        if self.part(row) == "generative":
            return not row.findings["hallucinated"]
        return leading_yes_or_no(row.prediction) == row.answers[0]

    def count(self, row: Prediction) -> Counts:
        if self.part(row) == "generative":
            return {
                **{key: len(found) for key, found in row.findings.items()},
                "present": len(row.gold["present"]),
                "tempting": len(row.gold["tempting"]),
                "descriptions": 1,
                "false_descriptions": not self.is_right(row),
            }
        said = leading_yes_or_no(row.prediction)
        counts = {
            "rows": 1,
            "right": self.is_right(row),
            "said_no": said == "no",
            "is_no": row.answers[0] == "no",
            "both_no": said == row.answers[0] == "no",
        }
        of_kind = {f"{row.gold['kind']}:{key}": count for key, count in counts.items()}
        return counts | of_kind | {"unclear": said is None}

    def figures(self, totals: Totals) -> Figures:
        # A model that names no object invents none.
        chair = (
            100 * totals["hallucinated"] / np.maximum(totals["nouns"], totals["descriptions"] > 0)
        )
        questions = _yes_or_no(totals, "")
        kinds = {
            f"{kind}_{key}": _yes_or_no(totals, f"{kind}:")[key]
            for kind in totals.groups("rows")
            for key in ("f1", "accuracy")
        }
        return {
            "amber_score": (100 - chair + questions["f1"]) / 2,
            "chair": chair,
            "cover": totals.percent("covered", "present"),
            "hal": totals.percent("false_descriptions", "descriptions"),
            "cog": totals.percent("tempted", "tempting"),
            **questions,
            **kinds,
            "unclear_rows": totals["unclear"],
        }


def _yes_or_no(totals: Totals, group: str) -> Figures:
    """No is the positive class. The rounding and the small terms are the official script's."""
    precision, recall = (
        np.round(100 * totals[f"{group}both_no"] / (totals[group + whole] + 0.001), 1)
        for whole in ("said_no", "is_no")
    )
    accuracy = totals.percent(f"{group}right", f"{group}rows")
    f1 = 2 * precision * recall / (precision + recall + (0.1 if group == "existence:" else 0.01))
    figures = {"f1": f1, "accuracy": accuracy, "precision": precision, "recall": recall}
    return {key: np.where(np.isnan(accuracy), np.nan, value)[()] for key, value in figures.items()}


def match_objects(
    nouns: Iterable[str], gold: Mapping[str, Any], similarity: Callable[[str, str], float]
) -> dict[str, list[Any]]:
    """The nouns that AMBER knows, those that are false, and the numbers of the objects named."""
    present, tempting = _entries(gold["present"]), _entries(gold["tempting"])
    known = [noun for noun in nouns if noun in gold["vocabulary"]]
    hallucinated, covered, tempted = list[str](), set[int](), set[int]()

    def alike(noun: str, entries: Mapping[str, int]) -> list[int]:
        return [n for word, n in entries.items() if similarity(noun, word) > _SIMILAR][:1]

    for noun in (noun for noun in known if noun not in gold["safe_words"]):
        if noun in present:
            covered.add(present[noun])
            continue
        tempted.update([tempting[noun]] if noun in tempting else [], alike(noun, tempting))
        covered.update(found := alike(noun, present))
        hallucinated += [] if found else [noun]
    named = {"covered": sorted(covered), "tempted": sorted(tempted)}
    return {"nouns": known, "hallucinated": hallucinated, **named}


def _entries(objects: Objects) -> dict[str, int]:
    """Each word's object. Related words come before names, and the first to claim a word has it."""
    entries: dict[str, int] = {}
    for part in (slice(1, None), slice(1)):
        for number, words in enumerate(objects):
            for word in words[part]:
                entries.setdefault(word, number)
    return entries


READER, RULES = AmberReader, Amber()
