"""Pairs of a preferred and a rejected response, for FactTune."""

from typing import Any

from cings.layout.roles import ObjectiveName
from datamodules.text import TextDataModule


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
