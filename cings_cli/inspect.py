"""`inspect`: rows as the model will see them."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from lightning.pytorch.cli import LightningArgumentParser
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cings.batches.training_rows import Tokenised
from cings.data.disk_lists import mapped
from cings.data.examples import IMAGE_TOKEN, Example
from cings.errors import require_at_least
from cings.layout.roles import Objective, Role, Span, Tokens
from cings_cli.configured import ConfiguredCommand
from cings_cli.parser import SWITCH
from cings_cli.terminal import printable

_ROWS_ON_SCREEN = 3
_COLOURS = {
    Role.TEMPLATE: "bright_black",
    Role.MARKER: "yellow",
    Role.INSTRUCTION: "cyan",
    Role.CONTEXT: "green",
    Role.IMAGE: "blue",
    Role.RESPONSE: "magenta",
}


def run(command: str, description: str, arguments: Sequence[str]) -> None:
    cli = _Inspection(command, description, arguments)
    require_at_least(0, "--rows", cli.config.rows)
    data, objective = cli.datamodule, None
    cli.model.checkpoint = cli.checkpoint
    cli.model.connect(data)
    data.setup("predict" if cli.config.prompts else "fit")
    rows: Sequence[tuple[Example, Tokens]]
    if cli.config.prompts:
        rows = [(one.example, one.tokens) for part in data.suite.datasets for one in part.prompts]
    else:
        rows = mapped(_joined, data.tokenised)
        objective = data.training_objective
    decode_spans = data.input_spec.chat_tokenizer.decode_spans

    if cli.config.json:
        for example, tokens in rows[: cli.config.rows]:
            spans = [
                {
                    "text": span.text,
                    "role": span.role.label,
                    "loss": _has_loss(span.role, objective),
                }
                for span in decode_spans(tokens)
            ]
            image = {"image": _image(example, tokens)} if example.image else {}
            print(json.dumps({"id": example.id, "spans": spans, **image}))
        return
    console = Console()
    for example, tokens in rows[: _ROWS_ON_SCREEN if cli.config.rows is None else cli.config.rows]:
        cut = f", {tokens.removed:,} cut" if tokens.removed else ""
        console.rule(Text(printable(f"{example.id}: {len(tokens.ids):,} tokens{cut}")))
        spans_on_screen = (_in_short(span, example, tokens) for span in decode_spans(tokens))
        console.print(_coloured(spans_on_screen, objective), soft_wrap=True)
    console.rule()
    console.print(_statistics((tokens for _, tokens in rows), objective))


class _Inspection(ConfiguredCommand):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument("--rows", type=int | None, help="Rows to show: 3, or all in JSON.")
        parser.add_argument("--json", help="Print a JSON line per row.", **SWITCH)
        parser.add_argument("--prompts", help="Show what `test` would ask.", **SWITCH)

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        return None


def _joined(row: Tokenised) -> tuple[Example, Tokens]:
    """A pair's rejected conversation is shown after its chosen one."""
    example, conversations = row
    ids, roles, removed = zip(*conversations, strict=True)
    return example, Tokens(np.concatenate(ids), np.concatenate(roles), removed[0])


def _has_loss(role: Role, objective: Objective | None) -> bool:
    return objective is not None and role in objective.supervised_roles


def _image(example: Example, tokens: Tokens) -> dict[str, Any]:
    first, last = np.flatnonzero(tokens.roles == Role.IMAGE)[[0, -1]].tolist()
    return {"name": example.image, "first_position": first, "last_position": last}


def _in_short(span: Span, example: Example, tokens: Tokens) -> Span:
    if span.role != Role.IMAGE:
        return span
    name, first, last = _image(example, tokens).values()
    name = ", ".join([name, *example.more_images])
    return span._replace(text=f"{IMAGE_TOKEN}[{name}, positions {first}-{last}]")


def _coloured(spans: Iterable[Span], objective: Objective | None) -> Text:
    text = Text()
    for span in spans:
        if _has_loss(span.role, objective):
            # The brackets keep the mask visible in a log file, where colours are lost.
            text.append(f"⟦{printable(span.text)}⟧", f"bold underline {_COLOURS[span.role]}")
        else:
            text.append(printable(span.text), _COLOURS[span.role])
    return text


def _statistics(rows: Iterable[Tokens], objective: Objective | None) -> Table:
    by_role = (np.bincount(row.roles, minlength=len(Role)) for row in rows)
    counts = np.fromiter(by_role, np.dtype((np.int32, len(Role))))
    supervised = [role for role in Role if _has_loss(role, objective)]
    table = Table(
        box=None, title=f"Tokens per row, over {len(counts):,} rows", title_justify="left"
    )
    table.add_column("role")
    for heading in ("min", "median", "95%", "max", "total", "share", "⟦loss⟧"):
        table.add_column(heading, justify="right")

    def add(name: str, lengths: Any, loss: str = "", style: str = "bold") -> None:
        figures = (*np.percentile(lengths, [0, 50, 95, 100]), lengths.sum())
        share = f"{lengths.sum() / counts.sum():.1%}"
        table.add_row(name, *(f"{figure:,.0f}" for figure in figures), share, loss, style=style)

    for role in (role for role in Role if counts[:, role].any()):
        add(role.label, counts[:, role], "yes" if role in supervised else "no", _COLOURS[role])
    add("all", counts.sum(axis=1))
    add("with loss", counts[:, supervised].sum(axis=1))
    return table
