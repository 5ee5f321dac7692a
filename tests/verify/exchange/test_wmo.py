"""The ready recipe and the export, against plain NumPy on synthetic fields."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import verify
from tests.support.builders import run_cli
from verify.engine.resources import Resources
from verify.engine.runner import compute_recipe_sums
from verify.recipe.loading import load_recipe, make_recipe

pytestmark = pytest.mark.slow

GRID = {"lat": np.linspace(-90, 90, 121), "lon": np.arange(240) * 1.5}
LEVELS = [925, 850, 700, 500, 250, 100]
# The mean, the standard deviation and the units.
FIELDS = {
    "msl": (101_000, 800, "Pa"),
    "z": (50_000, 500, "m**2 s**-2"),
    "t": (260, 5, "K"),
    "r": (50, 8, "%"),
    "u": (5, 8, "m s**-1"),
    "v": (0, 8, "m s**-1"),
}
# At 24 hours, the forecasts are valid on 31 January and on 1 and 2 February.
INITS = pd.date_range("2024-01-30", periods=3)
IN_DOMAIN = np.outer((GRID["lat"] >= 25) & (GRID["lat"] <= 70), (GRID["lon"] >= 350) | (GRID["lon"] <= 28))
WEIGHTS = IN_DOMAIN * np.cos(np.deg2rad(GRID["lat"]))[:, None]


def make_dataset(get_anomaly, **times):
    fields = {}
    for name, (mean, deviation, units) in FIELDS.items():
        coords = times | ({} if name == "msl" else {"level": LEVELS}) | GRID
        values = mean + deviation * get_anomaly([len(axis) for axis in coords.values()])
        fields[name] = xr.DataArray(values.astype("f4"), coords, list(coords), attrs={"units": units})
    return xr.Dataset(fields)


def store_sums(recipe, directory):
    compute_recipe_sums(recipe, directory, Resources.from_options(1, None, None), show_progress=False)


def read_records(path):
    lines = path.read_text().splitlines()
    return pd.DataFrame([dict(pair.split("=") for pair in line.split(",")) for line in lines])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("wmo"), np.random.default_rng(0)
    truth = make_dataset(rng.standard_normal, time=INITS + pd.Timedelta(days=1))
    # The error grows from day to day, so that the ways to average the days differ.
    growth = xr.DataArray([0.2, 0.3, 1.5], {"init": INITS})
    forecast = make_dataset(lambda shape: 0.5 + rng.standard_normal(shape), init=INITS)
    for name, (mean, _, _) in FIELDS.items():
        forecast[name].values = truth[name].values + ((forecast[name] - mean) * growth).values.astype("f4")
    for name, dataset in {
        "analysis": truth,
        "forecast": forecast.expand_dims(lead=[pd.Timedelta(days=1)]),
    }.items():
        (directory / name).mkdir()
        dataset.to_netcdf(directory / name / "fields.nc")
    make_dataset(np.zeros, dayofyear=[31, 32, 33]).to_netcdf(directory / "climatology.nc")
    (directory / "wmo.yaml").write_text((Path(__file__).parents[3] / "recipes/wmo.yaml").read_text("utf-8"))
    store_sums(load_recipe(directory / "wmo.yaml"), directory / "scores")
    assert run_cli("export", "wmo", directory / "scores", "--out", directory / "wmo", "--centre", "ECMF") == 0
    return directory, truth, forecast


def compute_daily_means(values):
    return (values * WEIGHTS).sum(axis=(1, 2)) / WEIGHTS.sum()


def get_exported_scores(directory, parameter, step="24"):
    records = read_records(directory / "wmo/202402_ecmf_monthly.rec2")
    rows = records[(records["par"] == parameter) & (records["dom"] == "eurnafr") & (records["s"] == step)]
    return dict(zip(rows["sc"], rows["v"].astype(float), strict=True))


@pytest.mark.parametrize(
    ("parameter", "name", "level", "scale"),
    [("mslp", "msl", None, 0.01), ("z500hpa", "z", 500, 1 / 9.80665), ("r850hpa", "r", 850, 0.01)],
)
def test_monthly_scalar_scores(exported, parameter, name, level, scale):
    directory, *datasets = exported
    fields = (dataset[name].sel(level=level) if level else dataset[name] for dataset in datasets)
    b, a = ((field.values[1:].astype(float) - FIELDS[name][0]) * scale for field in fields)
    centred_a, centred_b = (x - compute_daily_means(x)[:, None, None] for x in (a, b))
    variance_a, variance_b = compute_daily_means(centred_a**2), compute_daily_means(centred_b**2)
    correlations = compute_daily_means(centred_a * centred_b) / np.sqrt(variance_a * variance_b)
    expected = {
        "me": compute_daily_means(a - b).mean(),
        "mae": compute_daily_means(abs(a - b)).mean(),
        "rmse": np.sqrt(compute_daily_means((a - b) ** 2).mean()),
        "rmsaf": np.sqrt(compute_daily_means(a**2).mean()),
        "rmsav": np.sqrt(compute_daily_means(b**2).mean()),
        "sd": np.sqrt(variance_a.mean()),
        "ccaf": np.tanh(np.arctanh(correlations).mean()),
    }
    if parameter == "mslp":
        ga, gb = (np.array([np.roll(x, -1, axis) - x for axis in (1, 2)]) for x in (a, b))
        error, largest = (compute_daily_means(x.sum(0)) for x in (abs(ga - gb), np.maximum(abs(ga), abs(gb))))
        expected["s1"] = 100 * (error / largest).mean()
    assert get_exported_scores(directory, parameter) == pytest.approx(expected, rel=2e-5)
    assert get_exported_scores(directory, parameter, "0") == pytest.approx(
        {"sd": np.sqrt(variance_b.mean())}, rel=2e-5
    )


def test_wind_has_the_vector_rmse_and_the_mean_error_of_speed(exported):
    directory, *datasets = exported
    y, f = ((data.u + 1j * data.v).sel(level=250).values[1:].astype(complex) for data in datasets)
    expected = {
        "me": compute_daily_means(abs(f) - abs(y)).mean(),
        "rmse": np.sqrt(compute_daily_means(abs(f - y) ** 2).mean()),
    }
    assert get_exported_scores(directory, "w250hpa") == pytest.approx(expected, rel=2e-5)


def test_each_valid_month_has_a_file_with_all_domains(exported, tmp_path):
    export = verify.export_wmo(exported[0] / "scores", tmp_path, centre="ecmf", month="2024-01")
    (path,) = export.paths
    assert path.read_text() == (exported[0] / "wmo/202401_ecmf_monthly.rec2").read_text()
    assert path.read_text().startswith(
        "centre=ecmf,model=model,d=202401,ref=an,par=mslp,sc=ccaf,dom=asia,t=0,s=24,v="
    )
    assert set(read_records(path)["dom"]) == {
        "nhem",
        "shem",
        "tropics",
        "namer",
        "eurnafr",
        "asia",
        "austnz",
        "npol",
        "spol",
    }
    assert export.notes == ["202401_ecmf_monthly.rec2 is incomplete: some means have only 1 of 31 days."]


def test_radiosondes_have_a_station_count(tmp_path):
    rows = [("2024-01-02 12:00", name, lat, 10, 500, 250.0) for name, lat in (("a", 45), ("b", 48), ("c", 0))]
    pd.DataFrame(rows, columns=["time", "station", "lat", "lon", "level", "t"]).to_csv(
        tmp_path / "temp.csv", index=False
    )
    coords = {"init": [pd.Timestamp("2024-01-01")], "lead": [pd.Timedelta(hours=36)], "level": [500]} | GRID
    forecast = xr.DataArray(np.full((1, 1, 1, 121, 240), 252.0), coords, list(coords), "t", {"units": "K"})
    config = {
        "truth": {"path": "temp.csv", "units": {"t": "K"}},
        "forecasts": {"My model": forecast.to_dataset()},
    }
    store_sums(make_recipe(config | {"regions": ["wmo-eurnafr"]}, tmp_path), tmp_path / "scores")
    (path,) = verify.export_wmo(tmp_path / "scores", tmp_path).paths
    assert path.read_text().splitlines() == [
        f"centre=na,model=my_model,d=202401,ref=ob,par=t500hpa,sc={score},dom=eurnafr,t=12,s=36,n=2,v=2"
        for score in ("mae", "me", "rmse")
    ]


@pytest.mark.parametrize(
    ("stride", "keys", "message"),
    [
        (2, {}, "not at 1.5°"),
        (1, {"weights": "equal"}, "its weights"),
        (1, {"regions": ["europe", {"tropics": {"lat": [-30, 30]}}]}, "any of the regions"),
    ],
)
def test_other_grids_weights_and_domains_are_refused(exported, tmp_path, stride, keys, message):
    truth, forecast = (data[["msl"]].thin(lat=stride, lon=stride) for data in exported[1:])
    sources = {"truth": truth, "forecasts": {"model": forecast.expand_dims(lead=[pd.Timedelta(days=1)])}}
    store_sums(make_recipe(sources | {"regions": ["n.hem"]} | keys, tmp_path), tmp_path / "scores")
    with pytest.raises(verify.InputError, match=message):
        verify.export_wmo(tmp_path / "scores", tmp_path / "wmo")
    assert not (tmp_path / "wmo").exists()


def test_an_existing_file_is_not_replaced(exported, tmp_path):
    (tmp_path / "202402_na_monthly.rec2").write_text("edited")
    with pytest.raises(verify.InputError, match="not written by wxverify"):
        verify.export_wmo(exported[0] / "scores", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["202402_na_monthly.rec2"]
