"""The layout for a run: the model's own, with whatever the user set on top."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from cings.errors import CingsError
from cings.layout.chat_template import plain_template, takes_typed_parts
from cings.layout.input_spec import InputSpec, own_template
from cings.layout.placement import ContextSide
from cings.models.source import ModelSource

logger = logging.getLogger("cings")


@dataclass(frozen=True)
class LayoutChoice:
    """None leaves a setting as the model has it."""

    context_side: ContextSide | None
    context_marker: str | None
    answer_marker: str | None
    system: str | None
    chat_template: str | None
    reflection: bool = False
    captions: bool | None = None
    opening_token: bool | None = None

    def applied(self, model: InputSpec, fitting: bool) -> InputSpec:
        # Training goes on from captions or reflection to conversations, unless told to stay.
        inherited = model.layout.captions and not fitting
        captions = inherited if self.captions is None else self.captions
        own = replace(
            model.layout,
            captions=captions,
            opening_token=captions and self._opens_captions(model),
            reflection=self.reflection or (model.layout.reflection and not fitting),
        )
        layout = own.on_side(self.context_side or own.context_side)
        chosen = {
            "context_marker": self.context_marker,
            "answer_marker": self.answer_marker,
            "system": self.system,
            "chat_template": self.chat_template and _template(self.chat_template, model),
        }
        changes = {name: value for name, value in chosen.items() if value is not None}
        layout = replace(layout, **changes)  # type: ignore[arg-type]
        if layout.chat_template != own.chat_template:
            typed = takes_typed_parts(model.tokenizer, layout.chat_template)
            layout = replace(layout, typed_template=typed and own.typed_template)
        if model.is_learnt and layout != own:
            logger.warning("The --data options change the layout that %s learnt.", model.name)
        return replace(model, layout=layout)

    def _opens_captions(self, model: InputSpec) -> bool:
        if self.opening_token is not None:
            return self.opening_token
        return model.layout.opening_token if model.layout.captions else True


def _template(choice: str, model: InputSpec) -> str:
    if choice == "plain":
        return plain_template(model.tokenizer)
    if "{{" in choice:
        return choice
    if choice.endswith(".jinja") or Path(choice).is_file():
        try:
            return Path(choice).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise CingsError(f"Cannot read the chat template {choice}: {error}") from error
    template = own_template(ModelSource(choice, model.trust_remote_code).tokenizer)
    if template is None:
        raise CingsError(f"--data.chat_template: {choice} has no chat template.")
    return template
