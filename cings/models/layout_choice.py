"""The layout for a run: the model's own, with whatever the user set on top."""

import datetime
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from cings.errors import CingsError
from cings.layout.chat_template import plain_template, takes_typed_parts
from cings.layout.input_spec import InputSpec, own_template
from cings.layout.placement import ContextSide, Layout
from cings.layout.rag_prompt import ORDINARY, RagPrompt
from cings.layout.serving_template import own_part
from cings.models.source import ModelSource
from cings.runtime.storage import shipped_configs

logger = logging.getLogger("cings")

_MARKERS = ("context_marker", "answer_marker")


@dataclass(frozen=True)
class LayoutChoice:
    """None leaves a setting as the model has it."""

    context_side: ContextSide | None = None
    context_marker: str | None = None
    answer_marker: str | None = None
    system: str | None = None
    chat_template: str | None = None
    reflection: bool = False
    captions: bool | None = None
    opening_token: bool | None = None
    prompt: str | Mapping[str, str] | None = None
    reasoning: bool | None = None
    repeat_question: bool | None = None

    def applied(self, model: InputSpec, fitting: bool) -> InputSpec:
        # Training goes on from captions or reflection to conversations, unless told to stay.
        stays = model.is_resumed or not fitting
        inherited = model.layout.captions and stays
        captions = inherited if self.captions is None else self.captions
        own = replace(
            model.layout,
            captions=captions,
            opening_token=captions and self._opens_captions(model),
            reflection=self.reflection or (model.layout.reflection and stays),
        )
        if fitting and not (model.is_learnt or self.chat_template):
            own = _as_in_the_paper(own, model)
        layout = self._placed(own, is_settled=model.is_learnt or own.reflection or captions)
        if self.chat_template:
            layout = replace(layout, chat_template=_template(self.chat_template, model))
        if layout.chat_template != own.chat_template:
            typed = takes_typed_parts(model.tokenizer, layout.chat_template, model.placeholder)
            layout = replace(layout, typed_template=typed and own.typed_template)
        if self.reasoning is not None:
            layout = layout.with_reasoning(self.reasoning)
        if model.is_learnt and layout != own:
            logger.warning("The --data options change the layout that %s learnt.", model.name)
        chosen = replace(model, layout=layout)
        if self.reasoning and not chosen.template.places_reasoning:
            raise CingsError("--data.reasoning needs a chat template with a place for reasoning.")
        return replace(model, layout=_for_training(chosen)) if fitting else chosen

    def for_chat(self) -> Layout:
        """For a server that takes messages, and writes them out by its own template."""
        choice = replace(self, prompt=self.prompt or "auto")
        layout = choice._placed(Layout("").on_side("input"), is_settled=False)
        if self.reasoning is not None:
            raise CingsError("A chat endpoint decides for itself whether its model reasons.")
        if layout.answer_marker or self.chat_template:
            raise CingsError(
                "A chat endpoint has its own template and opens the reply itself, so it takes "
                "--data.prompt, or else --data.context_side input --data.answer_marker ''. For an "
                "export's own layout, name its folder as --model.pretrained."
            )
        return layout

    def _placed(self, own: Layout, is_settled: bool) -> Layout:
        """`is_settled` says that the model knows a place for passages."""
        chosen = {name: getattr(self, name) for name in _MARKERS if getattr(self, name) is not None}
        layout = replace(own.on_side(self.context_side or own.context_side), **chosen)
        layout = layout if self.system is None else replace(layout, system=self.system)
        if self.repeat_question is not None:
            layout = replace(layout, repeat_question=self.repeat_question)
        if self.prompt == "auto" and not (is_settled or chosen or self.context_side):
            return layout.with_prompt(ORDINARY)
        if self.prompt in (None, "auto"):
            is_kept = all(getattr(own, name) == marker for name, marker in chosen.items())
            return layout if is_kept else replace(layout, prompt=None)
        assert self.prompt is not None
        layout = layout.with_prompt(RagPrompt.named(self.prompt))
        if self.context_side == "output" or replace(layout, **chosen) != layout:
            raise CingsError(
                "--data.prompt says where passages stand, so it does not go with "
                "--data.context_side or the markers."
            )
        return layout

    def _opens_captions(self, model: InputSpec) -> bool:
        if self.opening_token is not None:
            return self.opening_token
        return model.layout.opening_token if model.layout.captions else True


def _as_in_the_paper(layout: Layout, model: InputSpec) -> Layout:
    """With the chat template and system text that the paper's authors gave this base model, if any.

    They cannot stand in the recipes, which must also work with any other model.
    """
    for file in sorted((shipped_configs() / "models").glob("*.yaml")):
        settings = yaml.safe_load(file.read_bytes())
        data = settings.get("data", {})
        if settings["model"]["pretrained"] == model.name and "chat_template" in data:
            logger.info("The chat template is that of this model in configs/models.")
            template = _template(data["chat_template"], model)
            return replace(layout, chat_template=template, system=data.get("system", layout.system))
    return layout


def _for_training(model: InputSpec) -> Layout:
    """Fixes the layout's date and generation prompt as a run starts. A resumed run keeps them."""
    layout = model.layout
    if model.is_resumed:
        return layout
    is_continued = model.template.continues_prompt
    if not (is_continued or layout.typed_template):
        logger.warning(
            "The chat template's replies do not start with its generation prompt. The model is "
            "trained on its replies, and the export's template will prompt for those."
        )
    date = layout.date or datetime.date.today().isoformat() if layout.writes_date else ""
    return replace(layout, date=date, generation_prompt=is_continued)


def _template(choice: str, model: InputSpec) -> str:
    if choice == "plain":
        return plain_template(model.tokenizer)
    if "{{" in choice:
        return choice
    if choice.endswith(".jinja") or Path(choice).is_file():
        try:
            return own_part(Path(choice).read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeDecodeError) as error:
            raise CingsError(f"Cannot read the chat template {choice}: {error}") from error
    template = own_template(ModelSource(choice, model.trust_remote_code).tokenizer)
    if template is None:
        raise CingsError(f"--data.chat_template: {choice} has no chat template.")
    return template
