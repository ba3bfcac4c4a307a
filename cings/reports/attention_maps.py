"""Images of what the attention probe found: single answers, and the view by layer and head."""

import base64
import io
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.patches import Rectangle
from numpy.typing import NDArray
from PIL import Image

from cings.data.predictions import Prediction
from cings.layout.roles import CONTEXT, SEGMENTS, SINK
from cings.reports.drawing import drawing

_COLOURS = ("#009e73", "#d55e00", "#8a9099", "#d7dade")  # in the order of SEGMENTS
_LINE_CHARACTERS, _MOST_LINES, _MOST_COLUMNS = 125, 24, 600
_Weights = NDArray[np.float64]


def attention_plots(rows: Sequence[Prediction]) -> dict[str, bytes]:
    """PNG files by name: `layers`, and `row ID` for each row that has a map."""
    probed = [row for row in rows if "mass_by_layer" in row.findings]
    maps = {f"row {row.id}": _answer_map(row) for row in probed if "map" in row.findings}
    return {"layers": _layers_and_heads(probed), **maps} if probed else {}


def _layers_and_heads(rows: Sequence[Prediction]) -> bytes:
    by_layer, by_head = (
        100 * np.mean([row.findings[key] for row in rows], axis=0)
        for key in ("mass_by_layer", "context_by_head")
    )
    with drawing(9, 3.2) as result:
        layers, heads = result.figure.subplots(1, 2)
        layers.stackplot(range(len(by_layer)), by_layer.T, labels=SEGMENTS, colors=_COLOURS)
        layers.set(title=f"Attention mass, %, over {len(rows):,} rows", xlabel="layer")
        layers.margins(0)
        layers.legend(loc="upper left", bbox_to_anchor=(1, 1), reverse=True)
        image = heads.imshow(by_head.T, aspect="auto", cmap="Greens", vmin=0, origin="lower")
        heads.set(title="Mass on the context, %", xlabel="layer", ylabel="head")
        result.figure.colorbar(image)
        for axis in (layers.xaxis, heads.xaxis, heads.yaxis):
            axis.get_major_locator().set_params(integer=True)
    return result.png


def _answer_map(row: Prediction) -> bytes:
    drawn = row.findings["map"]
    segments = np.array(drawn["segments"])
    # The sinks would outshine all else.
    weights = np.where(segments == SINK, 0, drawn["weights"])
    lines = [] if "picture" in drawn else _wrapped(drawn["tokens"], segments, weights.mean(axis=0))
    heights = [0.7 + 0.16 * len(weights), 3.0 if "picture" in drawn else 0.4 + 0.18 * len(lines)]
    with drawing(9, 0.4 + sum(heights)) as result:
        matrix, below = result.figure.subplots(2, height_ratios=heights)
        result.figure.suptitle(
            textwrap.shorten(row.question, 120), x=0.01, ha="left", weight="bold"
        )
        _draw_matrix(matrix, drawn["tokens"][-len(weights) :], segments, weights)
        below.axis("off")
        if "picture" in drawn:
            _draw_image(below, drawn, weights.mean(axis=0))
        elif lines:
            _draw_passage(below, lines)
    return result.png


def _draw_matrix(axes: Axes, answer: list[str], segments: NDArray[Any], weights: _Weights) -> None:
    # Where tokens outnumber pixels, a column shows its strongest, so that no peak is lost.
    step = math.ceil(len(segments) / _MOST_COLUMNS)
    columns = np.maximum.reduceat(weights, range(0, len(segments), step), axis=1)
    extent = (0, step * columns.shape[1], len(answer) - 0.5, -0.5)
    axes.imshow(
        columns, "Blues", PowerNorm(0.5, 0), aspect="auto", interpolation="nearest", extent=extent
    )
    axes.set_yticks(range(len(answer)), [_visible(token).strip() for token in answer], size=8)
    start = 0
    for segment, run in groupby(segments):
        size = len(list(run))
        axes.plot(
            [start, start + size],
            [-0.85] * 2,
            color=_COLOURS[segment],
            lw=5,
            solid_capstyle="butt",
            label=SEGMENTS[segment],
        )
        start += size
    named = dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
    axes.legend(
        named.values(), named.keys(), ncols=4, loc="lower right", bbox_to_anchor=(1, 1), borderpad=0
    )
    axes.set(ylim=(len(answer) - 0.5, -1.1), xlim=(0, len(segments)), xlabel="position")


def _wrapped(
    tokens: Sequence[str], segments: NDArray[Any], weights: _Weights
) -> list[list[tuple[str, float]]]:
    """Lines of the context's tokens with their shades, around the strongest if there are many."""
    strongest = max(weights[segments == CONTEXT], default=0) or 1
    lines: list[list[tuple[str, float]]] = []
    room = 0
    for position in np.flatnonzero(segments == CONTEXT).tolist():
        text = _visible(tokens[position])
        if len(text) > room:
            lines.append([])
            room = _LINE_CHARACTERS
        lines[-1].append((text, math.sqrt(weights[position] / strongest)))
        room -= len(text)
    peak = max(range(len(lines)), key=lambda n: max(shade for _, shade in lines[n]), default=0)
    first = max(0, min(peak - _MOST_LINES // 2, len(lines) - _MOST_LINES))
    return lines[first : first + _MOST_LINES]


def _draw_passage(axes: Axes, lines: Sequence[Sequence[tuple[str, float]]]) -> None:
    axes.set(
        xlim=(0, _LINE_CHARACTERS), ylim=(len(lines), 0), title="The context, shaded by attention"
    )
    for line, column, text, shade in _placed(lines):
        colour = colormaps["Oranges"](0.7 * shade)
        axes.add_patch(Rectangle((column, line), len(text), 0.92, color=colour, lw=0))
        style: dict[str, Any] = {"family": "monospace", "size": 7.2, "va": "center", "ha": "right"}
        axes.text(column + len(text), line + 0.5, text, in_layout=False, **style)


def _placed(lines: Sequence[Sequence[tuple[str, float]]]) -> Iterator[tuple[int, int, str, float]]:
    for number, line in enumerate(lines):
        column = 0
        for text, shade in line:
            yield number, column, text, shade
            column += len(text)


def _draw_image(axes: Axes, drawn: Mapping[str, Any], weights: _Weights) -> None:
    image = Image.open(io.BytesIO(base64.b64decode(drawn["picture"])), formats=["JPEG"])
    patches = weights[drawn["patches"]].reshape(math.isqrt(len(drawn["patches"])), -1)
    for left in (0, 1.05):
        axes.imshow(image, extent=(left, left + 1, 0, 1))
    axes.imshow(patches, "inferno", alpha=0.6, vmin=0, extent=(1.05, 2.05, 0, 1))
    axes.set(xlim=(0, 2.05), title="The image, and the attention on its patches")


def _visible(token: str) -> str:
    return "".join(
        letter if letter.isprintable() else "↵" if letter == "\n" else " " for letter in token
    )
