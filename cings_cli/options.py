"""The groups of options that several small commands share."""

from dataclasses import dataclass, field
from pathlib import Path

from cings.data.marked_context import MarkedContext
from cings.data.readers.selfrag import SelfRagFilter
from cings.data.records.files import UTF_8, require_encoding
from cings.data.source import DataSource, Unanswerable
from cings.errors import require_at_least
from cings.retrieval.chunking import DEFAULT_CHUNK_TOKENS, Chunking
from cings.retrieval.corpus import Corpus
from cings.runtime.storage import default_cache_folder


@dataclass(frozen=True)
class Output:
    """Where the files go

    Args:
        out: The folder for the files.
        overwrite: Replace files that differ.
    """

    out: Path
    overwrite: bool = False


@dataclass(frozen=True)
class Reading:
    """How rows are read

    Args:
        format: Their format, if it is not recognised.
        subset: The configuration of a Hub dataset.
        split: The split of a Hub dataset or folder.
        limit: Use only the first usable rows.
        columns: Your names for our columns, as in {question: title, context: doc.body}.
        encoding: Of a text file that is not UTF-8, such as cp1252.
        context_tags: The tags around passages that stand within messages, as in document.
        context_pattern: A regular expression for such a passage.
        unanswerable: Drop or keep the questions that their context does not answer.
        selfrag_filter: Which Self-RAG rows to keep.
    """

    format: str = "auto"
    subset: str | None = None
    split: str | None = None
    limit: int | None = None
    columns: dict[str, str] = field(default_factory=dict)
    encoding: str = UTF_8
    context_tags: list[str] | str | None = None
    context_pattern: str | None = None
    unanswerable: Unanswerable = "drop"
    selfrag_filter: SelfRagFilter = "relevant"

    def source(self, path: str) -> DataSource:
        """These commands write rows out again, so images pass through by name."""
        require_at_least(1, "--limit", self.limit)
        source = DataSource(
            path,
            self.format,
            self.subset,
            self.split,
            self.columns,
            self.limit,
            takes_images=True,
            encoding=self.encoding,
            marked=MarkedContext.of(self.context_tags, self.context_pattern),
            unanswerable=self.unanswerable,
        )
        images = default_cache_folder() / "images"
        return source.with_options(selfrag_filter=self.selfrag_filter, embedded=images)


@dataclass(frozen=True)
class Documents:
    """The corpus

    Args:
        corpus: A folder of Markdown, text, HTML, PDF or Office files; rows of text; or a dataset.
        corpus_columns: A table's names for id, title and text, as in {text: body}.
        chunk_tokens: The most tokens in a passage that is cut from a document.
        chunk_tokenizer: A model that counts those tokens. By default they are estimated.
        pdf_layout: Read PDFs with Docling's layout models, which find tables and read scans.
    """

    corpus: str | None = None
    corpus_columns: dict[str, str] = field(default_factory=dict)
    chunk_tokens: int = DEFAULT_CHUNK_TOKENS
    chunk_tokenizer: str | None = None
    pdf_layout: bool = False

    @property
    def chunking(self) -> Chunking:
        return Chunking(self.chunk_tokens, self.chunk_tokenizer)

    def open(self, encoding: str) -> Corpus | None:
        require_encoding(encoding)
        reading = self.corpus_columns, encoding, self.chunking, self.pdf_layout
        return Corpus(self.corpus, *reading) if self.corpus else None


@dataclass(frozen=True)
class Loading:
    """How a model is loaded

    Args:
        device: By default a GPU, if there is one.
        trust_remote_code: Run code that comes with the model.
        allow_pickle: Load .bin weights if there are no others.
    """

    device: str | None = None
    trust_remote_code: bool = False
    allow_pickle: bool = False
