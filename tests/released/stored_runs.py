"""The commands whose results, as each released commit wrote them, are in `<commit>.tar.xz`.

    python tests/released/stored_runs.py CHECKOUT COMMIT

The archive's models lie in a Hub cache of its own, so that no stored file holds a path.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

RELEASES = ("e98553a", "4822f57")
PORT = 18231  # A cache's key holds its source's URL. Only the recording listens here.
SERVER = f"http://127.0.0.1:{PORT}"

EXACT = "--trainer.accelerator cpu --trainer.precision 32 --model.max_new_tokens 3"
TEXT = "--model.pretrained stored/tiny --data.path facts.jsonl"
IMAGES = "--data.path chats.json --data.images images"
TRAININGS = {
    "full": ("text_cings", TEXT),
    "context_supervised": ("text_context_supervised", TEXT),
    "lora": ("text_cings", f"{TEXT} --model.lora_rank 2"),
    "dpo": ("text_facttune", TEXT),
    "stage_one": (
        "vlm_pretrain",
        f"--model.pretrained stored/tiny --model.vision_tower stored/tower {IMAGES}",
    ),
    "stage_two": ("vlm_finetune", f"--model.pretrained stored/stage_one {IMAGES}"),
}
RETRIEVE = "retrieve --index index --questions facts.jsonl --top_k 2 --device cpu"
JUDGED = (
    "score --task llava_wild --predictions wild.jsonl --judge.model stored "
    f"--judge.base_url {SERVER}/v1 --judge.cache_dir replies"
)

# From the second release on.
CHECKED = "score --task faithfulness --predictions said.jsonl --checker stored/checker"
SEARCH = "retrieve --index words --questions facts.jsonl --top_k 2"


def archive_of(release):
    return Path(__file__).resolve().with_name(f"{release}.tar.xz")


def audit(configs, root):
    more = ("--config", str(configs / "text_audit.yaml"), "--scoring.faithfulness=false")
    line = f"{TEXT} --model.pretrained stored/recipe {EXACT} --trainer.default_root_dir {root}"
    return ["test", *more, *line.split()]


def fit(configs, name, root):
    config, options = TRAININGS[name]
    steps = "--data.global_batch_size 2 --trainer.max_epochs 2 --model.learning_rate 1e-3"
    line = f"{options} {EXACT} {steps} --trainer.default_root_dir {root}"
    return ["fit", "--config", str(configs / f"{config}.yaml"), *line.split()]


def ask(configs, name, root, *more):
    config, rows = ("vlm_eval", IMAGES) if "stage" in name else ("text_eval", TEXT)
    line = f"{rows} --model.pretrained stored/{name} {EXACT} --trainer.default_root_dir {root}"
    return ["test", "--config", str(configs / f"{config}.yaml"), *line.split(), *more]


def kilt(configs):
    line = "--prompts --json --model.pretrained stored/tiny --data.path kilt.jsonl"
    cache = f"--data.knowledge_source {SERVER}/wiki.json --data.cache_dir kilt_cache"
    return ["inspect", "--config", str(configs / "text_eval.yaml"), *f"{line} {cache}".split()]


def published(name):
    """The folder from which the Hub id `stored/<name>` is served."""
    repository = Path(f"hub/models--stored--{name}")
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text("0" * 40)
    return repository / "snapshots" / ("0" * 40)


def write_inputs():
    import tiny
    import tiny_vision
    from benchmark_files import PAGES, cited, write_harness_task
    from files import FACTS, write_rows

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    tiny.save_model(published("tiny"), tie_word_embeddings=True, **sizes)
    tiny.save_bert(published("encoder"))
    tiny_vision.save_tower(published("tower"), "clip_vision_model")
    tiny_vision.save_chats(Path())
    write_rows("facts.jsonl", [row | {"rejected": "Zed"} for row in FACTS])
    write_rows("corpus.jsonl", [{"text": row["context"]} for row in FACTS[:4]])
    write_rows("wiki.json", PAGES)
    output = [{"answer": "Ana", "provenance": [cited("1", 1)]}]
    write_rows("kilt.jsonl", [{"id": "a", "input": "Who?", "output": output}])
    gold = {"category": "conv", "caption": "A bridge."}
    row = {"id": "a", "question": "What?", "prediction": "Zed", "answers": ["A bridge."]}
    write_rows("wild.jsonl", [row | {"task": "llava_wild", "gold": gold}])
    write_harness_task("zed")


def record_retrieval(cings, configs, printed):

    import tiny
    from files import FACTS, write_rows

    trained = f"{TEXT} {EXACT} --data.validation_size 0 --trainer.default_root_dir recipe"
    cings("fit", "--config", configs / "text_rag.yaml", *trained.split())
    shutil.move("recipe/export", published("recipe"))
    shutil.rmtree("recipe")
    cings(*audit(configs, "audited"))
    cings(*SEARCH.split(), "--corpus=corpus.jsonl", "--encoder=bm25", "--out=searched.jsonl")
    tiny.save_checker(published("checker"), doubted=["1755"])
    write_rows("said.jsonl", [row | {"prediction": "Bo built it in 1755."} for row in FACTS[:4]])
    printed["checked"] = cings(*CHECKED.split(), "--out=checked").json


def record(checkout, archive_path):
    from command_line import CommandLine, curves
    from judge_server import JudgeServer

    cings, configs, printed = CommandLine(None, None), checkout / "configs", {}
    write_inputs()
    for name in TRAININGS:
        saving = ("--checkpoints.every_steps", 1, "--checkpoints.keep", 9)
        cache = ("--model.feature_cache", "features") if name == "stage_one" else ()
        cings(*fit(configs, name, name), *saving, *cache)
        printed[name] = {key: curves(name)[f"train/{key}"] for key in ("loss", "grad_norm")}
        shutil.move(f"{name}/export", published(name))
        Path(f"{name}/checkpoints/step-1.ckpt").rename(f"{name}.ckpt")
        shutil.rmtree(name)
        cings(*ask(configs, name, name))
    cings(
        *ask(configs, "full", "half", "--data.eval_batch_size=2"), "--trainer.limit_test_batches=1"
    )
    corpus = ("--corpus", "corpus.jsonl", "--encoder", "stored/encoder")
    cings(*RETRIEVE.split(), *corpus, "--out", "retrieved.jsonl")
    cings("general", "--model=stored/full", "--tasks=zed", "--include_path=tasks", "--out=full")

    if (configs / "text_audit.yaml").exists():
        record_retrieval(cings, configs, printed)

    with JudgeServer() as judge:
        relay = HTTPServer(("127.0.0.1", PORT), judge.RequestHandlerClass)
        relay.script, relay.reply, relay.requests = judge.script, judge.reply, judge.requests
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        printed["judged"] = cings(*JUDGED.split()).json
        relay.RequestHandlerClass = SimpleHTTPRequestHandler
        printed["kilt"] = cings(*kilt(configs)).json
    Path("printed.json").write_text(json.dumps(printed))

    def impersonal(member):
        return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)

    unwanted = {"cache", "tasks", "choices.jsonl", "joined.tfevents", "wiki.json"}
    with tarfile.open(archive_path, "w:xz") as archive:
        for path in sorted(path for path in Path().iterdir() if path.name not in unwanted):
            archive.add(path, filter=impersonal)


if __name__ == "__main__":
    checkout, archive = Path(sys.argv[1]).resolve(), archive_of(sys.argv[2])
    sys.path[:0] = [str(checkout), str(checkout / "tests")]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        caches = {"HF_HUB_CACHE": f"{folder}/hub", "XDG_CACHE_HOME": f"{folder}/cache"}
        os.environ.update(caches, HF_HUB_OFFLINE="1")
        record(checkout, archive)
