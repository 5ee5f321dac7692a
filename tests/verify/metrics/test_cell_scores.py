"""Cell detection against pysteps, and the scores of synthetic cells with known life cycles."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

import verify
from regions.grids import ProjectedGrid
from verify.metrics.objects.cell_detection import CellCriteria, detect_cells
from verify.metrics.objects.geometry import build_geometry

pytestmark = pytest.mark.slow

SIZE, STEP, INIT = 200, np.timedelta64(10, "m").astype("m8[ns]"), np.datetime64("2020-06-01T12:00", "ns")
ROWS, COLUMNS = np.mgrid[:SIZE, :SIZE]
COORDS = {name: (name, 1000.0 * np.arange(SIZE), {"units": "m"}) for name in ("y", "x")}
METRICS = ["cell_csi", "cell_initiation_csi", "cell_initiation_pod", "cell_initiation_far"] + [
    {f"cell_{name}": {"cells": trend}}
    for name in ("survival_csi", "survival_bias", "decay_csi", "position_error")
    for trend in ("all", "growing", "decaying")
]


def assert_same_cells_as_pysteps(dbz):
    expected = pytest.importorskip("pysteps.feature.tstorm").detection(dbz)[1]
    geometry = build_geometry(ProjectedGrid(*(1000.0 * np.arange(size) for size in dbz.shape)))
    labels = detect_cells(dbz, geometry, CellCriteria()).to_image(dbz.shape) + 1
    assert labels.max() == expected.max() > 2
    np.testing.assert_array_equal(labels > 0, expected > 0)
    # The watershed can give points of exactly equal reflectivity to either of two cells.
    assert (labels != expected).sum() <= 0.001 * (expected > 0).sum()


def test_detection_agrees_with_pysteps_on_a_random_field():
    noise = gaussian_filter(np.random.default_rng(1).standard_normal((150, 180)), 4)
    assert_same_cells_as_pysteps(33 + 9 * noise / noise.std())


@pytest.mark.parametrize("time", ["040000", "060000"])
def test_detection_agrees_with_pysteps_on_brisbane(real_data, time):
    amounts = xr.load_dataset(real_data / f"nowcast-bom/radar/66_20201031_{time}.prcp-c10.nc")[
        "precipitation"
    ]
    assert_same_cells_as_pysteps(10 * np.log10(200 * np.maximum(6 * amounts.values, 0.01) ** 1.6))


def make_frame(*cells):
    """Return dBZ with a cone for each (row, column, peak)."""
    cones = [peak - np.hypot(ROWS - row, COLUMNS - column) for row, column, peak in cells]
    return np.max([np.zeros((SIZE, SIZE)), *cones], axis=0)


def make_observed_frame(step):
    """A cell grows, one decays and ends after step 1, one forms at step 2, and one leaves the domain."""
    cells = [(40, 60 + 5 * step, 45 + step / 2), (170, 175 + 12 * step, 45)]
    cells += [(90, 60 + 5 * step, 44 - step / 2)] if step <= 1 else []
    return make_frame(*cells, *([(140, 60, 45)] if step >= 2 else []))


def make_forecast_frame(step):
    """Both cells survive and move too fast, and two cells form, of which one is observed."""
    new_cells = [(140, 70, 45), (100, 150, 45)] if step >= 2 else []
    return make_frame((40, 60 + 8 * step, 45), (90, 60 + 6 * step, 45), *new_cells)


def make_sources(convert=np.asarray, units="dBZ"):
    steps = np.arange(-4, 4)
    observed = convert([make_observed_frame(step) for step in steps])
    members = convert([[make_forecast_frame(step), make_observed_frame(step)] for step in steps[5:]])
    truth = xr.Dataset({"echo": (("time", "y", "x"), observed)}, {"time": INIT + STEP * steps, **COORDS})
    ensemble = xr.Dataset(
        {"echo": (("init", "lead", "member", "y", "x"), members[None])},
        {"init": [INIT], "lead": STEP * steps[5:], **COORDS},
    )
    truth["echo"].attrs["units"] = ensemble["echo"].attrs["units"] = units
    return truth, ensemble


def compute_scores(truth, forecast, **recipe):
    scores = verify.compare(truth=truth, forecasts={"model": forecast}, metrics=METRICS, **recipe).scores
    names = scores["metric"].str.removeprefix("cell_") + scores["options"].fillna("").str.replace(
        "cells=", " "
    )
    return (
        scores.assign(name=names, minutes=(60 * scores["lead_hours"]).round())
        .set_index(["system", "minutes", "name"])["value"]
        .sort_index()
    )


@pytest.fixture(scope="module")
def scores():
    truth, ensemble = make_sources()
    return compute_scores(truth, ensemble.isel(member=0))


def test_life_cycles_have_their_hand_computed_scores(scores):
    expected = {
        "csi": 2 / 4,
        "survival_csi": 1 / 2,
        "survival_csi growing": 1,
        "survival_csi decaying": 0,
        "survival_bias": 2,
        "decay_csi": 0,
        "position_error growing": 9,
        "initiation_csi": 1 / 2,
        "initiation_pod": 1,
        "initiation_far": 1 / 2,
    }
    assert scores["model", 30][list(expected)].to_dict() == pytest.approx(expected)
    first_lead = scores["model", 10][["survival_csi", "position_error", "position_error decaying"]]
    assert first_lead.tolist() == pytest.approx([1, 2, 1])


def test_members_are_pooled_and_persistence_stands_still():
    scores = compute_scores(*make_sources(), baseline="persistence")
    assert scores["model", 30][["survival_csi", "decay_csi", "position_error"]].tolist() == pytest.approx(
        [2 / 3, 1 / 2, 4.5]
    )
    assert scores["persistence", 30][["position_error", "initiation_pod"]].tolist() == pytest.approx([15, 0])


def test_a_rain_rate_gives_the_scores_of_its_reflectivity(scores):
    truth, ensemble = make_sources(lambda dbz: (10 ** (np.array(dbz) / 10) / 200) ** (1 / 1.6), "mm/h")
    pd.testing.assert_series_equal(compute_scores(truth, ensemble.isel(member=0)), scores)


def test_a_single_lead_is_tracked_through_the_earlier_ones(scores):
    truth, ensemble = make_sources()
    single = compute_scores(truth, ensemble.isel(member=0), leads=["30min"])
    pd.testing.assert_series_equal(single["model", 30], scores["model", 30])


def test_a_transient_gap_neither_ends_a_cell_nor_starts_one():
    truth, ensemble = make_sources()
    perfect = ensemble.isel(member=1).copy(deep=True)
    perfect["echo"][0, 1, 25:55, 50:90] = np.nan
    scores = compute_scores(truth, perfect)["model", 30]
    assert scores[["csi", "decay_csi", "initiation_csi"]].tolist() == [1, 1, 1]
    assert np.isnan(scores["survival_csi"])


def test_a_change_of_an_earlier_frame_invalidates_the_stored_sums(tmp_path):
    truth, ensemble = make_sources()
    recipe = {"leads": ["30min"], "out": tmp_path}
    assert compute_scores(truth, ensemble.isel(member=0), **recipe)["model", 30, "survival_csi"] == 0.5
    ensemble["echo"][0, 1] = 0
    assert compute_scores(truth, ensemble.isel(member=0), **recipe)["model", 30, "survival_csi"] == 0


def test_a_variable_that_is_not_precipitation_is_refused():
    with pytest.raises(verify.InputError, match="cells need dBZ"):
        compute_scores(*make_sources(units="K"))


def test_a_truth_without_the_initial_time_is_refused():
    truth, ensemble = make_sources()
    with pytest.raises(verify.InputError, match="truth at the initial time"):
        compute_scores(truth.isel(time=slice(5, None)), ensemble)
