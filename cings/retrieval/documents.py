"""A folder of documents as passages."""

import logging
from collections.abc import Iterator
from pathlib import Path

from cings.data.records.files import ENDINGS, ending_of
from cings.errors import CingsError, abridged
from cings.retrieval.chunking import Chunking
from cings.retrieval.conversion import DOCUMENT_ENDINGS, convert, require_converters
from cings.retrieval.index import Document

logger = logging.getLogger("cings")

_TABLE_ENDINGS = {*ENDINGS, ".arrow"} - {*DOCUMENT_ENDINGS}
_FILES_NAMED = 20
_NOTES_OF_A_DATASET = 2  # beside its README, such as a licence


def document_files(location: str) -> list[Path]:
    """Nothing, unless this is such a file or a folder with more of them than a dataset has."""
    found = _files(Path(location).expanduser())
    files = [one for one in found if ending_of(one) in DOCUMENT_ENDINGS]
    tables = [one for one in found if ending_of(one) in _TABLE_ENDINGS]
    prose = [one for one in files if one.name.lower() != "readme.md"]
    return files if len(prose) > min(len(tables), _NOTES_OF_A_DATASET) or not tables else []


def read_documents(location: str, encoding: str, chunking: Chunking) -> Iterator[Document]:
    """A passage's id is its file and its number there. Only one file is in memory at a time."""
    root, files = Path(location).expanduser(), document_files(location)
    require_converters(files)
    if others := [str(one) for one in sorted(set(_files(root)) - set(files))]:
        kinds, names = ", ".join(DOCUMENT_ENDINGS), abridged(others, _FILES_NAMED)
        logger.warning(
            "%d files are left out, since they are not %s: %s", len(others), kinds, names
        )
    unread = 0
    for path in files:
        try:
            document = convert(path, encoding)
            if not any(section.text.strip() for section in document.sections):
                advice = " If it is a scan, it needs OCR first." * (ending_of(path) == ".pdf")
                raise CingsError(f"{path} has no text.{advice}")
        except CingsError as error:
            logger.warning("Left out: %s", error)
            unread += 1
            continue
        source = path.relative_to(root).as_posix() if root.is_dir() else path.name
        for number, (title, text) in enumerate(chunking.passages(document, path.stem), start=1):
            yield Document(f"{source}#{number}", title, text)
    logger.info("%s: %s documents read, and %d left out.", root, f"{len(files) - unread:,}", unread)


def _files(root: Path) -> list[Path]:
    if not root.is_dir():
        return [root] if root.is_file() else []
    found = (one for one in root.rglob("*") if not one.is_dir())
    return sorted(one for one in found if "/." not in f"/{one.relative_to(root).as_posix()}")
