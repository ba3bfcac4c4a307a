"""The attention probe's figures: shares within each row, then their mean over rows."""

from cings.data.predictions import Prediction
from cings.layout.roles import SEGMENTS, SINK
from cings.scoring.matching import contains
from cings.scoring.rules import Counts, Figures, Rows, Rules, Totals
from cings.scoring.scores import Measure, Scores

_KEYS = {"most": "{}", "most_with_sinks": "{}_with_sinks", "peak": "{}_peak", "mass": "{}_mass"}
_CHANGES = ("removed", "swapped")


class Attention(Rules):
    measures = (
        *(Measure(name, name, higher_is_better=None) for name in SEGMENTS[:SINK]),
        Measure("context_mass", "context's mass", higher_is_better=None),
        Measure("fall_if_removed", "nats lost, removed", higher_is_better=None),
        Measure("fall_if_swapped", "nats lost, swapped", higher_is_better=None),
        Measure("accuracy", "accuracy"),
    )

    def score(self, rows: Rows) -> Scores:
        return super().score(rows) | rows[0].gold

    def is_right(self, row: Prediction) -> bool:
        return bool(contains(row.prediction, row.answers))

    def count(self, row: Prediction) -> Counts:
        counts: dict[str, float] = {
            "rows": 1,
            "right": self.is_right(row),
            "probed": bool(row.findings),
        }
        for kind, key in _KEYS.items():
            counts |= {
                key.format(name): share for name, share in row.findings.get(kind, {}).items()
            }
        if "sinks" in row.findings:
            counts |= {"sinks:rows": 1, "sinks:count": len(row.findings["sinks"])}
        nats = row.findings.get("log_probability", {})
        for change in nats.keys() & _CHANGES:
            counts |= {f"{change}:rows": 1, f"{change}:fall": nats["given"] - nats[change]}
        return counts

    def figures(self, totals: Totals) -> Figures:
        keys = [key.format(name) for key in _KEYS.values() for name in SEGMENTS[:SINK]]
        return {
            **{key: totals.percent(key, "probed") for key in (*keys, "sink_mass")},
            **{f"fall_if_{one}": totals[f"{one}:fall"] / totals[f"{one}:rows"] for one in _CHANGES},
            "sinks": totals["sinks:count"] / totals["sinks:rows"],
            "accuracy": totals.percent("right", "rows"),
            "probed_rows": totals["probed"],
        }
