"""What a checkpoint says about the run that wrote it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cings.errors import CingsError
from cings.layout.placement import Layout

RECORD_KEY = "cings"  # in Lightning's dictionary
_USERS_OWN_DECISIONS = ("trust_remote_code", "allow_pickle")


@dataclass(frozen=True)
class CheckpointRecord:
    """Enough to rebuild the model that the weights belong to, to prompt it, and to continue.

    `model` and `recipe` hold `--model` options: those that build it, and those that train it.
    `training` is the summary that an export shows.
    """

    model: dict[str, Any]
    recipe: dict[str, Any]
    layout: Layout | None  # for a model that is prompted
    steps_digest: str
    training: dict[str, Any]

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> CheckpointRecord:
        model = {k: v for k, v in content["model"].items() if k not in _USERS_OWN_DECISIONS}
        # Records that name no loss are from when there were only these two.
        loss = "dpo" if "beta" in content["recipe"] else "cross_entropy"
        recipe = {"loss": loss, **content["recipe"]}
        layout = content["layout"] and Layout(**content["layout"])
        return cls(**{**content, "model": model, "recipe": recipe, "layout": layout})

    def require_same_run(self, now: CheckpointRecord, checkpoint: object) -> None:
        changes = [
            f"--model.{option} {value}, not {now.recipe.get(option)}"
            for option, value in self.recipe.items()
            if now.recipe.get(option) != value
        ]
        if now.steps_digest != self.steps_digest:
            changes.append("other rows, or another objective, batch size or seed")
        if changes:
            raise CingsError(
                f"{checkpoint} was trained with {'; '.join(changes)}. Continue it with its run's "
                "config.yaml, or `export` it and start a new run from that."
            )
