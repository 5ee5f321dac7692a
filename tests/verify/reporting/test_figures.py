import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import make_archive, make_ensemble, make_forecast, make_truth, run_cli, save_archive
from PIL import Image
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, precision_recall_curve, roc_curve

import verify
from verify.cli.demos import nowcast
from verify.core.errors import InputError
from verify.recipe.figures import FIGURE_NAMES
from verify.recipe.loading import make_recipe
from verify.reporting import diagrams
from verify.scoring.case_selection import select_cases
from verify.scoring.diagram_curves import DiagramCurves
from verify.scoring.figure_selection import select_figures
from verify.store.case_files import load_saved_cases
from verify.store.reader import Store

ROOT = Path(__file__).parents[3]
RNG = np.random.default_rng(0)
RAIN = RNG.gamma(0.6, 3, (20, 8, 8)) * RNG.uniform(0.5, 2, (20, 1, 1))
MEMBERS = RAIN * RNG.lognormal(0, 0.8, (4, 20, 8, 8))


def list_figure_kinds(out):
    return {path.name.split("-")[0] for path in (out / "figures").glob("*")}


@pytest.fixture
def run_without_outputs(tmp_path, monkeypatch):
    """A function that runs a comparison without drawing, and returns its first selection and its scores."""
    monkeypatch.setattr("verify.publishing.write_outputs", lambda *_: None)

    def run(truth=RAIN, forecasts=None, **options):
        forecasts = forecasts or {"model": make_ensemble(MEMBERS, "mm/h")}
        result = verify.compare(truth=make_truth(truth, "mm/h"), forecasts=forecasts, out=tmp_path, **options)
        return select_figures(Store(tmp_path), result.recipe)[0][0], result.scores

    return run


def compute_diagram_table(selection, figure):
    statistics = selection.list_stored_statistics(figure)
    curves = DiagramCurves(selection, statistics)
    compute_points = {
        "roc": curves.compute_roc,
        "precision_recall": curves.compute_precision_recall,
        "reliability": curves.compute_reliability,
        "confusion": curves.compute_confusion,
        "fss": curves.compute_fss,
        "performance": curves.compute_performance,
        "rank_histogram": curves.compute_rank_histogram,
    }[figure]
    with np.errstate(all="ignore"):
        return pd.concat(compute_points(statistics))


def test_diagrams_agree_with_scikit_learn(run_without_outputs):
    selection, _ = run_without_outputs(metrics=[{"csi": {"thresholds": [2]}}], figures="all")
    observed, p = RAIN.ravel() >= 2, (MEMBERS >= 2).mean(axis=0).ravel()
    pofd, pod, _ = roc_curve(observed, p, drop_intermediate=False)
    assert compute_diagram_table(selection, "roc")[["x", "y"]].to_numpy() == pytest.approx(
        np.c_[pofd, pod][1:-1]
    )
    precision, recall, _ = precision_recall_curve(observed, p)
    assert compute_diagram_table(selection, "precision_recall")[["x", "y"]].to_numpy() == pytest.approx(
        np.c_[recall, precision][-2:0:-1]
    )
    assert (
        pytest.approx(np.array(calibration_curve(observed, p, n_bins=10)))
        == compute_diagram_table(selection, "reliability")[["y", "x"]].to_numpy().T
    )
    matrix = confusion_matrix(np.tile(observed, 4), MEMBERS.ravel() >= 2, normalize="true")
    for row in compute_diagram_table(selection, "confusion").itertuples():
        assert row.y == pytest.approx(matrix[int(row.observed == "≥ 2"), int(row.forecast == "≥ 2")])


def test_a_point_has_the_interval_of_its_cell(run_without_outputs):
    metrics = [{"fss": {"thresholds": [2], "windows": [1, 3]}}, {"pod": {"thresholds": [2]}}]
    selection, scores = run_without_outputs(metrics=metrics, figures=["fss", "performance"])
    points = pd.concat(
        [compute_diagram_table(selection, "fss"), compute_diagram_table(selection, "performance")]
    )[["y", "y_lower", "y_upper"]]
    assert points.to_numpy() == pytest.approx(scores[["value", "lower", "upper"]].to_numpy(), rel=1e-3)


def test_intervals_widen_when_neighbouring_cases_are_alike(run_without_outputs):
    def compute_interval_width(order):
        forecasts = {"model": make_ensemble(MEMBERS[:, order], "mm/h")}
        selection, _ = run_without_outputs(RAIN[order], forecasts, metrics="rank_histogram")
        return (compute_diagram_table(selection, "rank_histogram").eval("y_upper - y_lower")).mean()

    # The same cases in runs of nine, or shuffled. Ignoring the order would give one width.
    in_runs = np.repeat(np.arange(20), 9)
    assert compute_interval_width(in_runs) > 2 * compute_interval_width(
        np.random.default_rng(1).permutation(in_runs)
    )


def test_cases_are_picked_by_amount_and_by_gain_among_the_wetter_half(run_without_outputs, tmp_path):
    truth = np.array([0.0, 1, 2, 9, 4, 5])[:, None, None] * np.ones((2, 2))
    errors = np.array([0.0, 50, 1, 2, 1, 7])[:, None, None]
    forecasts = {"new": make_forecast(truth + errors, "mm/h"), "old": make_forecast(truth + 3, "mm/h")}
    cases = ["heaviest", "best", "worst", "2020-01-02"]
    selection, _ = run_without_outputs(
        truth, forecasts, baseline="old", metrics="mae", figures={"cases": cases}
    )
    assert select_cases(selection) == {
        3: ["the heaviest"],
        4: ["the best for new by MAE against old"],
        5: ["the worst for new by MAE against old"],
        1: [],
    }
    assert load_saved_cases(selection.store, selection.variable, selection.level)[0].fields[
        0, :, 0
    ].values.tolist() == [9, 11, 12]


def test_a_gap_is_drawn_unlike_dry(run_without_outputs, tmp_path):
    from scorecards.plots.case_maps import CaseMapData
    from scorecards.plots.map_view import MapView

    members = np.zeros((2, 1, 2, 2))
    members[0, 0, 0, 0] = members[1, 0, 1, 1] = np.nan
    selection, _ = run_without_outputs(
        np.zeros((1, 2, 2)), {"model": make_ensemble(members, "mm/h")}, figures="cases"
    )
    case = load_saved_cases(selection.store, selection.variable, selection.level)[0]
    assert case.fields["scored"].values.tolist() == [[False, True, True, False]]
    map_data = CaseMapData(case.fields, MapView.from_grid(case.grid), "", "", "mm/h", True)
    colours = map_data.colour_scale["cmap"](map_data.colour_scale["norm"](map_data.get_image_values(0, 1)))
    # North is up, so the first row is at the bottom.
    assert colours[-1, -1].tolist() == [1, 1, 1, 1]
    assert colours[-1, 0, :3].max() < 0.8


@pytest.mark.slow
def test_a_run_without_figures_imports_no_plotting_module(tmp_path):
    recipe = save_archive(tmp_path, "metrics: [rmse, crps, psd]")
    code = f"import sys, verify; verify.run({str(recipe)!r}, {str(tmp_path / 'out')!r}, workers=1)"
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert 'scorecards.plots' not in sys.modules"], check=True, cwd=ROOT
    )


@pytest.mark.slow
def test_a_diagram_is_drawn_for_its_metric_and_others_later_from_the_sums(tmp_path):
    options = "metrics: [rank_histogram, psd]\nfigures: {levels: 850, leads: 2d}"
    out = tmp_path / "out"
    assert run_cli("run", save_archive(tmp_path, options), "--out", out) == 0
    assert list_figure_kinds(out) == {"rank_histogram"}
    for path in tmp_path.glob("*.nc"):
        path.unlink()
    assert run_cli("report", out, "--figures", "spectra,roc,cases") == 0
    assert [path.name for path in (out / "figures").iterdir()] == ["spectra-t-at-850-hpa.png"]
    page = (out / "report.html").read_text("utf-8")
    assert "Not drawn: roc." in page
    assert "No fields are saved" in page


@pytest.mark.slow
def test_old_fields_are_not_shown_with_new_sums(tmp_path):
    recipe, out = save_archive(tmp_path, "figures: {cases: heaviest, levels: 500}"), tmp_path / "out"
    verify.run(recipe, out)
    (tmp_path / "new.nc").rename(tmp_path / "moved.nc")
    verify.report(out)
    assert list_figure_kinds(out) == {"case"}
    make_archive(seed=1)[1]["new"].to_netcdf(tmp_path / "new.nc")
    verify.run_shard(recipe, out, "1/1")
    verify.report(out)
    assert list_figure_kinds(out) == set()


def test_many_systems_and_fields_give_few_figures(tmp_path, monkeypatch):
    monkeypatch.setattr("verify.publishing.write_outputs", lambda *_: None)
    truth, forecasts = make_archive(inits=2)

    def repeat_variable(dataset):
        return xr.Dataset(dict.fromkeys("abc", dataset["t"]))

    systems = {f"system {n}": repeat_variable(forecasts["new"]) for n in range(9)}
    options = {"baseline": "system 8", "regions": ["global", "tropics"], "figures": "scores"}
    result = verify.compare(truth=repeat_variable(truth), forecasts=systems, out=tmp_path, **options)
    selections, sentences = select_figures(Store(tmp_path), result.recipe)
    assert [selection.name for selection in selections] == [
        f"{v} at {p} hPa, global" for v in "ab" for p in (500, 850)
    ]
    assert selections[0].systems == [f"system {n}" for n in (0, 1, 2, 3, 4, 8)]
    assert "variables, regions and systems" in sentences[0]


def test_a_picture_is_tagged_with_the_cells_that_it_explains(run_without_outputs, tmp_path):
    selection, _ = run_without_outputs(metrics=[{"auc": {"thresholds": [2]}}])
    ((name, picture),) = diagrams._iter_diagram_pictures(selection, selection.recipe.list_figures("t"))
    assert name == "roc"
    assert "auc" in picture.cells["metric"]
    assert "csi" not in picture.cells["metric"]


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ("rock", 'unknown figure "rock".*roc'),
        ({"variables": "tt"}, 'variables: "tt" is not in this run'),
        ({"leads": "5d"}, "Valid values: 24h"),
        ({"cases": "2021-01-01"}, "not an initial time. Choose one from 2020-01-01"),
        ({"cases": "wettest"}, "not a case"),
        ({"thresholds": 3}, "no metric has the threshold 3"),
    ],
)
def test_bad_choices_stop_the_run_before_any_sum(figures, message, tmp_path):
    with pytest.raises(InputError, match=message):
        verify.compare(
            truth=make_truth(RAIN), forecasts={"a": make_forecast(RAIN)}, figures=figures, out=tmp_path
        )
    assert not (tmp_path / "sums").exists()


@pytest.mark.parametrize("figures", ["none", False, []])
def test_figures_can_be_turned_off(figures):
    options = {"truth": "a.nc", "forecasts": {"b": "b.nc"}, "metrics": "rank_histogram", "figures": figures}
    assert make_recipe(options, Path()).list_figures("t") == []


@pytest.mark.slow
def test_the_demo_distinguishes_sharp_from_blurred_and_noisy(tmp_path, monkeypatch):
    monkeypatch.setattr("verify.publishing.write_outputs", lambda *_: None)
    assert run_cli("demo", "--nowcast", "--out", tmp_path) == 0
    scores = verify.report(tmp_path).scores.query("lead == '90min'").fillna({"options": "", "window": 0})
    value = scores.groupby(["metric", "options", "window", "system"])["value"].mean().unstack()
    assert value.loc["rmse", "", 0].idxmin() == "blurred"
    assert value.loc["crps", "", 0]["noisy"] == pytest.approx(value.loc["crps", "", 0]["sharp"], rel=0.05)
    for row in (("psd", "", 0), ("pooled_crps", "pooling=max", 16)):
        assert 1.5 * value.loc[row]["sharp"] < value.loc[row].drop("sharp").min()


@pytest.mark.slow
def test_the_ready_recipe_gives_every_figure(tmp_path, monkeypatch):
    monkeypatch.setattr(nowcast, "CASE_COUNT", 3)
    monkeypatch.setattr(nowcast, "STEP_COUNT", 2)
    nowcast.write_demo(tmp_path)
    for directory, name in {"radar": "radar", "model": "sharp", "reference": "blurred"}.items():
        (tmp_path / directory).mkdir()
        rain = xr.load_dataset(tmp_path / f"data/{name}.nc").rename(synthetic_rain="precip_rate")
        rain.to_netcdf(tmp_path / directory / "june.nc")
    (recipe := tmp_path / "nowcast.yaml").write_bytes((ROOT / "recipes/nowcast.yaml").read_bytes())
    out = tmp_path / "out"
    assert run_cli("run", recipe, "--out", out) == 0
    assert list_figure_kinds(out) == set(FIGURE_NAMES) - {"cases", "diurnal", "qq", "joint_histogram"} | {
        "case"
    }
    assert Image.open(next(out.glob("figures/*.gif"))).n_frames == 2
