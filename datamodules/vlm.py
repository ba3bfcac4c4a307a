"""Conversations about images, for both stages of a VLM and for its evaluation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cings.data.census import Census
from cings.data.examples import Dropped, Example
from cings.data.image_check import first_of_each_image, require_images
from cings.data.image_store import EMBEDDED, ImageStore, folder_of
from cings.data.images import LazyImage
from cings.errors import CingsError
from datamodules.text import TextDataModule


class VlmDataModule(TextDataModule):
    """Reads rows that may each have an image, and lays them out for the model.

    Args:
        path: A file, a dataset folder or a Hub id. Without one, `test` takes the eight image
            benchmarks: pope, amber, llava_wild, capmas, mmbench, scienceqa, mme and gqa.
        images: The folder or zip that holds the images. By default the data file's folder.
        captions: Lay rows out as an image and its caption, without the question or a chat
            template. By default false in fit, and otherwise what the export records.
        verify_images: Decode every image before the run. False only checks that each exists.
        shuffle_images: In evaluation, give every row another row's image, as a control.
        skip_missing_images: Drop and count the rows whose image is not there.
        opening_token: With captions, put a token before the image even if the tokenizer adds
            none, which steadies training. By default true, or what a stage-one export records.
    """

    _takes_images = True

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
        screen = self._with_image if skip_missing_images else None
        self._source = replace(self._source, embedded=self._cache / "images", screen=screen)
        own = Path(images).expanduser() if images else None
        self._selection = replace(self._selection, source=self._source, images=own)
        self._stores: dict[str | None, ImageStore] = {}
        self._verify_images = verify_images
        self._shuffle_images = shuffle_images
        if shuffle_images:
            self._names = replace(self._names, suffix=f"{self._names.suffix}-shuffled")

    def _store(self, example: Example) -> ImageStore:
        key = None if example.image.startswith(EMBEDDED) else example.task
        if key not in self._stores:
            beside = folder_of(self._selection.location(example.task))
            folder = self._source.embedded if key is None else self._selection.images
            self._stores[key] = ImageStore(folder or beside)
        return self._stores[key]

    def _with_image(self, example: Example) -> Example | Dropped:
        if example.image and not self._store(example).holds(example.image):
            return Dropped(example.origin, "its image is missing")
        return example

    def _screened(self, example: Example) -> Example | Dropped:
        is_caption = example.image and len(example.turns) == 1
        if self.chat_tokenizer.layout.captions and not is_caption:
            return Dropped(example.origin, "--data.captions needs an image and one exchange")
        return example

    def _check(self, examples: Sequence[Example]) -> None:
        if self.trainer and self.trainer.local_rank > 0:  # The node's first process has done it.
            return
        distinct = first_of_each_image(examples)
        self.image_count += len(distinct)
        if distinct and not self.chat_tokenizer.image_tokens:
            raise CingsError("The rows have images, and this model takes none.")
        if distinct:
            store = self._store(distinct[0])
            check = store.verify if self._verify_images else store.locate
            name = distinct[0].task or self._names.of(self._source.default_name)
            require_images(distinct, check, self._cache / f"bad_images-{name}.txt")

    def _as_evaluated(self, examples: list[Example]) -> list[Example]:
        return _with_other_images(examples) if self._shuffle_images else examples

    def _image(self, example: Example) -> LazyImage | None:
        return self._store(example).image(example.image) if example.image else None

    def _report(self, census: Census, expect_context: bool) -> None:
        super()._report(census, expect_context and not self.chat_tokenizer.image_tokens)
        if self.chat_tokenizer.image_tokens and not census.with_image:
            census.warn_of_missed_column("image")


def _with_other_images(examples: list[Example]) -> list[Example]:
    """Pass the images round a fixed, random circle, so that no row keeps its own."""
    names = sorted({example.image for example in examples} - {""})
    if len(names) < 2:
        raise CingsError("--data.shuffle_images needs at least two images.")
    circle = [names[index] for index in np.random.default_rng(0).permutation(len(names))]
    following = dict(zip(circle, [*circle[1:], circle[0]], strict=True))
    return [replace(example, image=following.get(example.image, "")) for example in examples]
