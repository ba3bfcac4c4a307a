"""`test` and `predict` with --model.endpoint, which need no weights and no Trainer."""

from collections.abc import Mapping
from typing import Any

from jsonargparse import Namespace

from cings.engines.served import ServedModel
from cings.errors import CingsError, require_at_least
from cings.evaluation.evaluation import Destination, Evaluation
from cings.scoring.scorer import Scorer


def refuse_what_needs_weights(command: str, config: Namespace) -> None:
    if command not in ("test", "predict"):
        raise CingsError(f"`{command}` needs the weights, so it does not go with --model.endpoint.")
    if (decoder := config.model.decoder) != "greedy":
        raise CingsError(
            f"--model.decoder {decoder} needs the model's logits at every token, and a server "
            "gives only text. Drop it, or run the model here without --model.endpoint."
        )
    needing = {
        "--ckpt_path": config.ckpt_path,
        "--model.no_context_adapter": config.model.get("no_context_adapter"),
        "The attention probe": config.model_class.endswith("ProbeModule"),
    }
    if option := next(filter(needing.get, needing), None):
        raise CingsError(f"{option} needs the weights, so it does not go with --model.endpoint.")
    if batches := config.trainer.limit_test_batches or config.trainer.limit_predict_batches:
        raise CingsError(f"No Trainer asks a server, so use --data.limit, not {batches} batches.")
    require_at_least(1, "--model.max_new_tokens", config.model.max_new_tokens)


def served_evaluation(
    command: str, url: str, built: Namespace, options: Mapping[str, Any], destination: Destination
) -> Evaluation:
    """`options` are those of the model, and `built` holds the other sections' objects."""
    model = ServedModel(url, options["pretrained"], **vars(built.endpoint))
    need_answers = command == "test" and not built.scoring.faithfulness
    suite = built.data.suite_for(model, need_answers, options["max_new_tokens"])
    scorer = Scorer(built.scoring, built.judge, allow_pickle=options["allow_pickle"])
    return built.data.evaluation_class(
        suite, model, scorer if command == "test" else None, destination
    )
