"""Chooses between DDP and FSDP by the estimate of a run's memory, before any data is read."""

import logging
from collections.abc import Callable

from lightning.pytorch import Trainer

from callbacks.plan import budget_of, host_shortage, workload_of
from cings.protocols import Model

logger = logging.getLogger("cings")


def trainer_that_fits(
    build: Callable[..., Trainer], model: Model, fitting: bool, is_automatic: bool, tokens: int
) -> Trainer:
    """`tokens` are those of a micro-batch. Only a built Trainer knows its devices."""
    trainer = build()
    budget, work = budget_of(trainer, model, fitting), workload_of(trainer, model, fitting, tokens)
    if is_automatic and trainer.world_size > 1 and trainer.precision != "16-mixed":
        crowding = host_shortage(budget, trainer.num_devices) if fitting else ""
        if reason := budget.describe(work) if budget.is_tight(work) else crowding:
            logger.info("%s, so it is sharded over %d devices.", reason, trainer.world_size)
            trainer = build(strategy="fsdp")
    # What cannot fit whatever its rows is refused now, before any of them are downloaded.
    if not budget.fits(workload_of(trainer, model, fitting)):
        budget.require_fit(workload_of(trainer, model, fitting, tokens))
    return trainer
