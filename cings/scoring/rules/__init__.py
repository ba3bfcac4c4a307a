"""The benchmarks that have rules of their own, by the name that their rows carry."""

from collections.abc import Sequence

from cings.data.predictions import Prediction
from cings.errors import CingsError
from cings.scoring.rules.amber import Amber
from cings.scoring.rules.attention import Attention
from cings.scoring.rules.base import Rules
from cings.scoring.rules.capmas import CapMas
from cings.scoring.rules.gqa import Gqa
from cings.scoring.rules.llava_wild import LlavaWild
from cings.scoring.rules.mmbench import MmBench
from cings.scoring.rules.mme import Mme
from cings.scoring.rules.pope import Pope
from cings.scoring.rules.questions import Questions
from cings.scoring.rules.scienceqa import ScienceQa

VLM_RULES: dict[str, Rules] = {
    "pope": Pope(),
    "amber": Amber(),
    "llava_wild": LlavaWild(),
    "capmas": CapMas(),
    "mmbench": MmBench(),
    "scienceqa": ScienceQa(),
    "mme": Mme(),
    "gqa": Gqa(),
}
RULES = VLM_RULES | {"attention": Attention()}
QUESTIONS = Questions()


def rules_of(rows: Sequence[Prediction]) -> Rules:
    names = sorted({row.task for row in rows})
    if len(names) > 1 or not set(names) <= {"", *RULES}:
        raise CingsError(f"Rows are scored by one of {', '.join(RULES)}, and these name {names}.")
    return RULES.get(names[0], QUESTIONS)
