from matplotlib.figure import Figure

from cings.reports.study_report import _draw
from cings.studies.estimates import Estimate, Table


def test_a_level_that_has_not_run_is_not_in_the_legend():
    rows = {("gold", "standard"): {}, ("gold", "CInGS"): {"nq": Estimate(2, 1, 3)}}
    axes = Figure().subplots()
    _draw(axes, Table("Ours", ["context", "model"], ["nq"], rows), "nq", 0, as_lines=False)
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["CInGS"]
