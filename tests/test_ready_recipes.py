"""The unmodified ready recipes, run on small synthetic data in the layout that each expects."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import verify

pytestmark = pytest.mark.slow

RECIPES = Path(__file__).parents[1] / "recipes"
HOUR = pd.Timedelta(hours=1)
SPATIAL_COORDS = {"level": [500, 700, 850], "lat": np.linspace(-90, 90, 7), "lon": np.arange(0.0, 360, 30)}
# The mean, the standard deviation and the units.
UPPER_AIR = {
    "geopotential": (50_000, 500, "m**2 s**-2"),
    "temperature": (260, 5, "K"),
    "specific_humidity": (0.004, 0.0005, "kg kg**-1"),
    "u_component_of_wind": (5, 8, "m s**-1"),
    "v_component_of_wind": (0, 8, "m s**-1"),
}
SURFACE = {
    "2m_temperature": (278, 5, "K"),
    "mean_sea_level_pressure": (101_000, 800, "Pa"),
    "10m_u_component_of_wind": (2, 5, "m s**-1"),
    "10m_v_component_of_wind": (0, 5, "m s**-1"),
}
QUANTITIES = UPPER_AIR | SURFACE
RAIN = "total_precipitation_24hr"


def make_weather(rng, **times):
    fields = {}
    for name, (mean, standard_deviation, units) in QUANTITIES.items():
        coords = times | {
            axis: values for axis, values in SPATIAL_COORDS.items() if name in UPPER_AIR or axis != "level"
        }
        noise = rng.standard_normal([len(values) for values in coords.values()])
        fields[name] = xr.DataArray(
            mean + standard_deviation * noise, coords, list(coords), attrs={"units": units}
        )
    return xr.Dataset(fields)


def make_forecast(rng, truth, inits, leads, error, members=None):
    """Return the truth plus an error that grows in two days from 0 to `error` standard deviations."""
    times = {"init": inits, "lead": leads} | ({"member": range(members)} if members else {})
    dataset = make_weather(rng, **times)
    valid = truth.sel(time=dataset.init + dataset.lead).drop_vars("time")
    growth = error * np.minimum(dataset.lead / np.timedelta64(2, "D"), 1)
    for name, (mean, _, _) in QUANTITIES.items():
        dataset[name].values = ((dataset[name] - mean) * growth + valid[name]).values
    return dataset


def make_climatology(**times):
    means = {name: mean for name, (mean, _, _) in QUANTITIES.items()}
    template = make_weather(np.random.default_rng(0), **times)
    return template.copy(
        data={name: np.full(template[name].shape, float(mean)) for name, mean in means.items()}
    )


def compute_area_mean(values):
    edges = np.sin(np.deg2rad([-90, -75, -45, -15, 15, 45, 75, 90]))
    return values.weighted(xr.DataArray(np.diff(edges), dims="lat")).mean().item()


def run_recipe(directory, name):
    text = (RECIPES / f"{name}.yaml").read_text("utf-8").replace("gs://", f"{directory}/")
    (directory / "recipe.yaml").write_text(text, "utf-8")
    return verify.run(directory / "recipe.yaml", directory / "out")


def select_cell(result, **selection):
    rows = result.scores
    return rows[np.logical_and.reduce([rows[key] == value for key, value in selection.items()])].squeeze()


def add_wind_speeds(data):
    u, v = "u_component_of_wind", "v_component_of_wind"
    speeds = {
        f"{prefix}wind_speed": np.hypot(data[prefix + u], data[prefix + v]).drop_attrs()
        for prefix in ("", "10m_")
    }
    return data.assign(speeds)


def test_weatherbench2(tmp_path):
    rng, times = np.random.default_rng(0), pd.date_range("2019-12-31", periods=72, freq="6h")
    inits, leads = times[:14:2], pd.to_timedelta([0, 6, 24, 72, 120, 168, 240], "h")
    era5 = make_weather(rng, time=times)
    era5[RAIN] = (era5["2m_temperature"].drop_attrs() - 278).clip(0) / 1000
    hres_t0 = era5.drop_vars(RAIN)
    hres_t0["temperature"] = hres_t0.temperature.copy(data=hres_t0.temperature.values + 1)
    hres, graphcast = (
        make_forecast(rng, hres_t0, inits, leads, 0.4),
        make_forecast(rng, era5, inits, leads[1:], 0.2),
    )
    rain = era5[RAIN].sel(time=hres.init + hres.lead).drop_vars("time").where(hres.lead >= 24 * HOUR)
    hres[RAIN], graphcast[RAIN] = 0 * rain, rain
    climatology = make_climatology(hour=[0, 6, 12, 18], dayofyear=np.arange(1, 21))
    for suffix, value in {"": 0.002, "_seeps_dry_fraction": 0.5, "_seeps_threshold": 0.005}.items():
        climatology[RAIN + suffix] = xr.full_like(climatology["2m_temperature"], value).drop_attrs()

    stores = {"era5": era5, "hres_t0": hres_t0, "hres": hres, "graphcast": graphcast}
    paths = re.findall(
        r"gs://(weatherbench2/datasets/([^/]+)/\S+)", (RECIPES / "weatherbench2.yaml").read_text("utf-8")
    )
    for path, name in paths:
        data = add_wind_speeds(stores.get(name, climatology)).transpose(..., "lon", "lat").astype("f4")
        names = {"init": "time", "lead": "prediction_timedelta"} if "init" in data.dims else {}
        names |= {} if name == "graphcast" else {"lat": "latitude", "lon": "longitude"}
        data.rename(names).to_zarr(tmp_path / path, zarr_format=2, consolidated=True)
    result = run_recipe(tmp_path, "weatherbench2")

    def compute_errors(system, truth):
        forecast = system.sel(init=slice("2020", None), lead=72 * HOUR, level=850)
        return forecast - truth.sel(time=forecast.init + forecast.lead, level=850)

    for name, error in {
        "HRES": compute_errors(hres, hres_t0),
        "GraphCast": compute_errors(graphcast, era5),
    }.items():
        cell_keys = {"system": name, "level": 850, "lead": "72h"}
        wind = error.u_component_of_wind**2 + error.v_component_of_wind**2
        actual = [
            select_cell(result, variable="temperature", metric="rmse", **cell_keys).value,
            select_cell(result, metric="vector_rmse", **cell_keys).value,
        ]
        assert actual == pytest.approx(
            [compute_area_mean(error.temperature**2) ** 0.5, compute_area_mean(wind) ** 0.5], rel=1e-5
        )
    observed = 1000 * rain.sel(init=slice("2020", None), lead=72 * HOUR)
    penalty = (observed > 0.25) + 3 * (observed >= 5)
    assert select_cell(result, system="HRES", metric="seeps", lead="72h").value == pytest.approx(
        compute_area_mean(penalty)
    )
    assert select_cell(result, system="GraphCast", metric="seeps", lead="72h").value == 0
    assert result.scores.value.notna().all()
    assert result.scores.variable.nunique() == 8


def write_archive(directory, members=(None, None), step=24):
    """Write an archive in which the candidate has half the error of the operational system."""
    rng, times = np.random.default_rng(1), pd.date_range("2024-01-01", periods=120, freq="12h")
    truth, leads = make_weather(rng, time=times), pd.to_timedelta(np.arange(0, 49, step), "h")
    data = {"analysis": truth}
    for name, error, count in zip(("candidate", "operational"), (0.5, 1.0), members, strict=True):
        data[name] = make_forecast(rng, truth, times[:100:2], leads, error, count)
    for name, dataset in data.items():
        (directory / name).mkdir()
        dataset.to_netcdf(directory / name / "2024.nc")
    climatology = make_climatology(dayofyear=np.arange(1, 367))
    limits = xr.DataArray([-1.645, 1.645], {"quantile": [0.05, 0.95]})
    climatology["2m_temperature_quantile"] = (climatology["2m_temperature"] + 5 * limits).assign_attrs(
        units="K"
    )
    climatology.to_netcdf(directory / "climatology.nc")
    return data


def test_model_upgrade(tmp_path, monkeypatch):
    monkeypatch.setitem(SPATIAL_COORDS, "level", [250, 500, 850])
    write_archive(tmp_path)
    result = run_recipe(tmp_path, "model_upgrade")
    cell_keys = {
        "system": "candidate",
        "variable": "geopotential",
        "level": 500,
        "region": "n.hem",
        "lead": "48h",
    }
    rmse = select_cell(result, metric="rmse", **cell_keys)
    assert (rmse.improvement, rmse.verdict) == (pytest.approx(50, abs=3), "better")
    assert select_cell(result, metric="acc", **cell_keys).value == pytest.approx(1.25**-0.5, abs=0.02)
    assert len(result.gates) and not result.failures
    assert result.crossings.baseline_lead_hours.between(24, 48).any()
    assert (tmp_path / "out/maps/temperature-zonal-means-48h.nc").exists()


def test_ensemble(tmp_path):
    write_archive(tmp_path, members=(3, 5))
    result = run_recipe(tmp_path, "ensemble")
    cell_keys = {"system": "candidate", "variable": "2m_temperature", "region": "tropics", "lead": "48h"}
    # The fair CRPS of a normal distribution centred on the truth, for any number of members.
    expected = 5 * (np.sqrt(2) - 1) / np.sqrt(np.pi)
    crps = select_cell(result, metric="crps", **cell_keys)
    assert [crps.value, crps.baseline_value] == pytest.approx([expected / 2, expected], rel=0.08)
    assert select_cell(result, metric="brier", **cell_keys).gain.gt(0).tolist() == [True, True]
    assert any((tmp_path / "out/figures").glob("*rank*"))


def test_stations(tmp_path):
    data = write_archive(tmp_path, step=12)
    orography = xr.full_like(data["analysis"]["2m_temperature"][0].drop_vars("time"), 400)
    orography.assign_attrs(units="m").to_dataset(name="orog").to_netcdf(tmp_path / "orography.nc")
    station_coords = {"lat": [0, 30, 60], "lon": [0, 30, 60]}
    observations = add_wind_speeds(data["analysis"]).sel(station_coords)[["2m_temperature", "10m_wind_speed"]]
    table = observations.to_dataframe().reset_index()
    table["station"], table["elevation"] = 1000 + table.groupby(["lat", "lon"]).ngroup(), 200
    table["2m_temperature"] += 1.3 - 273.15
    table["time"] -= pd.Timedelta(minutes=10)
    table.to_csv(tmp_path / "stations.csv", index=False)
    result = run_recipe(tmp_path, "stations")
    forecast = add_wind_speeds(data["candidate"]).sel(station_coords).sel(lead=48 * HOUR)
    error = forecast - observations.sel(time=forecast.init + forecast.lead)
    for name in observations:
        cell_keys = {"system": "candidate", "variable": name, "lead": "48h", "stratum": "all"}
        assert select_cell(result, metric="bias", **cell_keys).value == pytest.approx(
            error[name].mean().item(), abs=1e-5
        )
    assert set(result.scores.stratum) == {"all", "valid 00Z", "valid 12Z"}
    assert xr.load_dataset(tmp_path / "out/maps/2m_temperature-48h.nc").station.size == 9
