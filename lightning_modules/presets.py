"""The text module as FactTune trains it, and as the attention probe asks it."""

from typing import Any

from cings.errors import CingsError
from cings.models.optimization import OptimizerName
from cings.models.vision.opening import as_found
from cings.probe.probe import Probe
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


class AttentionProbeModule(TextModule):
    """Answers, and measures what each answer attended to and depended on.

    Args:
        pretrained: A Hub id, a model folder, or one of our exports, for text or images.
        layers: The layers whose attention is averaged, as in [0, -1]. By default all.
        heads: The same, for heads.
        sink_tokens: How many first tokens count as attention sinks, besides those that are found.
        maps: How many of the first rows are drawn.
        causal: Also score each answer with its context removed, and swapped for another row's.
    """

    result_suffix = "-attention"

    def __init__(
        self,
        pretrained: str,
        *,
        layers: list[int] | None = None,
        heads: list[int] | None = None,
        sink_tokens: int = 1,
        maps: int = 4,
        causal: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pretrained, **kwargs)
        self.source = as_found(self.source)
        self._chosen_probe = Probe(layers, heads, sink_tokens, maps, causal)

    @property
    def _probe(self) -> Probe:
        if self._is_fitting:
            raise CingsError(
                "To probe while training, add --model.probe_attention true to its config."
            )
        return self._chosen_probe
