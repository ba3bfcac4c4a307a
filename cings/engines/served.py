"""A model behind an OpenAI-compatible server."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from cings.batches.prompts import USUAL_BATCH_SIZE, EvaluationBatch, Prompt
from cings.data.predictions import WITHHELD, Prediction
from cings.engines.engine import Engine
from cings.errors import CingsError
from cings.judge.client import with_image
from cings.judge.endpoint import Endpoint, Messages, Rejected, Reply, TokenIds
from cings.judge.options import ServerOptions
from cings.layout.input_spec import InputSpec
from cings.layout.placement import Layout
from cings.models.layout_choice import LayoutChoice
from cings.models.record import is_export
from cings.models.source import ModelSource


class ServedModel(Engine):
    """A chat model gets a RAG prompt, and one of our exports the very tokens of its own layout.

    Args:
        endpoint: The server's URL, usually ending in /v1.
        model: The model's name there, or the folder of the export that it serves.
        prompt: `rag`, a template's file, or its `user` and `system` texts. By default a chat model
            gets `rag`.
        options: Those of `--endpoint`, such as `concurrency` and `key_variable`.
    """

    def __init__(
        self,
        endpoint: str,
        model: str,
        *,
        prompt: str | Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        server = ServerOptions(**options)
        self._endpoint = Endpoint(server.reaching(endpoint, model))
        # A batch ends with its slowest reply, so it must be several times the calls at once.
        self.batch_size = max(USUAL_BATCH_SIZE, 4 * server.concurrency)
        self._export = ModelSource(model) if is_export(model) else None
        if self._export and (self._export.takes_images or self._export.layout.typed_template):
            raise CingsError(f"{model} is a VLM, so name it as its server does, not by its folder.")
        self.lay_out(LayoutChoice(prompt=prompt))

    def lay_out(self, choice: LayoutChoice) -> None:
        if self._export:
            self.input_spec: InputSpec | None = choice.applied(self._export.input_spec, False)
        else:
            self._layout: Layout = choice.for_chat()

    @property
    def settings(self) -> dict[str, Any]:
        """They cannot identify the weights behind a name, which a server does not tell."""
        return {
            **self._endpoint.settings,
            "model": self._export and self._export.fingerprint,
            "layout": None if self._export else asdict(self._layout),
        }

    @property
    def training(self) -> dict[str, Any]:
        return self._export.training if self._export else {}

    def answer(self, batch: EvaluationBatch) -> list[Prediction]:
        async def ask(prompt: Prompt) -> Reply | Rejected:
            try:
                return await self._endpoint.call(self._request(prompt), None, batch.limits.answer)
            except Rejected as error:
                return error

        replies = self._endpoint.for_each(batch.prompts, ask, "Asking")
        if len(replies) > 1 and not self._endpoint.has_replied:
            raise CingsError(f"The server rejected every request: {replies[0]}")
        return list(map(self._prediction, batch.prompts, replies))

    def _request(self, prompt: Prompt) -> Messages | TokenIds:
        if self._export:
            return prompt.tokens.ids.tolist()
        *said, _ = self._layout.conversation(prompt.example)  # The last is the gold reply.
        messages: Messages = [
            {"role": one.speaker, "content": "".join(span.text for span in one.content)}
            for one in said
        ]
        first = next(one for one in messages if one["role"] == "user")
        first["content"] = with_image(first["content"], prompt.image)
        return messages

    def _prediction(self, prompt: Prompt, reply: Reply | Rejected) -> Prediction:
        example, is_cut = prompt.example, prompt.tokens.removed > 0
        if self.input_spec:
            example = example.with_passages(prompt.passages_seen(self.input_spec.chat_tokenizer))
        if isinstance(reply, Rejected):
            return Prediction.of(example, "", is_cut, False, rejected=str(reply))
        if reply.ending == "content_filter":
            return Prediction.of(example, "", is_cut, False, rejected=WITHHELD)
        spent = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
        return Prediction.of(example, reply.text.strip(), is_cut, reply.ending == "length", **spent)
