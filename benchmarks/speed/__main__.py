"""Times cings beside its peers. Options after `--` go to cings.

python -m benchmarks.speed [WORKLOAD ...]
python -m benchmarks.speed squad selfrag qa --model 1b      # on a GPU, with no network
"""

import argparse
import sys
from pathlib import Path

import torch

from benchmarks.speed.contest import Contest
from benchmarks.speed.materials import RANDOM_MODELS, Materials
from benchmarks.speed.record import WARM_UP_STEPS, read_job
from benchmarks.speed.table import matmul_peak, print_contest
from benchmarks.speed.workloads import WORKLOADS, Scale

_TEXT, _WITH_IMAGES = ("squad", "selfrag", "questions"), ("captions", "conversations", "pope")


def _parser(on_gpu: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"Some of {', '.join(WORKLOADS)}. By default all.")
    random = " or ".join(RANDOM_MODELS)
    add("--model", default="HuggingFaceTB/SmolLM2-135M", help=f"Or, with random weights, {random}.")
    add("--tower", default="ViT-L-14-quickgelu")
    add("--only", nargs="+", metavar="RUN", help="Beside cings, just the runs of these names.")
    add("--rounds", type=int, default=3)
    add("--batch", type=int, default=128 if on_gpu else 8, help="Rows in a step of text.")
    add("--steps", type=int, default=12 if on_gpu else 4, help="The first is not timed.")
    add("--answered_rows", type=int, default=768 if on_gpu else 96)
    add("--folder", type=Path, default=Path("runs/speed"), help="For models and generated rows.")
    for kind in _TEXT:
        add(f"--{kind}", nargs=1, metavar="FILE", help="Real rows, in place of generated ones.")
    for kind in _WITH_IMAGES:
        add(f"--{kind}", nargs=2, metavar=("FILE", "IMAGES"), help="The same, with images.")
    return parser


def main(arguments: list[str]) -> None:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    on_gpu = torch.cuda.is_available()
    parser = _parser(on_gpu)
    options = parser.parse_args(arguments[:split])
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()}")
    if options.steps <= WARM_UP_STEPS or options.rounds < 1:
        parser.error("nothing would be timed")

    folder = options.folder.resolve() / Path(options.model).name
    given = {kind: getattr(options, kind) for kind in (*_TEXT, *_WITH_IMAGES)}
    materials = Materials(folder, options.model, options.tower, given)
    scale = Scale(options.batch, options.steps, options.answered_rows, on_gpu)
    for name in options.workloads or WORKLOADS:
        (folder / name).mkdir(parents=True, exist_ok=True)
        workload = WORKLOADS[name](materials, scale)
        if options.only and not set(options.only) & set(workload.settings):
            parser.error(f"--only needs one of the peer's: {'; '.join(workload.settings)}")
        workload = workload.only(options.only) if options.only else workload
        contest = Contest(workload, folder / name, arguments[split + 1 :])
        for _ in range(options.rounds):
            contest.run_round()
        job = read_job(folder / name / "job.json")
        peak = matmul_peak(torch.device(job.device), torch.bfloat16 if job.bf16 else torch.float32)
        precision = "bf16" if job.bf16 else "fp32"
        print(f"\n{name}: {job.device}, {precision}, matmul peak {peak / 1e12:.2f} TFLOP/s\n")
        print_contest(contest, peak)


if __name__ == "__main__":
    main(sys.argv[1:])
