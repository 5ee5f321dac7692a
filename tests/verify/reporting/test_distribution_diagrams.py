"""Tests of the diurnal-cycle plot, the Q–Q plot and the joint histogram."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import make_spatial_coords
from matplotlib.figure import Figure

import scorecards
import verify
from scorecards.figures import render_png
from verify.metrics.histograms import interpolate_quantiles
from verify.recipe.figures import FiguresConfig

RNG = np.random.default_rng(0)
TIMES, LEADS = pd.date_range("2020-01-01", periods=52, freq="6h"), pd.to_timedelta([6, 12], "h")
OBSERVED = 280 + 3 * RNG.standard_normal((52, 6, 7))
# (init, lead, ...) arrays of 12-hourly runs.
TIME_INDICES = np.arange(0, 48, 2)[:, None] + [1, 2]
VERIFYING = OBSERVED[TIME_INDICES]
MEMBERS = VERIFYING[:, :, None] + 1 + RNG.standard_normal((24, 2, 2, 6, 7))
EDGES = np.arange(274.0, 287)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    out, grid = tmp_path_factory.mktemp("out"), make_spatial_coords((6, 7))
    truth = xr.Dataset({"t": (("time", *grid), OBSERVED, {"units": "K"})}, {"time": TIMES, **grid})
    coords = {"init": TIMES[:48:2], "lead": LEADS, "member": [0, 1], **grid}
    forecast = xr.Dataset({"t": (list(coords), MEMBERS, {"units": "K"})}, coords)
    figures = {
        "draw": ["diurnal", "qq", "joint_histogram"],
        "bins": {"t": {"min": 274, "max": 286, "step": 1}},
    }
    verify.compare(truth=truth, forecasts={"model": forecast}, metrics=["mae"], figures=figures, out=out)
    return {path.stem.split("-")[0]: pd.read_csv(path) for path in out.glob("tables/*.csv")}


@pytest.mark.slow
def test_the_diurnal_cycle_pools_the_cases_of_each_valid_hour(tables):
    hours, forecast = TIMES.hour.to_numpy()[TIME_INDICES], MEMBERS.mean(axis=2)
    errors, table = forecast - VERIFYING, tables["diurnal"]

    def average_by_hour(values):
        return np.array([values[hours == hour].mean() for hour in (0, 6, 12, 18)])

    assert table["x"].tolist() == [0, 6, 12, 18] * 3
    expected = [average_by_hour(forecast), average_by_hour(errors), np.sqrt(average_by_hour(errors**2))]
    np.testing.assert_allclose(table["y"], np.ravel(expected))
    np.testing.assert_allclose(table["truth"][:4], average_by_hour(VERIFYING))
    assert ((table["y_lower"] < table["y"]) & (table["y"] < table["y_upper"])).all()


@pytest.mark.slow
def test_the_joint_histogram_equals_that_of_numpy(tables):
    members, edges = MEMBERS[:, 0], [-np.inf, *EDGES, np.inf]
    observed = np.broadcast_to(VERIFYING[:, 0, None], members.shape)
    expected = np.histogram2d(members.ravel(), observed.ravel(), [edges, edges])[0] / members.size
    np.testing.assert_allclose(tables["joint_histogram"]["y"][: expected.size], expected.ravel())


@pytest.mark.slow
def test_quantiles_lie_in_the_bin_of_the_exact_ones(tables):
    points = tables["qq"][: len(tables["qq"]) // 2].dropna(subset="y")
    assert 0.5 in points["probability"].tolist()
    for column, values in (("x", VERIFYING[:, 0]), ("y", MEMBERS[:, 0])):
        exact = np.quantile(values, points["probability"], method="inverted_cdf")
        np.testing.assert_array_equal(
            np.searchsorted(EDGES, points[column] - 1e-9), np.searchsorted(EDGES, exact)
        )


@pytest.mark.slow
def test_each_table_is_drawn_on_given_axes(tables):
    plots = {"qq": "plot_qq", "diurnal": "plot_diurnal_cycle", "joint_histogram": "plot_joint_histogram"}
    for name, function in plots.items():
        figure, table = Figure(), tables[name]
        panel = table[table["lead"] == table["lead"].iloc[0]]
        assert getattr(scorecards, function)(panel, ax=figure.subplots()) is figure
        render_png(figure, 30)


def test_quantiles_are_interpolated_within_bounded_bins():
    probabilities = np.array([0.05, 0.2, 0.6, 0.95])
    quantiles = interpolate_quantiles(np.array([1.0, 2, 6, 1]), np.array([0.0, 1, 3]), probabilities)
    np.testing.assert_allclose(quantiles, [np.nan, 0.5, 2, np.nan])


def test_a_range_of_bins_covers_its_maximum():
    bins = {"a": {"min": 0, "max": 0.3, "step": 0.1}, "b": {"min": 0, "max": 5, "step": 2}}
    assert FiguresConfig(bins=bins).bins == {"a": [0, 0.1, 0.2, 0.3], "b": [0, 2, 4, 6]}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"bins": {"t": [3, 2, 1]}}, "ascending edges"),
        ({"bins": {"t": {"min": 0, "max": 1, "step": 0}}}, "must give from 2 to 100 bins"),
        ({"bins": {"t": {"min": 0, "max": 1}}}, 'the key "step" is missing'),
    ],
)
def test_invalid_bins_are_rejected(config, message):
    with pytest.raises(ValueError, match=message):
        FiguresConfig(**config)
