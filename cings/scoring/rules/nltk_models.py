"""NLTK's two models, which release 3.9 moved from pickles to text. conda-forge has the pickles."""

import pickle
from collections import defaultdict
from collections.abc import Callable
from typing import Any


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
