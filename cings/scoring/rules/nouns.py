"""The linguistic tools that AMBER's scores are defined by: NLTK's nouns and spaCy's vectors."""

import pickle
import warnings
from functools import cache

from cings.errors import CingsError
from cings.scoring.rules.nltk_models import sentence_splitter, tagger

_ADVICE = """AMBER needs the `amber` extra, spaCy's en_core_web_lg and NLTK's data:
  pip install spacy nltk
  python -m spacy download en_core_web_lg
  python -m nltk.downloader punkt_tab averaged_perceptron_tagger_eng wordnet omw-1.4
conda-forge has the last two as spacy-model-en_core_web_lg and nltk_data. A recent NLTK refuses
conda's linked, group-writable files, and needs a copy of its own:
  cp -r "$CONDA_PREFIX/lib/nltk_data" ~ && chmod -R go-w ~/nltk_data
Name other places with --scoring.spacy_model and the variable NLTK_DATA."""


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
