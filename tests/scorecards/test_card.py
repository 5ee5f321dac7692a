import shutil
import subprocess

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from builders import make_archive
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

import scorecards
import verify
from scorecards.api import build_card
from scorecards.card.layouts import LAYOUTS
from scorecards.card.pagination import paginate_card
from scorecards.card.renderer import render_figure, render_image
from scorecards.figures import rasterize_figure


@pytest.fixture(scope="module")
def table():
    truth, forecasts = make_archive(inits=30)
    return verify.compare(truth=truth, forecasts=forecasts, baseline="old", metrics=["rmse", "spread"]).scores


def list_texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def render_pixels(table):
    canvas = FigureCanvasAgg(scorecards.draw(table))
    canvas.draw()
    return np.asarray(canvas.buffer_rgba()).astype(int)


def test_the_card_names_systems_period_sample_and_test(table):
    text = " ".join(list_texts(scorecards.draw(table)))
    for expected in (
        "new (3 members) against old (3 members)",
        "30 initial times",
        "2020-01-30",
        "false discoveries",
        "850 hPa",
    ):
        assert expected in text


@pytest.mark.slow
def test_better_is_blue_and_worse_is_red(table):
    def measure_blueness(shade):
        image = render_pixels(table.assign(shade=table.shade * 0 + shade))
        return (image[..., 2] - image[..., 0]).sum()

    assert measure_blueness(30) > measure_blueness(0) > measure_blueness(-30)


@pytest.mark.slow
def test_unclear_untested_and_no_data_look_different(table):
    plain = table.assign(shade=0.0, confidence=np.nan)
    variants = [
        plain.assign(verdict="unclear"),
        plain.assign(verdict="untested"),
        plain.assign(shade=np.nan, difference=np.nan, verdict=None),
    ]
    assert len({render_pixels(variant).tobytes() for variant in variants}) == 3


def test_names_are_not_read_as_mathematics(table):
    assert render_pixels(table.replace({"new": r"$\oops$"})).size


def test_a_long_table_runs_over_pages_and_loses_no_row(table):
    long = pd.concat(table.assign(variable=f"v{n}") for n in range(25))
    pages = list(scorecards.pages(long))
    assert len(pages) > 1
    assert sum(list_texts(page).count("RMSE") for page in pages) == 50


def test_without_a_baseline_the_values_are_shown(table):
    assert "1.25" in list_texts(scorecards.draw(table.assign(baseline=None, value=1.25)))


def repeat_table(table, **columns):
    """Return one copy of `table` for each value of the one column in `columns`."""
    ((name, values),) = columns.items()
    return pd.concat([table.assign(**{name: value}) for value in values], ignore_index=True)


def add_systems(table, gains):
    """Return the RMSE rows of systems with the given `gains` over the baseline, and of the baseline."""
    rmse = table[table.metric == "rmse"]
    new = rmse[rmse.system == "new"]
    other_systems = [new.assign(system=name, gain=gain, value=2 - gain) for name, gain in gains.items()]
    return pd.concat([*other_systems, rmse[rmse.system == "old"].assign(value=2.0)], ignore_index=True)


def add_seasons(table):
    seasons = repeat_table(table, stratum=["DJF", "JJA"]).assign(stratified_by="season")
    return pd.concat([table, seasons, table.assign(stratum="2020", stratified_by="year")], ignore_index=True)


def test_the_shape_of_the_table_chooses_the_layout(table):
    assert build_card(table).layout == "operational"
    assert (
        build_card(repeat_table(table[table.level == 500], level=range(100, 1001, 100))).layout == "heatmap"
    )
    assert build_card(add_systems(table, dict.fromkeys("abcd", 0.1))).layout == "league"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.slow
def test_every_cell_is_drawn_once_and_inside_its_page(table, layout):
    rmse = table[(table.metric == "rmse") & (table.lead_hours == 24) & (table.level == 500)]
    large = repeat_table(
        repeat_table(
            repeat_table(rmse, lead_hours=range(6, 1000, 6)), level=range(1, 9 if layout == "league" else 66)
        ),
        region="ab",
    )
    large = large.sort_values("system", kind="stable", ignore_index=True).assign(coverage=0.5)
    pages = paginate_card(build_card(large, layout=layout))
    panels = [geometry.panel for page in pages for panel_row in page.panel_rows for geometry in panel_row]
    drawn = np.concatenate([panel.grid[~panel.is_coverage].ravel() for panel in panels])
    expected = large.index if layout == "league" else large.index[large.system == "new"]
    assert sorted(drawn) == list(expected)
    page_items = pages[0].build_display_list()
    assert page_items.width < 15 and page_items.height < 18
    assert all(
        boxes.x.max() < page_items.width and boxes.y.max() < page_items.height for boxes in page_items.boxes
    )


def test_a_heatmap_states_the_share_of_targets_won(table):
    rmse = table[(table.metric == "rmse") & (table.system == "new")]
    mixed = rmse.assign(gain=[1, 1, 1, 1, -1, 0], verdict=[*["better"] * 3, "unclear", "worse", "unclear"])
    text = " ".join(list_texts(scorecards.draw(mixed, layout="heatmap")))
    assert "66.7% of 6 targets won; 3 significantly better, 1 significantly worse" in text


def test_a_league_ranks_the_systems_and_sets_the_best_and_its_ties_in_bold(table):
    league = add_systems(table, {"poor": -0.5, "best": 0.75, "fair": 0.25})
    league["tied_with_best"] = league.system.isin(["best", "fair"]).astype(float)
    texts = scorecards.draw(league, layout="league").findobj(Text)
    assert [t.get_text() for t in texts if t.get_text() in set(league.system)] == [
        "best",
        "fair",
        "old",
        "poor",
    ]
    weights = {t.get_text(): t.get_weight() for t in texts}
    assert [weights[value] for value in ("1.25", "1.75", "2.00", "2.50")] == ["bold"] * 2 + ["normal"] * 2
    released_table = scorecards.markdown(league.drop(columns="tied_with_best"), layout="league")
    assert "**1.25**" in released_table and "**1.75**" not in released_table


def test_a_stratification_can_form_the_column_blocks(table):
    (panel,) = build_card(add_seasons(table), across="season").panels
    assert panel.blocks == [("all cases",), ("DJF",), ("JJA",)]
    captions = [panel.caption for panel in build_card(add_seasons(table), across="region").panels]
    assert captions == ["all cases", "DJF", "JJA", "2020"]


def test_the_described_sample_is_that_of_all_cases(table):
    seasons = add_seasons(table)
    seasons.loc[seasons.stratum == "JJA", "n_times"] = 4
    assert build_card(seasons).sample_description.startswith("30 initial times")


def test_the_legend_has_the_confidence_levels_of_the_table(table):
    text = list_texts(scorecards.draw(table.assign(confidence_levels="80 90", confidence=90.0)))
    assert {"80%", "90%"} <= set(text)
    assert "95%" not in text


def test_gaps_get_a_row_with_the_least_coverage(table):
    with_gaps = table.assign(coverage=np.where((table.lead_hours == 72) & (table.level == 850), 0.43, 1))
    assert {"coverage, %", "43"} <= set(list_texts(scorecards.draw(with_gaps)))
    assert "coverage, %" not in list_texts(scorecards.draw(table))


@pytest.mark.parametrize(
    ("threshold", "options", "label"),
    [
        (273.15, None, "RMSE ≥ 273.15 K"),
        (273.15, "below", "RMSE < 273.15 K"),
        (281.3, "p90 wet beta=2", "RMSE ≥ p90 wet (beta=2)"),
        (np.nan, "p10 own below", "RMSE < p10 own"),
        (np.nan, "p90 climate", "RMSE ≥ p90 climate"),
    ],
)
def test_an_event_is_labelled_by_its_side_of_the_threshold(table, threshold, options, label):
    assert label in list_texts(scorecards.draw(table.assign(threshold=threshold, options=options)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.slow
def test_long_names_fit_the_page_and_stay_distinct(table, layout):
    names = [f"{'very long ' * 30}{middle}{' name' * 50}" for middle in "ab"]
    long = repeat_table(table, variable=names).assign(region="R" * 300).replace({"new": "N" * 400})
    figure = scorecards.draw(long, layout=layout, title="A title that goes on " * 20)
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [text.get_window_extent(renderer).padded(-1) for text in figure.axes[0].texts]
    assert figure.get_figwidth() < 15
    assert all(box.x0 > 0 and box.x1 < figure.bbox.width for box in boxes)
    assert max(box.count_overlaps(boxes) for box in boxes) == 1
    assert len({word for word in list_texts(figure) if word.startswith("very")}) >= 2


def test_glyph_outlines_cover_the_same_pixels_as_text_artists(table):
    page = paginate_card(build_card(table))[0].build_display_list()
    page.boxes.clear()
    page.markers.clear()
    with mpl.rc_context({"text.hinting": "no_hinting"}):  # outlines are not hinted
        images = render_image(page), rasterize_figure(render_figure(page))
    outlines, artists = (np.asarray(image.resize((60, 40), Image.BOX), float) for image in images)
    assert np.corrcoef(outlines.ravel(), artists.ravel())[0, 1] > 0.98


@pytest.mark.slow
def test_a_card_is_scaled_to_the_given_axes_also_after_a_resize(table):
    natural = scorecards.draw(table)
    width, height = natural.get_size_inches()
    figure = Figure((width, height), dpi=2 * natural.dpi)
    axes, other_axes = figure.add_axes((0, 0.5, 0.5, 0.5)), figure.add_axes((0.6, 0, 0.4, 0.4))
    assert scorecards.draw(table, ax=axes) is figure
    assert axes.texts[0].get_fontsize() == pytest.approx(12.5 / 2)
    assert not other_axes.has_data()
    expected = rasterize_figure(natural)
    actual = rasterize_figure(figure).crop((0, 0, *expected.size))
    thumbnails = [np.ravel(image.resize((60, 40), Image.BOX)) for image in (expected, actual)]
    assert np.corrcoef(*thumbnails)[0, 1] > 0.98
    figure.set_size_inches(2 * width, 2 * height)
    figure.set_dpi(natural.dpi)
    resized = rasterize_figure(figure).crop((0, 0, *expected.size)).resize((60, 40), Image.BOX)
    assert axes.texts[0].get_fontsize() == pytest.approx(12.5)
    assert np.corrcoef(thumbnails[0], np.ravel(resized))[0, 1] > 0.98


def test_markdown_has_the_improvements_and_keeps_names_as_text(table):
    named = table.assign(variable="a|b <i>*c*", shade=table.shade * 0 + 2.54, confidence=99.0)
    lines = scorecards.markdown(named).splitlines()
    assert r"| a\|b \<i\>\*c\* | 500 hPa | RMSE | +2.5 ▲ | +2.5 ▲ | +2.5 ▲ |" in lines


def test_latex_keeps_names_as_text(table):
    text = scorecards.latex(table.assign(variable=r"[a]_&\input{x}%$"))
    assert r"{[}a{]}\_\&\textbackslash{}input\{x\}\%\$ & 500 hPa & RMSE & \cellcolor" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.slow
def test_latex_compiles(table, tmp_path, layout):
    named = table.assign(variable=r"*[θ]_&\oops{%$#^~ µg °C m² é 雨 ≥")
    (tmp_path / "card.tex").write_text(scorecards.latex(named, layout=layout), "utf-8")
    preamble = r"\documentclass{article}\usepackage[table]{xcolor}\usepackage{amssymb,booktabs,graphicx}"
    (tmp_path / "paper.tex").write_text(preamble + r"\begin{document}\input{card}\end{document}")
    process = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True)
    assert process.returncode == 0, process.stdout[-800:]


def test_remarks_follow_the_title(table):
    assert list_texts(scorecards.draw(table, remarks=["Partial result."]))[2] == "Partial result."


def test_two_rows_for_one_cell_are_refused(table):
    with pytest.raises(ValueError, match="several rows for one cell"):
        scorecards.draw(pd.concat([table, table]))


def test_each_truth_has_its_own_rows(table):
    text = list_texts(scorecards.draw(repeat_table(table, truth=["analysis", "stations"])))
    assert {"t against analysis", "t against stations"} <= set(text)
