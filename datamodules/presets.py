"""DataModules with the paper's settings: KILT, Based, LLaVA's two training sets, and pairs."""

from dataclasses import replace
from typing import Any, Literal

from cings.data.benchmarks import BASED, OPEN_DOMAIN, kilt_options
from cings.data.fields import ContextChoice, ContextKind
from cings.data.readers.kilt import KiltGold
from cings.data.row_images import ImageOptions
from cings.layout.roles import ObjectiveName
from datamodules.base import BaseDataModule
from datamodules.text import TextDataModule

KiltTask = Literal["nq", "triviaqa", "zsre", "trex", "hotpotqa"]

BasedTask = Literal["drop", "squad", "swde", "fda"]


class KiltDataModule(BaseDataModule):
    """Tests on the development splits. With a single task, `fit` takes its training split.

    Args:
        tasks: By default all five.
        context: Evaluate with each row's gold passages, with none, with those that `cings
            retrieve` found, or with one gold passage before those.
        top_k: How many passages a row gets, where they are retrieved.
        gold: Of a row's gold passages, take the longest, as the paper does, or all.
        knowledge_source: KILT's Wikipedia, as a file or a URL. By default it is in the folder.
        trivia_questions: TriviaQA's questions, which KILT lacks: a file, folder or Hub id.
    """

    def __init__(
        self,
        tasks: KiltTask | list[KiltTask] | None = None,
        *,
        context: ContextKind = "gold",
        top_k: int = 20,
        gold: KiltGold = "longest",
        knowledge_source: str | None = None,
        trivia_questions: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        options = kilt_options(self._folder, self._cache, knowledge_source, trivia_questions)
        source = replace(self._source, context=ContextChoice(context, top_k))
        self._select(source.with_options(**options, kilt_gold=gold), tasks or OPEN_DOMAIN)


class BasedDataModule(BaseDataModule):
    """For evaluation only, since these tasks have no training split.

    Args:
        tasks: By default all four.
        context: Evaluate with each row's document or, as a control, without it.
    """

    def __init__(
        self,
        tasks: BasedTask | list[BasedTask] | None = None,
        *,
        context: Literal["gold", "none"] = "gold",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._select(replace(self._source, context=ContextChoice(context)), tasks or BASED)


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


class PreferenceDataModule(TextDataModule):
    """Reads rows with a `rejected` response, or conflict rows, whose edited answer is rejected.

    Args:
        path: A file, a dataset folder or a Hub id.
        objective: standard shows no context, as FactTune does. cings shows both the same.
    """

    holds_pairs = True

    def __init__(
        self, path: str | None = None, *, objective: ObjectiveName = "standard", **kwargs: Any
    ) -> None:
        super().__init__(path, objective=objective, **kwargs)
