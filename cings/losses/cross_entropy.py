"""The loss of SFT and of CInGS, which differ only in their rows and in which roles are targets."""

from torch import Tensor

from cings.batches.packing import PackedBatch
from cings.losses.loss import Loss, Model


class CrossEntropy(Loss):
    def __call__(self, model: Model, batch: PackedBatch) -> Tensor:
        return model(batch)
