"""transformers' `generate`, and AdaCAD a row at a time, on the job that cings has just done."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor

from benchmarks.speed.inputs import padded_inputs
from benchmarks.speed.record import Job, Timing, now
from cings.models.architecture import cache_keyword

_TOKENS_PER_BLOCK, _TOKENS_PER_PASS = 32, 512


def generate(job: Job, rows_per_pass: int | None = None, **options: Any) -> Timing:
    """Batches of similar length, padded on the left."""
    size, collate = rows_per_pass or job.batch_size, padded_inputs(job, "left")
    order = sorted(range(len(job.rows)), key=lambda n: -len(job.rows[n]["input_ids"]))
    stop_ids = job.settings["stop_ids"]

    def answer(model: Any) -> list[list[int]]:
        answers: dict[int, list[int]] = {}
        for start in range(0, len(order), size):
            group = order[start : start + size]
            inputs = transformers.BatchFeature(collate([job.rows[n] for n in group]))
            output = model.generate(
                **inputs.to(model.device, model.dtype),
                do_sample=False,
                max_new_tokens=job.settings["max_new_tokens"],
                eos_token_id=stop_ids,
                pad_token_id=stop_ids[0],
                **options,
            )
            answers |= zip(group, output[:, inputs["input_ids"].shape[1] :].tolist(), strict=True)
        return [answers[n] for n in range(len(order))]

    return _timed(answer, job)


def continuous_batching(job: Job) -> Timing:
    """transformers' own, which refills its batch as rows finish."""
    limit, stop_ids = job.settings["max_new_tokens"], job.settings["stop_ids"]
    prompts = [row["input_ids"] for row in job.rows]
    greedy = transformers.GenerationConfig(
        do_sample=False, max_new_tokens=limit, eos_token_id=stop_ids, pad_token_id=stop_ids[0]
    )
    blocks = job.batch_size * -(-(max(map(len, prompts)) + limit) // _TOKENS_PER_BLOCK)
    sizes = transformers.ContinuousBatchingConfig(
        page_size=_TOKENS_PER_BLOCK, num_blocks=blocks, max_batch_tokens=_TOKENS_PER_PASS
    )

    def answer(model: Any) -> list[list[int]]:
        outputs = model.generate_batch(prompts, greedy, sizes, progress_bar=False).values()
        found = {tuple(output.prompt_ids): output.generated_tokens for output in outputs}
        return [found[tuple(prompt)] for prompt in prompts]

    return _timed(answer, job)


def adacad(job: Job, use_cache: bool = True) -> Timing:
    """Two passes for each token of each row: one with the context, and one without."""

    def answer_row(model: Any, row: dict[str, Any]) -> list[int]:
        prompts, answer = (row["input_ids"], row["uninformed_ids"]), list[int]()
        caches = [transformers.DynamicCache() if use_cache else None for _ in prompts]
        keyword = cache_keyword(model)
        while len(answer) < job.settings["max_new_tokens"]:
            informed, uninformed = (
                _next_logits(model, prompt + answer, cache, keyword)
                for prompt, cache in zip(prompts, caches, strict=True)
            )
            alpha = _jensen_shannon(informed.softmax(-1), uninformed.softmax(-1))
            answer.append(int(((1 + alpha) * informed - alpha * uninformed).argmax()))
            if answer[-1] in job.settings["stop_ids"]:
                break
        return answer

    return _timed(lambda model: [answer_row(model, row) for row in job.rows], job)


def _next_logits(model: Any, ids: list[int], cache: Any, keyword: str) -> Tensor:
    unread = torch.tensor([ids[0 if cache is None else cache.get_seq_length() :]])
    output = model(
        unread.to(model.device), **{keyword: cache}, use_cache=cache is not None, logits_to_keep=1
    )
    return output.logits[0, -1].float()


def _jensen_shannon(p: Tensor, q: Tensor) -> Tensor:
    middle = ((p + q) / 2).clamp(min=1e-38)
    return sum(torch.xlogy(one, one / middle).sum() for one in (p, q)) / 2  # type: ignore[return-value]


@torch.inference_mode()
def _timed(answer: Callable[[Any], list[list[int]]], job: Job) -> Timing:
    kind = "AutoModelForImageTextToText" if job.rows[0]["image"] else "AutoModelForCausalLM"
    dtype, device = torch.bfloat16 if job.bf16 else torch.float32, torch.device(job.device)
    model = getattr(transformers, kind).from_pretrained(job.model, dtype=dtype).to(device)
    tokenizer = transformers.AutoTokenizer.from_pretrained(job.model)
    start = now(device)
    texts = list(map(str.strip, tokenizer.batch_decode(answer(model), skip_special_tokens=True)))
    tokens = sum(len(row["input_ids"]) for row in job.rows)
    return Timing.taken(texts, tokens, now(device) - start, device)
