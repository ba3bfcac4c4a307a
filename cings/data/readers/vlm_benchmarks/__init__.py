"""The eight VLM benchmarks: their official files, their Hub copies, and saved answers."""

from cings.data.readers.vlm_benchmarks.amber import AmberReader
from cings.data.readers.vlm_benchmarks.capmas import CapMasReader
from cings.data.readers.vlm_benchmarks.gqa import GqaReader
from cings.data.readers.vlm_benchmarks.llava_wild import LlavaWildReader
from cings.data.readers.vlm_benchmarks.mmbench import MmBenchReader
from cings.data.readers.vlm_benchmarks.mme import MmeReader
from cings.data.readers.vlm_benchmarks.pope import PopeReader
from cings.data.readers.vlm_benchmarks.reader import BenchmarkReader
from cings.data.readers.vlm_benchmarks.scienceqa import ScienceQaReader

_READERS = (
    PopeReader,
    AmberReader,
    LlavaWildReader,
    CapMasReader,
    MmBenchReader,
    ScienceQaReader,
    MmeReader,
    GqaReader,
)
BENCHMARK_READERS: dict[str, type[BenchmarkReader]] = {reader.task: reader for reader in _READERS}
