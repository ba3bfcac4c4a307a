"""The sizes with which a run fits its devices or, if none do, the options that would help."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from cings.errors import CingsError
from cings.models.language_model import LanguageModel
from cings.models.lora import Lora
from cings.models.memory import Memory, Workload, estimate_memory
from cings.runtime.storage import readable_size

# The estimate counts tensors alone, so what can be saved for free is saved above this share.
COMFORTABLE_SHARE = 0.85
_SIZE_STEP = 256  # So that a little more or less free memory gives the same micro-batches.
_PAPERS_LORA = Lora(16, 32, 0.05, None)
_MOST_DEVICES = 1024
_RECOMPUTE = " --model.activation_checkpointing true"


@dataclass(frozen=True)
class Budget:
    """`outline` gives the run's model on the meta device, or that model with the given LoRA."""

    outline: Callable[[Lora | None], LanguageModel]
    device_bytes: float

    @cached_property
    def model(self) -> LanguageModel:
        return self.outline(None)

    def estimate(self, work: Workload) -> Memory:
        return estimate_memory(self.model, work)

    def fits(self, work: Workload) -> bool:
        return self.estimate(work).total <= self.device_bytes

    def is_tight(self, work: Workload) -> bool:
        return self.estimate(work).total > COMFORTABLE_SHARE * self.device_bytes

    def with_largest_micro_batch(self, work: Workload) -> Workload:
        """No larger than it is, and no smaller than its longest row, which cannot be divided."""
        sizes = [*range(_SIZE_STEP, work.tokens, _SIZE_STEP), work.tokens]
        # Where the weights alone are a tight fit, it takes half of what they leave.
        fixed = self.estimate(work.with_tokens(0)).total
        room = max(COMFORTABLE_SHARE * self.device_bytes, (fixed + self.device_bytes) / 2)
        fitting = bisect_right(sizes, room, key=lambda n: self.estimate(work.with_tokens(n)).total)
        return work.with_tokens(max([work.longest_row, *sizes[:fitting]]))

    def describe(self, work: Workload) -> str:
        needed, held = map(readable_size, (self.estimate(work).total, self.device_bytes))
        return f"This run needs an estimated {needed} on each device, which has {held}"

    def require_fit(self, work: Workload) -> None:
        if self.fits(work):
            return
        shards = f", even in {work.shards} shards" if work.shards else ""
        remedies = [f"  {remedy}" for remedy in self._remedies(work)]
        raise CingsError(
            "\n".join(
                [
                    f"{self.describe(work)}{shards}.",
                    *(["Each of these would make it fit:", *remedies] if remedies else []),
                    "If the estimate is wrong, set --trainer.device_memory_gb higher, or to inf.",
                ]
            )
        )

    def _remedies(self, work: Workload) -> Iterator[str]:
        """Those that keep the result come first."""
        lean = replace(work, recomputed=True)
        recomputing = _RECOMPUTE if work.trains else ""
        if recomputing and self.fits(lean):
            yield recomputing.strip()
        shortest = work.with_tokens(work.longest_row)
        if 0 < shortest.tokens < work.tokens and self.fits(shortest):
            yield f"--data.micro_batch_tokens {shortest.tokens}"

        counts = [work.ranks, *(2**power for power in range(_MOST_DEVICES.bit_length()))]
        sharded = (replace(lean, ranks=n, shards=n) for n in counts if n >= work.ranks)
        enough = next((one.shards for one in sharded if not self.is_tight(one)), None)
        if enough not in (None, 1, work.shards):
            yield f"--trainer.strategy fsdp{recomputing}, on {enough} devices"
        offloaded = replace(lean, shards=work.ranks, cpu_offload=True)
        if work.can_offload and self.fits(offloaded):
            host = readable_size(self.estimate(replace(work, shards=1, cpu_offload=False)).state)
            yield (
                f"--trainer.strategy fsdp --trainer.cpu_offload true{recomputing}, "
                f"with {host} more on the hosts"
            )
        trains_all = work.trains and all(w.requires_grad for w in self.model.network.parameters())
        if trains_all and self._fits_with_lora(lean):
            yield f"--config configs/lora.yaml{recomputing}, which changes the result"

    def _fits_with_lora(self, work: Workload) -> bool:
        try:
            return estimate_memory(self.outline(_PAPERS_LORA), work).total <= self.device_bytes
        except CingsError:  # peft is not installed, or does not know the architecture
            return False
