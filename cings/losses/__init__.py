"""What training minimises. The names in `__all__` are public: a new loss needs no others."""

from cings.layout.roles import Role
from cings.losses.balanced import Balanced
from cings.losses.dpo import Dpo
from cings.losses.loss import CrossEntropy, Loss

__all__ = ["CrossEntropy", "Dpo", "Loss", "Role"]

LOSSES: dict[str, type[Loss]] = {"cross_entropy": CrossEntropy, "balanced": Balanced, "dpo": Dpo}


def loss_name(loss: Loss) -> str:
    ours = (name for name, kind in LOSSES.items() if kind is type(loss))
    return next(ours, type(loss).__name__)
