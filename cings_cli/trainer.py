"""Lightning's Trainer, with automatic precision and without the settings that would mislead."""

from typing import Any, Literal

from lightning.pytorch import Trainer as LightningTrainer
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy

from cings.errors import CingsError
from cings.precision import default_device_type, resolve_precision

Precision = Literal["auto", "32-true", "32", 32, "bf16-mixed", "bf16", "16-mixed", "16", 16]

_LIGHTNING_NAMES = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}


class Trainer(LightningTrainer):
    def __init__(self, *, precision: Precision = "auto", **kwargs: Any) -> None:
        """Lightning's Trainer.

        Args:
            precision: auto is bf16-mixed where the hardware has bf16, and 32-true elsewhere.
                Trained weights are always fp32, since 16 bits would round small steps away.
        """
        accelerator = str(kwargs.get("accelerator", "auto"))
        device_type = accelerator if accelerator in ("cpu", "mps") else default_device_type()
        name = _LIGHTNING_NAMES.get(str(precision), str(precision))
        resolved: Any = resolve_precision(name, device_type)
        if "fsdp" in str(kwargs.get("strategy")).lower():
            raise _unsupported_strategy()
        super().__init__(precision=resolved, **kwargs)
        if not isinstance(self.strategy, SingleDeviceStrategy | DDPStrategy):
            raise _unsupported_strategy()
        if self.accumulate_grad_batches != 1:
            raise CingsError(
                "Accumulation is derived: set --data.global_batch_size, "
                "not --trainer.accumulate_grad_batches."
            )


def _unsupported_strategy() -> CingsError:
    return CingsError("Sharding is not supported yet. Use one device, or --trainer.strategy ddp.")
