"""Conversations about images, for both stages of a VLM and for its evaluation."""

from dataclasses import replace
from typing import Any

from cings.data.row_images import ImageOptions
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
        self._take_images(images, ImageOptions(verify_images, skip_missing_images, shuffle_images))
