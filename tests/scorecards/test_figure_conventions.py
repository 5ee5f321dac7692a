"""Tests of what all plot functions share: `ax=`, rcParams, typeset units and file formats."""

import matplotlib as mpl
import pandas as pd
import pytest
from builders import make_archive
from matplotlib.figure import Figure
from PIL import Image

import scorecards
import verify
from scorecards.figures import get_root_figure, render_png, subplots
from scorecards.labels import typeset_units

INTERVALS = pd.DataFrame({"name": ["a", r"$\invalid$"], "value": [1, 2], "lower": [0, 1], "upper": [2, 4]})


@pytest.mark.parametrize(
    ("units", "expected"),
    {
        "m**2 s**-2": "m² s⁻²",
        "kg m-2 s-1": "kg m⁻² s⁻¹",
        "(m s^-1)^2": "(m s⁻¹)²",
        "m.s-1": "m.s⁻¹",
        "s^(-1)": "s⁻¹",
        "K2": "K²",
        "degC": "°C",
        "degrees_Celsius": "°C",
        "1e-3 kg": "1e-3 kg",
        "0.1 mm/h": "0.1 mm/h",
        "ppm CO2": "ppm CO2",
        "m**0.5": "m**0.5",
        "1": "",
        None: "",
    }.items(),
)
def test_units_are_typeset(units, expected):
    assert typeset_units(units) == expected


def test_a_single_panel_is_drawn_on_the_given_axes():
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert scorecards.plot_intervals(INTERVALS, r"$\invalid$", ax=right) is figure
    assert figure.axes == [left, right]
    assert (len(left.lines), right.lines[-1].get_xdata().tolist()) == (0, [1, 2])
    assert not figure.get_suptitle()
    render_png(figure)  # raises if a name is parsed as mathtext


def test_several_panels_divide_the_area_of_the_given_axes():
    figure = Figure(layout="constrained")
    left, right = figure.subplots(1, 2)
    with subplots(2, 2, ax=right) as (container, grid):
        grid[0, 0].loglog([1, 100], [1, 1e-8])
    render_png(get_root_figure(container))
    assert left.bbox.x1 < container.bbox.x0 < min(axes.bbox.x0 for axes in grid.flat)
    assert not any("$" in label.get_text() for label in grid[0, 0].get_yticklabels())


def test_changed_rc_params_override_the_style():
    with mpl.rc_context({"font.size": 14, "font.family": "serif"}):
        figure = scorecards.plot_intervals(INTERVALS)
    render_png(figure)
    label = figure.axes[0].get_xticklabels()[-1]
    assert (label.get_fontsize(), label.get_fontfamily()) == (14, ["serif"])


@pytest.mark.slow
def test_formats_and_resolution_apply_to_the_card_and_every_figure(tmp_path):
    truth, forecasts = make_archive(inits=3)
    figures = {"draw": "scores", "levels": 500, "formats": ["PDF", "svg"], "dpi": 65}
    verify.compare(truth=truth, forecasts=forecasts, metrics=["rmse"], figures=figures, out=tmp_path)
    (picture,) = tmp_path.glob("figures/*.png")
    paths = [picture, tmp_path / "scorecard.png"]
    for path in paths:
        assert b"/FontFile2" in path.with_suffix(".pdf").read_bytes()  # an embedded TrueType font
        assert "<svg" in path.with_suffix(".svg").read_text("utf-8")
    widths = [Image.open(path).width for path in paths]
    verify.report(tmp_path, figures={"formats": [], "dpi": 130})
    assert [Image.open(path).width / 2 for path in paths] == pytest.approx(widths, abs=1)
    assert not [*tmp_path.rglob("*.pdf"), *tmp_path.rglob("*.svg")]
