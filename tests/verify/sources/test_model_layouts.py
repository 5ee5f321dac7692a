"""Levels in names, channel dimensions, and the layouts of anemoi, earth2studio and Aurora."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from opened import open_test_field, open_test_source, read_values, to_dates, to_hours

import verify
from regions.grids import LatLonGrid
from verify.core.level_names import find_level_names
from verify.engine import runner
from verify.sources import channel_cache
from verify.sources.formats.zarr_chunks import BloscChunkArray
from verify.sources.model_outputs import list_consistent_time_steps

START, STEP = np.datetime64("2020-01-01", "ns"), np.timedelta64(6, "h")
TIMES, GRID = START + STEP * np.arange(4), {"lat": [60.0, 0.0], "lon": [0.0, 120.0, 240.0]}
VALUES = np.random.default_rng(0).normal(280, 5, (4, 4, 2, 3))  # (time, channel, lat, lon)
LABELS, ERRORS = ["z850", "t2m", "z500", "t850"], np.array([1.0, 2, 3, 4])
EXPECTED = {("z", 850): 1, ("t2m", 0): 2, ("z", 500): 3, ("t", 850): 4}


def make_level_truth():
    dims = ("time", "level", "lat", "lon")
    variables = {"z": (dims, VALUES[:, [2, 0]]), "t": (dims, VALUES[:, [1, 3]])}
    return xr.Dataset(
        variables | {"t2m": (("time", "lat", "lon"), VALUES[:, 1])},
        {"time": TIMES, "level": [500, 850], **GRID},
    )


def make_channels(dim="variable", labels=LABELS):
    values = (VALUES + ERRORS[:, None, None])[1:, None]
    coords = {"time": TIMES[:-1], "lead_time": [STEP], dim: labels, **GRID}
    return xr.DataArray(values, coords, list(coords))


def get_errors(result):
    scores = result.scores.fillna({"level": 0})
    return {(row.variable, row.level): row.value for row in scores.itertuples()}


def compute_errors(truth, forecast, **keys):
    return get_errors(verify.compare(truth=truth, forecasts={"model": forecast}, metrics=["mae"], **keys))


def write_anemoi_dataset(path, labels, **attrs):
    lon, lat = np.meshgrid(GRID["lon"], GRID["lat"])
    variables = {
        "data": (("time", "variable", "ensemble", "cell"), VALUES.reshape(4, 4, 1, 6)),
        "dates": ("time", TIMES),
        "latitudes": ("cell", lat.ravel()),
        "longitudes": ("cell", lon.ravel()),
        "mean": ("variable", VALUES.mean((0, 2, 3))),
    }
    xr.Dataset(variables, attrs={"variables": labels, **attrs}).to_zarr(
        path, zarr_format=2, encoding={"data": {"chunks": (1, 4, 1, 6)}}
    )
    return str(path)


def make_aurora_batch(step, time):
    dims = ("batch", "history", "level", "latitude", "longitude")
    variables = {
        "surf_2t": (dims[:2] + dims[3:], VALUES[[time], 1][:, None] + 2),
        "static_z": (dims[3:], VALUES[0, 0]),
        "atmos_z": (dims, VALUES[[time]][:, None, [2, 0]] + 3),
    }
    coords = {"latitude": GRID["lat"], "longitude": GRID["lon"], "level": [500, 850]}
    return xr.Dataset(variables, coords | {"time": TIMES[[time]], "rollout_step": step})


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("z500 t_850 Q700 z50 temperature_850hPa", "z500 t_850 Q700 z50 temperature_850hPa"),
        ("t2m u10m u100m u100 u200 t2 r2 tp06 pm25 pm10 swvl1 so2 z0 q50 t_137 d2m u_100 ws100 tp500", ""),
        ("u10 u100 u850 t2 t850 q2 q850", "u850 t850 q850"),
        ("u10m u100m u100 u200 u850", "u100 u200 u850"),
        ("u10 u100 u850 z100", "u100 u850 z100"),
        ("10u u_10 u_100 u_850", "u_10 u_100 u_850"),
    ],
)
def test_only_pressures_are_read_as_levels(names, expected):
    assert set(find_level_names(names.split())) == set(expected.split())


@pytest.mark.parametrize("dim", ["variable", "channel", None])
def test_levels_in_labels_pair_with_a_level_dimension(dim):
    forecast = make_channels(dim) if dim else make_channels().to_dataset("variable")
    assert compute_errors(make_level_truth(), forecast) == pytest.approx(EXPECTED)


def test_a_recipe_can_list_one_level_by_name():
    errors = compute_errors(make_level_truth(), make_channels(), variables=["z500", "t_850"])
    assert errors == pytest.approx({("z500", 0): 3, ("t_850", 0): 4})


def test_a_listed_level_name_is_found_in_a_stored_climatology():
    truth = make_level_truth().z.sel(level=500, drop=True).rename("z500")
    climatology = xr.full_like(truth.isel(time=0, drop=True), 280).expand_dims(dayofyear=np.arange(1, 367))
    result = verify.compare(
        truth=truth,
        forecasts={"model": make_channels()},
        variables=["z500"],
        metrics=["acc"],
        climatology=climatology.to_dataset(),
    )
    assert 0.5 < result.scores.value.item() <= 1


def test_the_wind_at_100_hpa_is_not_paired_with_the_wind_at_100_m():
    truth = make_level_truth().t2m.rename("u100")
    forecast = make_channels(labels=["u100", "u100m", "u850", "v10m"])
    assert compute_errors(truth, forecast) == pytest.approx({("u100", 0): 2})


def test_orography_is_not_a_level_of_geopotential():
    source = open_test_source(make_channels(labels=["z", "z500", "t", "t850"]))
    assert source.variable_names == ["z_surface", "z", "t", "t850"]
    assert source.fields["z"].levels.tolist() == [500]


def test_channels_do_not_inherit_the_units_of_the_first():
    channels = make_channels().assign_attrs(units="m2 s-2")
    assert open_test_field(channels, "t2m").units is None
    labelled = channels.assign_coords(units=("variable", ["m", "K", "m", "degC"]))
    assert open_test_field(labelled, "t").units == "degC"


@pytest.mark.parametrize(
    ("label", "variable", "hours", "lead_hours"),
    [("tp06", "tp", 6, 6), ("tp:sum:12h", "tp", 12, 6), ("sst:mean:-1h:23h", "sst", 24, 29)],
)
def test_earth2studio_labels_give_the_period(label, variable, hours, lead_hours):
    field = open_test_field(make_channels(labels=[label, *LABELS[1:]]), variable)
    assert (to_hours(field.accumulation_period), to_hours(field.leads)) == (hours, [lead_hours])


def test_an_anemoi_dataset_is_a_truth_whose_chunks_are_decoded_once(tmp_path, monkeypatch):
    path = write_anemoi_dataset(tmp_path / "truth.zarr", ["z_850", "2t", "z_500", "t_850"])
    times, read = [], BloscChunkArray.read

    def record_read(array, selection):
        times.extend(selection.get("time", ()))
        return read(array, selection)

    monkeypatch.setattr(BloscChunkArray, "read", record_read)
    errors = compute_errors(path, make_channels(), variables=["z", "t", "t2m"])
    assert errors == pytest.approx(EXPECTED)
    assert len(times) == len(set(times)) >= 3


@pytest.mark.parametrize("limit", [1, 400])
def test_a_small_cache_gives_the_same_values(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(channel_cache.CACHE_LIMITS, "channel_bytes", limit)
    source = open_test_source(write_anemoi_dataset(tmp_path / "truth.zarr", LABELS), is_truth=True)
    field = pickle.loads(pickle.dumps(source.fields["z"]))
    np.testing.assert_array_equal(read_values(field).ravel(), VALUES[:, [2, 0]].ravel())


def test_anemoi_metadata_give_units_periods_and_level_types(tmp_path):
    descriptions = {
        "tp": {"mars": {"levtype": "sfc"}, "units": "m", "process": "accumulation", "period": ["6h", "12h"]},
        "t_100": {"mars": {"levtype": "ml", "levelist": 100}},
        "t_850": {"mars": {"levtype": "pl", "levelist": 850}},
        "clwc_50": {"mars": {"levtype": "pl", "levelist": 50}},
    }
    path = write_anemoi_dataset(tmp_path / "truth.zarr", list(descriptions), variables_metadata=descriptions)
    fields = open_test_source(path, is_truth=True).fields
    assert list(fields) == ["tp", "t_100", "t", "clwc"]
    assert (fields["tp"].units, to_hours(fields["tp"].accumulation_period)) == ("m", 6)
    assert isinstance(fields["t"].grid, LatLonGrid)


def test_anemoi_zarr_output_starts_at_the_date_in_its_time_units():
    lon, lat = np.meshgrid(GRID["lon"], GRID["lat"])
    forecast = xr.Dataset(
        {
            "z_500": (("time", "values"), VALUES[1:2, 2].reshape(1, 6) + 3, {"param": "z"}),
            "latitude": ("values", lat.ravel()),
            "longitude": ("values", lon.ravel()),
        },
        {"time": ("time", [21600], {"units": "seconds since 2020-01-01 00:00:00"})},
    )
    assert to_hours(open_test_field(forecast, "z").leads) == [6]
    assert compute_errors(make_level_truth(), forecast) == pytest.approx({("z", 500): 3})


def test_aurora_predictions_have_a_lead_time_of_six_hours_per_step(tmp_path):
    for step in (1, 2):
        make_aurora_batch(step, step).to_netcdf(tmp_path / f"{step}.nc")
    field = open_test_field(str(tmp_path), "z")
    assert (to_dates(field.inits), to_hours(field.leads)) == (["2020-01-01T00"], [6, 12])
    errors = compute_errors(make_level_truth(), str(tmp_path))
    assert errors == pytest.approx({("z", 500): 3, ("z", 850): 3, ("t2m", 0): 2})


def test_the_key_init_overrides_the_time_step_of_aurora():
    assert to_hours(open_test_field(make_aurora_batch(1, 2), "z", init="2020-01-01").leads) == [12]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ({1: {6, 12, 18}, 2: {12, 18, 24}}, [6]),
        ({1: {12, 18, 24}, 2: {24, 30, 36}}, [12]),
        ({1: {12, 18}, 2: {24}}, [6, 12]),
        ({1: {6, 12}}, []),
    ],
)
def test_time_steps_are_consistent_if_each_step_continues_a_rollout(times, expected):
    seconds = {step: {3600 * hours for hours in values} for step, values in times.items()}
    assert list_consistent_time_steps(seconds) == [3600 * hours for hours in expected]


def test_the_time_step_of_aurora_files_is_derived_or_required(tmp_path):
    make_aurora_batch(1, 1).to_netcdf(tmp_path / "1.nc")
    with pytest.raises(verify.InputError, match="time_step: 6h"):
        open_test_source(str(tmp_path))
    assert to_hours(open_test_field(str(tmp_path), "z", time_step="12h").leads) == [12]
    make_aurora_batch(2, 3).to_netcdf(tmp_path / "2.nc")
    field = open_test_field(str(tmp_path), "z")
    assert (to_dates(field.inits), to_hours(field.leads)) == (["2019-12-31T18"], [12, 24])


def test_an_evaluator_derives_the_time_step_of_aurora_or_names_the_key():
    evaluator = verify.Evaluator(truth=make_level_truth(), metrics=["mae"], variables=["t2m"])
    evaluator.update("model", make_aurora_batch(1, 1))
    with pytest.raises(verify.InputError, match="time_step"):
        evaluator.compute()
    evaluator.update("model", make_aurora_batch(2, 3))
    assert evaluator.compute().to_flat_dict() == pytest.approx(
        {"model/t2m/all/mae/12h": 2, "model/t2m/all/mae/24h": 2}
    )


def make_named_truth():
    variables = {name: (("time", *GRID), VALUES[:, index]) for index, name in enumerate(LABELS)}
    return xr.Dataset(variables, {"time": TIMES, **GRID})


def test_an_array_name_that_the_truth_and_a_forecast_share_is_not_split():
    truth, forecast = make_named_truth(), make_channels().to_dataset("variable")
    expected = {(name, 0): error for name, error in zip(LABELS, ERRORS, strict=True)}
    assert compute_errors(truth, forecast, levels=[700]) == pytest.approx(expected)
    evaluator = verify.Evaluator(truth=truth, metrics=["mae"])
    evaluator.update("model", forecast)
    assert get_errors(evaluator.compute()) == pytest.approx(expected)
    truth, forecast = ({"path": data, "units": {"z500": "dam"}} for data in (truth, forecast))
    assert compute_errors(truth, forecast, units={"z500": "m"}) == pytest.approx(expected | {("z500", 0): 30})
    assert compute_errors(make_named_truth(), make_channels()) == pytest.approx(EXPECTED)


def test_variables_that_share_chunks_advance_through_time_together(tmp_path, monkeypatch):
    path = write_anemoi_dataset(tmp_path / "truth.zarr", LABELS)
    job_indices, iter_tasks = [], runner._iter_tasks

    def record_tasks(*arguments):
        for task in iter_tasks(*arguments):
            job_indices.append(task[0].job_index)
            yield task

    monkeypatch.setattr(runner, "_iter_tasks", record_tasks)
    monkeypatch.setattr("verify.engine.blocks._choose_block_shape", lambda *_: [1, 1, 2])
    assert compute_errors(path, make_channels(), workers=1) == pytest.approx(EXPECTED)
    assert job_indices == [0, 1, 2, 0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize("dim", ["variable", "channel"])
@pytest.mark.parametrize("is_plain", [False, True])
def test_an_evaluator_reads_channels(dim, is_plain):
    with verify.Evaluator(truth=make_level_truth(), metrics=["mae"]) as evaluator:
        for index in range(3):
            batch = make_channels(dim).isel(time=[index])
            if is_plain:
                coords = {name: batch[name].values for name in batch.dims}
                evaluator.update("model", batch.values, dims=batch.dims, coords=coords)
            else:
                evaluator.update("model", batch)
        assert get_errors(evaluator.compute()) == pytest.approx(EXPECTED)


def test_an_evaluator_reads_aurora_batches_against_an_anemoi_dataset(tmp_path):
    path = write_anemoi_dataset(tmp_path / "truth.zarr", LABELS)
    with verify.Evaluator(truth=path, metrics=["mae"], forecasts={"model": {"time_step": "6h"}}) as evaluator:
        for time in (1, 2, 3):
            data = make_aurora_batch(1, time)
            metadata = SimpleNamespace(**GRID, time=TIMES[[time]], atmos_levels=(500, 850), rollout_step=1)
            surface, upper_air = {"2t": data.surf_2t.values}, {"z": data.atmos_z.values}
            evaluator.update(
                "model", SimpleNamespace(surf_vars=surface, atmos_vars=upper_air, metadata=metadata)
            )
        errors = get_errors(evaluator.compute())
    assert errors == pytest.approx({("z", 500): 3, ("z", 850): 3, ("t2m", 0): 2})


def test_an_evaluator_applies_the_units_of_a_source_to_its_channels():
    truth = make_level_truth()
    truth["z"].attrs["units"] = "m"
    forecasts = {"model": {"units": {"z": "dam"}}}
    with verify.Evaluator(truth=truth, forecasts=forecasts, variables=["z"], metrics=["mae"]) as evaluator:
        evaluator.update("model", make_channels() / 10)
        assert get_errors(evaluator.compute()) == pytest.approx({("z", 500): 3, ("z", 850): 1})
