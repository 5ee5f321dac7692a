"""`verify.open_pairs`, against plain NumPy on synthetic fields."""

import numpy as np
import pytest
import xarray as xr

import verify
from verify.sources.segment_reader import SegmentReader

TIMES = np.datetime64("2020-01-01", "ns") + np.arange(6) * np.timedelta64(1, "D")
LEADS = np.array([1, 2], "m8[D]").astype("m8[ns]")
GRID = {"lat": [10.0, 11.0], "lon": [0.0, 1.0, 2.0]}
RNG = np.random.default_rng(0)
TRUTH = xr.DataArray(RNG.normal(280, 1, (6, 2, 3)), {"time": TIMES, **GRID}, name="t", attrs={"units": "K"})
ENSEMBLE = xr.DataArray(
    RNG.normal(7, 1, (4, 2, 3, 2, 3)),
    {"init": TIMES[:4], "lead": LEADS, "member": [0, 1, 2], **GRID},
    name="t",
    attrs={"units": "degC"},
)
SINGLE = ENSEMBLE.isel(member=0, drop=True)


def make_config(**forecasts):
    sources = {
        name: value if isinstance(value, dict) else value.to_dataset() for name, value in forecasts.items()
    }
    return {"truth": TRUTH.to_dataset(), "forecasts": sources, "metrics": ["mae"]}


@pytest.mark.parametrize("chunk_bytes", [1, 2**20])
def test_files_are_aligned_in_time_units_and_grid(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr("verify.engine.paired_arrays.CHUNK_BYTES", chunk_bytes)
    TRUTH.to_netcdf(tmp_path / "truth.nc")
    ENSEMBLE.isel(lat=[1, 0]).to_netcdf(tmp_path / "model.nc")
    (tmp_path / "recipe.yaml").write_text("truth: truth.nc\nforecasts: {model: model.nc}\nmetrics: [mae]")
    fields = verify.open_pairs(tmp_path / "recipe.yaml")["t"]
    assert fields["truth"].dims == ("init", "lead", "lat", "lon")
    assert fields["model"].dims == ("init", "lead", "member", "lat", "lon")
    assert fields["model"].attrs == {"units": "K"}
    np.testing.assert_array_equal(fields["model"].init, TIMES[:4])
    np.testing.assert_array_equal(fields["model"].lead, LEADS)
    np.testing.assert_allclose(fields["model"], ENSEMBLE.values + 273.15)
    np.testing.assert_array_equal(fields["truth"], TRUTH.values[np.arange(4)[:, None] + [1, 2]])


def test_opening_reads_no_field(monkeypatch):
    monkeypatch.setattr(SegmentReader, "read", lambda *_: pytest.fail("a field was read"))
    assert verify.open_pairs(make_config(model=SINGLE))["t"]["model"].chunks is not None


def test_dropped_cases_and_unavailable_leads_are_missing():
    config = make_config(long=SINGLE, short=SINGLE.isel(lead=[0], init=[0, 1, 2]))
    is_valid = {
        name: array.notnull().all(["lat", "lon"]).values.tolist()
        for name, array in verify.open_pairs(config)["t"].items()
    }
    assert is_valid["truth"] == is_valid["long"] == [[True, True]] * 3 + [[False, True]]
    assert is_valid["short"] == [[True, False]] * 3 + [[False, False]]


def test_blends_and_persistence_are_included():
    config = make_config(
        a=SINGLE, b=SINGLE.copy(data=SINGLE.values + 2), mean={"blend": ["a", "b"], "weights": "equal"}
    )
    fields = verify.open_pairs(config | {"baseline": "persistence"})["t"]
    np.testing.assert_allclose(fields["mean"], SINGLE.values + 274.15)
    np.testing.assert_array_equal(fields["persistence"].isel(lead=1), TRUTH.values[:4])


def test_a_truth_is_selected_by_name():
    config = make_config(model=SINGLE)
    config["truths"] = {
        "first": config.pop("truth"),
        "second": TRUTH.copy(data=TRUTH.values + 1).to_dataset(),
    }
    difference = (
        verify.open_pairs(config, truth="second")["t"]["truth"] - verify.open_pairs(config)["t"]["truth"]
    )
    np.testing.assert_allclose(difference, 1)
    with pytest.raises(verify.InputError, match=r'unknown truth "third".*first'):
        verify.open_pairs(config, truth="third")


def test_levels_and_monthly_leads_are_labelled():
    months = np.arange("2020-01", "2020-04", dtype="M8[M]").astype("M8[ns]")
    truth = TRUTH[:3].assign_coords(time=months).expand_dims(level=[500, 850])
    forecast = (
        SINGLE[:1].assign_coords(lead=("lead", [1, 2], {"units": "months"})).expand_dims(level=[500, 850])
    )
    fields = verify.open_pairs(make_config(model=forecast) | {"truth": truth.to_dataset()})["t"]
    assert fields["truth"].level.values.tolist() == [500, 850]
    assert (fields["truth"].lead.values.tolist(), fields["truth"].lead.units) == ([1, 2], "months")
    np.testing.assert_array_equal(fields["truth"].sel(level=850)[0], TRUTH.values[1:3])
