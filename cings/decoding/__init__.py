"""From prompts to answers. The names in `__all__` are public: a new decoder needs no others."""

from cings.batches.prompts import Prompt
from cings.data.predictions import Prediction
from cings.decoding.generator import Decoder, Generator

__all__ = ["Decoder", "Generator", "Prediction", "Prompt"]
