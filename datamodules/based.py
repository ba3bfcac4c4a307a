"""Based's four tasks, in which a document ends in a sentence to finish."""

from dataclasses import replace
from typing import Any, Literal

from cings.data.benchmarks import BASED
from cings.data.context_choice import ContextChoice
from datamodules.base import BaseDataModule

BasedTask = Literal["drop", "squad", "swde", "fda"]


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
