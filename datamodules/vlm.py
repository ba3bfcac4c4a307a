"""Conversations about pictures, for both stages of a VLM and for its evaluation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cings.errors import CingsError
from cings.examples import Dropped, Example
from cings.pictures import Picture
from datamodules.census import Census
from datamodules.picture_check import first_of_each_picture, require_pictures
from datamodules.picture_store import EMBEDDED, PictureStore, folder_of
from datamodules.text import TextDataModule


class VlmDataModule(TextDataModule):
    """Reads rows that may each have a picture, and lays them out for the model.

    Args:
        path: A file, a dataset folder or a Hub id. Without one, `test` takes the eight picture
            benchmarks: pope, amber, llava_wild, capmas, mmbench, scienceqa, mme and gqa.
        images: The folder or zip that holds the pictures. By default the data file's folder.
        captions: Lay rows out as a picture and its caption, without the question or a chat
            template. By default false in fit, and otherwise what the export records.
        verify_images: Decode every picture before the run. False only checks that each exists.
        shuffle_images: In evaluation, give every row another row's picture, as a control.
        skip_missing_images: Drop and count the rows whose picture is not there.
        opening_token: With captions, put a token before the picture even if the tokenizer adds
            none, which steadies training. By default true, or what a stage-one export records.
    """

    _takes_pictures = True

    def __init__(
        self,
        path: str | None = None,
        *,
        images: str | None = None,
        captions: bool | None = None,
        verify_images: bool = True,
        shuffle_images: bool = False,
        skip_missing_images: bool = False,
        opening_token: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(path, **kwargs)
        self._layout = replace(self._layout, captions=captions, opening_token=opening_token)
        screen = self._with_picture if skip_missing_images else None
        self._source = replace(self._source, embedded=self._cache / "pictures", screen=screen)
        own = Path(images).expanduser() if images else None
        self._selection = replace(self._selection, source=self._source, images=own)
        self._stores: dict[str | None, PictureStore] = {}
        self._verify_images = verify_images
        self._shuffle_images = shuffle_images
        if shuffle_images:
            self._names = replace(self._names, suffix=f"{self._names.suffix}-shuffled")

    def _store(self, example: Example) -> PictureStore:
        key = None if example.image.startswith(EMBEDDED) else example.task
        if key not in self._stores:
            beside = folder_of(self._selection.location(example.task))
            folder = self._source.embedded if key is None else self._selection.images
            self._stores[key] = PictureStore(folder or beside)
        return self._stores[key]

    def _with_picture(self, example: Example) -> Example | Dropped:
        if example.image and not self._store(example).holds(example.image):
            return Dropped(example.origin, "its picture is missing")
        return example

    def _screened(self, example: Example) -> Example | Dropped:
        is_caption = example.image and len(example.turns) == 1
        if self.encoder.layout.captions and not is_caption:
            return Dropped(example.origin, "--data.captions needs a picture and one exchange")
        return example

    def _check(self, examples: Sequence[Example]) -> None:
        if self.trainer and self.trainer.local_rank > 0:  # The node's first process has done it.
            return
        distinct = first_of_each_picture(examples)
        self.picture_count += len(distinct)
        if distinct and not self.encoder.image_tokens:
            raise CingsError("The rows have pictures, and this model takes none.")
        if distinct:
            store = self._store(distinct[0])
            check = store.verify if self._verify_images else store.locate
            name = distinct[0].task or self._names.of(self._source.default_name)
            require_pictures(distinct, check, self._cache / f"bad_pictures-{name}.txt")

    def _as_evaluated(self, examples: list[Example]) -> list[Example]:
        return _with_other_pictures(examples) if self._shuffle_images else examples

    def _picture(self, example: Example) -> Picture | None:
        return self._store(example).picture(example.image) if example.image else None

    def _report(self, census: Census, expect_context: bool) -> None:
        super()._report(census, expect_context and not self.encoder.image_tokens)
        if self.encoder.image_tokens and not census.with_picture:
            census.warn_of_missed_column("image")


def _with_other_pictures(examples: list[Example]) -> list[Example]:
    """Pass the pictures round a fixed, random circle, so that no row keeps its own."""
    names = sorted({example.image for example in examples} - {""})
    if len(names) < 2:
        raise CingsError("--data.shuffle_images needs at least two pictures.")
    circle = [names[index] for index in np.random.default_rng(0).permutation(len(names))]
    following = dict(zip(circle, [*circle[1:], circle[0]], strict=True))
    return [replace(example, image=following.get(example.image, "")) for example in examples]
