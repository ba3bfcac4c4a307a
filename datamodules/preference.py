"""Pairs of a preferred and a rejected response, for FactTune."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cings.data.disk_lists import Lazy, mapped
from cings.data.examples import Dropped, Example
from cings.errors import CingsError
from cings.layout.roles import ObjectiveName, Tokens
from datamodules.text import TextDataModule


class PreferenceDataModule(TextDataModule):
    """Reads rows with a `rejected` response, or conflict rows, whose edited answer is rejected.

    Args:
        path: A file, a dataset folder or a Hub id.
        objective: standard shows no context, as FactTune does. cings shows both the same.
    """

    def __init__(
        self, path: str | None = None, *, objective: ObjectiveName = "standard", **kwargs: Any
    ) -> None:
        super().__init__(path, objective=objective, **kwargs)
        if objective not in ("standard", "cings"):
            raise CingsError(f"Pairs take --data.objective standard or cings, not {objective}.")

    @property
    def training_summary(self) -> dict[str, Any]:
        name = "dpo_with_context" if self.objective.shows_context else "dpo"
        return super().training_summary | {"objective": name}

    def _as_trained(self, example: Example) -> Example | Dropped:
        if example.original_answers and not example.rejected:
            # The passage supports the rejected answer, so it goes.
            true, false = example.original_answers, example.turns[-1].response
            example = replace(example, answers=true, original_answers=(), rejected=false)
            example = example.with_last_turn(reply=true[:1])
        if not example.rejected:
            return Dropped(example.origin, "it has no 'rejected' response, nor 'original_answers'")
        if example.rejected == example.turns[-1].response:
            return Dropped(example.origin, "its two responses are the same")
        passages = example.turns[-1].passages  # Both responses must follow the very same prompt.
        return example.with_passages(passages)

    def _tokenised(self, examples: Sequence[Example], limit: int) -> Sequence[Tokens | None]:
        chosen = super()._tokenised(examples, limit)
        rejected = super()._tokenised(mapped(_with_rejected, examples), limit)
        return Lazy(lambda index: _paired(chosen[index], rejected[index]), np.arange(len(examples)))


def _with_rejected(example: Example) -> Example:
    return example.with_last_turn(reply=(*example.turns[-1].passages, example.rejected))


def _paired(chosen: Tokens | None, rejected: Tokens | None) -> Tokens | None:
    """None if the halves would have to lose different amounts of their context."""
    if chosen is None or rejected is None or chosen.removed != rejected.removed:
        return None
    ids, roles = np.append(chosen.ids, rejected.ids), np.append(chosen.roles, rejected.roles)
    return Tokens(ids, roles, chosen.removed, rejected_at=len(chosen.ids))
