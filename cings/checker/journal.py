"""What a check has found so far, so that one which is stopped goes on from there."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cings.data.predictions import Support
from cings.data.records.record import Record
from cings.runtime.storage import json_line
from cings.scoring.rules import Rows


class Journal:
    """One line for each batch, under a digest of its rows and of all `settings` that matter."""

    def __init__(self, path: Path, *settings: object) -> None:
        self._path, self._settings = path, settings
        self._offsets: dict[str, int] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        with path.open("rb") as file:
            for line in file:
                with suppress(ValueError):  # cut off by a kill; that batch is checked again
                    self._offsets[json.loads(line)["digest"]] = file.tell() - len(line)

    def supports(self, rows: Rows, check: Callable[[Rows], list[Support]]) -> list[Support]:
        read = [(r.prediction, r.context, r.question, r.unfinished, r.is_rejected) for r in rows]
        digest = hashlib.sha256(json.dumps([self._settings, read]).encode()).hexdigest()
        if digest in self._offsets:
            return self._saved(self._offsets[digest])
        found = check(rows)
        line = json_line({"digest": digest, "supports": [one.as_json() for one in found]})
        with self._path.open("a", encoding="utf-8") as file:
            file.write("\n" + line)  # The break ends whatever a killed run left half written.
        return found

    def _saved(self, offset: int) -> list[Support]:
        with self._path.open("rb") as file:
            file.seek(offset)
            records = Record(json.loads(file.readline()), str(self._path)).records("supports")
        return list(filter(None, map(Support.from_record, records)))
