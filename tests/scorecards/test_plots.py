"""Tests of the public plot functions, on small synthetic tables, and their reference images.

To write the reference images again, set WXVERIFY_UPDATE_IMAGES=1 and inspect the new files.
"""

import inspect
import os
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import make_archive
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.style import context as style_context
from matplotlib.text import Text
from PIL import Image
from scipy.ndimage import gaussian_filter

import scorecards
import verify
from scorecards import style
from scorecards.figures import rasterize_figure
from scorecards.plots.curve_panels import PlotStyle
from verify.reporting.card_files import build_result_card

REFERENCE_DIRECTORY = Path(__file__).with_name("reference_images")
COLUMN_WIDTH = 3.4  # inches
# The largest permitted difference of a blurred pixel, out of 255.
IMAGE_TOLERANCE = 40


@pytest.fixture(scope="module")
def result():
    truth, forecasts = make_archive(inits=30)
    for dataset in (truth, *forecasts.values()):
        dataset["t"].attrs["units"] = "m**2 s**-2"
    return verify.compare(
        truth=truth,
        forecasts=forecasts,
        baseline="old",
        metrics=["rmse", "mae"],
        regions=["global", "tropics"],
    )


@pytest.fixture
def rmse(result):
    return result.scores.query("metric == 'rmse' and level == 500 and region == 'global'")


@pytest.fixture
def fixed_scores(result):
    """Scores with set values and verdicts, so that the reference images do not depend on the statistics."""
    scores = result.scores.copy()
    value = 1 + scores["lead_hours"] / 48 + 0.5 * (scores["system"] == "old")
    shade = np.resize([30, 12, 3, 0, -7, -60, 1.5], len(scores))
    verdict = np.resize(["better", "better", "unclear", "untested", "worse", "worse", "unclear"], len(scores))
    confidence = np.resize([99.9, 95, np.nan, np.nan, 99, 99.9, np.nan], len(scores))
    intervals = {"value": value, "lower": value - 0.08, "upper": value + 0.08}
    return scores.assign(shade=shade, verdict=verdict, confidence=confidence, test="t-test", **intervals)


def make_curves(half_width=0.03):
    x = np.linspace(0.1, 0.9, 5)
    curves = pd.concat(
        pd.DataFrame({"system": system, "x": x, "y": x**power})
        for system, power in (("new", 1.1), ("old", 2))
    )
    bounds = {"y_lower": curves["y"] - half_width, "y_upper": curves["y"] + half_width}
    return curves.assign(share=0.2, baseline="old", x_units="km", **bounds)


def make_map_scores():
    lat, lon = np.arange(36.0, 62, 2), np.arange(-12.0, 26, 2)
    bias = xr.DataArray(np.add.outer(lat - 48, lon) / 10, {"lat": lat, "lon": lon}, attrs={"units": "m s-1"})
    return xr.Dataset({"bias": bias.expand_dims(system=["new"])})


def list_texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def rasterize_without_text(figure):
    """Rasterize `figure` with transparent text, because glyphs differ between versions of FreeType."""
    for text in figure.findobj(Text):
        text.set_alpha(0)
    figure.set_dpi(80)
    return rasterize_figure(figure)


def measure_image_difference(actual, expected):
    """Return the largest difference after a blur that forgives antialiasing."""
    assert actual.size == expected.size
    difference = np.asarray(actual, float) - np.asarray(expected.convert("RGB"), float)
    return np.abs(gaussian_filter(difference, (1.5, 1.5, 0))).max()


def render_reference_figure(name, scores, curves):
    if name == "card":
        return rasterize_without_text(scorecards.draw(scores, width=COLUMN_WIDTH))
    # Without a layout engine, the positions of the panels do not depend on the font's metrics.
    figure = Figure((COLUMN_WIDTH, COLUMN_WIDTH))
    plot, data = {
        "reliability": (scorecards.plot_reliability, curves),
        "lead": (
            scorecards.plot_scores_by_lead,
            scores.query("metric == 'rmse' and level == 500 and region == 'tropics'"),
        ),
        "map": (scorecards.plot_score_maps, make_map_scores()),
    }[name]
    plot(data, ax=(axes := figure.subplots()))
    if axes.get_legend():
        axes.get_legend().remove()  # its size and position depend on the font's metrics
    return rasterize_without_text(figure)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["card", "reliability", "lead", "map"])
def test_a_figure_matches_its_reference_image(name, fixed_scores):
    path = REFERENCE_DIRECTORY / f"{name}.png"
    with style_context("default"):
        actual = render_reference_figure(name, fixed_scores, make_curves())
    if os.environ.get("WXVERIFY_UPDATE_IMAGES"):
        actual.quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
    assert measure_image_difference(actual, Image.open(path)) < IMAGE_TOLERANCE


@pytest.mark.slow
@pytest.mark.parametrize("name", ["card", "reliability"])
def test_the_image_comparison_detects_one_changed_value(name, fixed_scores):
    scores, curves = fixed_scores, make_curves().reset_index(drop=True)
    scores.loc[0, "verdict"] = "worse"
    curves.loc[2, "y"] += 0.05
    actual = render_reference_figure(name, scores, curves)
    assert measure_image_difference(actual, Image.open(REFERENCE_DIRECTORY / f"{name}.png")) > IMAGE_TOLERANCE


def test_every_public_plot_function_takes_axes():
    names = [name for name in scorecards.__all__ if name.startswith("plot_")]
    assert len(names) >= 21
    assert all("ax" in inspect.signature(getattr(scorecards, name)).parameters for name in names)


@pytest.mark.parametrize(
    "name", ["reliability", "roc", "precision_recall", "economic_value", "performance", "fss", "pooled_crps"]
)
def test_a_diagram_is_drawn_on_the_given_axes(name):
    axes, curves = Figure().subplots(), make_curves()
    assert getattr(scorecards, f"plot_{name}")(curves, ax=axes).axes == [axes]
    expected = set(curves.query("system == 'new'")["y"])
    assert any(expected <= set(line.get_ydata()) for line in axes.lines)


def test_a_changed_colour_cycle_colours_the_systems():
    with mpl.rc_context({"axes.prop_cycle": mpl.cycler(color=["#123456"])}):
        (axes,) = scorecards.plot_fss(make_curves()).axes
    assert [to_hex(line.get_color()) for line in axes.lines] == ["#123456", style.BASELINE_COLOUR]


@pytest.mark.slow
def test_saved_tables_and_maps_can_be_plotted_again(tmp_path):
    truth, forecasts = make_archive(inits=3, leads=1)
    figures = {"draw": "rank_histogram", "levels": 500}
    verify.compare(truth=truth, forecasts=forecasts, metrics=["crps"], figures=figures, out=tmp_path)
    (path,) = tmp_path.glob("tables/rank_histogram*.csv")
    table = pd.read_csv(path).query("system == 'new'")
    (axes,) = scorecards.plot_rank_histogram(table).axes
    assert [bar.get_height() for bar in axes.patches] == table["y"].tolist()
    assert axes.get_title("left").startswith("+1 d")


def test_a_title_names_the_systems_that_are_not_drawn():
    plot_style = PlotStyle("rain", "", {"new": "red", "old": "grey"}, "old", ["new", "third", "old"])
    assert scorecards.plot_roc(make_curves(), plot_style).get_suptitle() == "ROC: rain (not drawn: third)"


@pytest.mark.parametrize(("half_width", "artist_type"), [(0.01, PolyCollection), (0.3, LineCollection)])
def test_wide_intervals_are_bars_instead_of_bands(half_width, artist_type):
    (axes,) = scorecards.plot_pooled_crps(make_curves(half_width)).axes
    assert [isinstance(artist, artist_type) for artist in axes.collections] == [True, True]


def test_coverage_has_a_panel_only_if_it_varies(rmse):
    figure = scorecards.plot_scores_by_lead(rmse.assign(coverage=0.9))
    assert [axes.get_ylabel() for axes in figure.axes] == ["m² s⁻²"]
    assert "coverage 90%" in figure.get_suptitle().replace("\n", " ")
    figure = scorecards.plot_scores_by_lead(rmse.assign(coverage=1 - rmse["lead_hours"] / 100))
    assert [axes.get_title("left") for axes in figure.axes] == ["RMSE", "Coverage"]


def test_scores_of_several_regions_are_refused(result):
    with pytest.raises(ValueError, match="more than one region: global, tropics"):
        scorecards.plot_scores_by_lead(result.scores.query("level == 500"))


def test_fields_are_mapped_with_coastlines_in_any_dimension_order():
    field = make_map_scores()["bias"]
    images = []
    for fields in (field, field.transpose("lon", "system", "lat").rename(lat="latitude", lon="longitude")):
        figure = scorecards.plot_fields(fields)
        images.append(figure.axes[0].images[0].get_array())
        assert np.isfinite(figure.axes[0].lines[0].get_xdata()).sum() > 500
        assert "m s⁻¹" in list_texts(figure)
    np.testing.assert_array_equal(*images)


@pytest.mark.parametrize("layout", ["operational", "heatmap", "league"])
def test_a_card_of_one_column_keeps_its_font_sizes(result, layout):
    figure = scorecards.draw(result.scores, layout=layout, width=COLUMN_WIDTH)
    assert figure.get_figwidth() == pytest.approx(COLUMN_WIDTH)
    rasterize_figure(figure)
    for text in figure.axes[0].texts:
        assert text.get_fontsize() >= 6
        assert 0 <= text.get_window_extent().x0 < text.get_window_extent().x1 <= figure.bbox.width


def test_only_warnings_are_orange():
    truth, forecasts = make_archive(inits=2)
    result = verify.compare(truth=truth, forecasts=forecasts, metrics=["rmse"], centre=4)
    card = build_result_card(result)
    assert (card.remarks, card.notes) == ([], ["Only the centre of the grid is scored."])
    figure = scorecards.draw(result.scores, notes=["A note."], remarks=["A warning."])
    colours = {text.get_text(): text.get_color() for text in figure.axes[0].texts}
    assert (colours["A note."], colours["A warning."]) == (style.MUTED_COLOUR, style.WARNING_COLOUR)


def test_a_window_is_labelled_by_its_size(rmse):
    assert "RMSE, 4×4 window" in list_texts(scorecards.draw(rmse.assign(window=4)))


def test_a_failed_score_is_read_from_its_flag_and_not_from_its_note(rmse):
    assert "fails" in scorecards.markdown(rmse.assign(failed=1), layout="league")
    assert "fails" not in scorecards.markdown(rmse.assign(note="off the scale: blank"), layout="league")
