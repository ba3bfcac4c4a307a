"""LLaVA's two training sets, with the paper's settings. They are downloaded if they are missing."""

from dataclasses import replace
from typing import Any

from cings.data.row_images import ImageOptions
from datamodules.base import BaseDataModule


class _LlavaDataModule(BaseDataModule):
    """Reads LLaVA's format.

    Args:
        path: Other rows in that format. By default the published ones, in the folder.
        images: The folder or zip that holds their images. By default the published one.
        verify_images: Decode every image before the run. False only checks that each exists.
        skip_missing_images: Drop and count the rows whose image is not there.
        max_length: Tokens per row, the image's included.
    """

    _published_rows: str
    _published_images: str

    def __init__(
        self,
        path: str | None = None,
        *,
        images: str | None = None,
        verify_images: bool = True,
        skip_missing_images: bool = False,
        max_length: int = 2048,
        **kwargs: Any,
    ) -> None:
        super().__init__(max_length=max_length, **kwargs)
        rows = str(path or self._folder.root / self._published_rows)
        self._select(replace(self._source, path=rows, format="llava", takes_images=True))
        images = images or str(self._folder.root / self._published_images)
        self._take_images(images, ImageOptions(verify_images, skip_missing_images))


class LlavaPretrainDataModule(_LlavaDataModule):
    """LLaVA-CC3M-Pretrain-595K, for stage one: each row is laid out as an image and its caption."""

    _published_rows = "LLaVA-CC3M-Pretrain-595K/chat.json"
    _published_images = "LLaVA-CC3M-Pretrain-595K/images.zip"

    def __init__(self, path: str | None = None, **kwargs: Any) -> None:
        super().__init__(path, **kwargs)
        self._layout = replace(self._layout, captions=True)


class LlavaInstructDataModule(_LlavaDataModule):
    """LLaVA-Instruct-150K, for stage two: conversations about COCO's photographs.

    Args:
        global_batch_size: Rows per optimizer step, over all ranks.
    """

    _published_rows = "LLaVA-Instruct-150K/llava_instruct_150k.json"
    _published_images = "coco/train2017.zip"

    def __init__(
        self, path: str | None = None, *, global_batch_size: int = 32, **kwargs: Any
    ) -> None:
        super().__init__(path, global_batch_size=global_batch_size, **kwargs)
