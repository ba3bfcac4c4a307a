"""FactTune: the text module with DPO as its loss."""

from typing import Any

from cings.models.optimization import OptimizerName
from lightning_modules.text import TextModule


class PreferenceModule(TextModule):
    """Learns to prefer each row's response to its rejected one, more than it did at the start.

    Args:
        pretrained: The model to start from, which is also the reference.
        beta: DPO's temperature. A higher one keeps the model closer to the reference.
        optimizer: FactTune's is RMSprop.
    """

    def __init__(
        self,
        pretrained: str,
        *,
        beta: float = 0.1,
        optimizer: OptimizerName = "rmsprop",
        **kwargs: Any,
    ) -> None:
        super().__init__(
            pretrained, loss="dpo", loss_options={"beta": beta}, optimizer=optimizer, **kwargs
        )
        del self.hparams["loss"], self.hparams["loss_options"]  # This class does not take them.
