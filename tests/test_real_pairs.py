"""Real gridded forecasts against their truths, each from a short recipe."""

import numpy as np
import pytest
import xarray as xr

import verify

pytestmark = pytest.mark.slow


@pytest.fixture
def run_recipe(tmp_path, real_data):
    def compute_scores(directory, recipe):
        (tmp_path / "data").symlink_to(real_data / directory)
        (tmp_path / "recipe.yaml").write_text(recipe)
        return verify.run(tmp_path / "recipe.yaml").scores

    return compute_scores


def compute_rmse(forecast, truth, weights=1):
    error = forecast.astype(float) - truth
    weights = xr.ones_like(error) * weights
    return np.sqrt((error**2).weighted(weights.fillna(0)).mean()).item()


def compute_latitude_weights(data):
    return np.cos(np.deg2rad(data.lat.astype(float)))


def test_aifs_against_the_indian_rain_analysis(run_recipe, real_data):
    scores = run_recipe(
        "ROMP",
        """
        truth: data/imd_rain_*.nc
        forecasts:
          aifs: {path: data/aifs_tp_2015.nc, coordinates: {day: lead}, lead_units: days}
        metrics: rmse
        """,
    )
    forecast = xr.load_dataset(real_data / "ROMP/aifs_tp_2015.nc").tp.sel(day=3)
    truth = xr.load_dataset(real_data / "ROMP/imd_rain_2015.nc").RAINFALL
    expected = compute_rmse(
        forecast, truth.sel(TIME=forecast.time + np.timedelta64(3, "D")), compute_latitude_weights(truth)
    )
    assert scores.set_index("lead_hours").value[72] == pytest.approx(expected, rel=1e-6)


def test_seas5_against_era5_by_month(run_recipe, real_data):
    scores = run_recipe(
        "CSTools", "truth: data/era5_tas_med.nc\nforecasts: {seas5: data/seas5_tas_med.nc}\nmetrics: rmse"
    )
    forecast = xr.load_dataset(real_data / "CSTools/seas5_tas_med.nc").tas.astype(float).mean("member")
    truth = xr.load_dataset(real_data / "CSTools/era5_tas_med.nc").tas.sel(time=forecast.valid_time)
    expected = [
        compute_rmse(forecast[:, lead_index], truth[:, lead_index], compute_latitude_weights(truth))
        for lead_index in range(3)
    ]
    assert scores.value.tolist() == pytest.approx(expected, rel=1e-6)


def test_cases_without_dates(run_recipe, real_data):
    scores = run_recipe(
        "SpatialVx",
        """
        truth: {path: data/gfsnam_precip.nc, rename: {observation: rain}}
        forecasts:
          model: {path: data/gfsnam_precip.nc, rename: {forecast: rain}}
        metrics: rmse
        """,
    )
    data = xr.load_dataset(real_data / "SpatialVx/gfsnam_precip.nc")
    assert scores.value.item() == pytest.approx(compute_rmse(data.forecast, data.observation), rel=1e-6)


def test_old_and_new_era5_downloads_agree(run_recipe):
    scores = run_recipe(
        "era5-old-and-new",
        """
        truth: data/ndrt_2020_weather_data_ERA5_new.nc
        forecasts:
          old: {path: data/ndrt_2020_weather_data_ERA5.nc, lead: 0h}
        variables: t
        metrics: rmse
        """,
    )
    assert len(scores) == 14
    assert (scores.value < 0.0005).all()


def test_cfs_against_the_reanalysis_on_another_grid(run_recipe, real_data):
    scores = run_recipe(
        "climate4R",
        """
        truth: data/ncep_r1_pr_iberia.nc
        forecasts:
          cfs: {path: data/cfsv2_pr_iberia.nc, lead: 0h, units: {pr: mm/day}}
        units: {pr: mm/day}
        metrics: bias
        """,
    )
    fine = (
        xr.load_dataset(real_data / "climate4R/cfsv2_pr_iberia.nc").pr.astype(float).mean(["member", "time"])
    )
    coarse = (
        xr.load_dataset(real_data / "climate4R/ncep_r1_pr_iberia.nc").pr.astype(float).mean("time") * 86400
    )

    def compute_overlaps(dim, measure):
        """Return the overlaps along `dim` as (coarse, fine), and the sizes of the coarse cells."""
        edges = []
        for centres in (coarse[dim].values, fine[dim].values):
            half = (centres[1] - centres[0]) / 2
            edges.append((measure(centres - half), measure(centres + half)))
        (low, high), (fine_low, fine_high) = edges
        return (np.minimum.outer(high, fine_high) - np.maximum.outer(low, fine_low)).clip(0), high - low

    (rows, heights), (columns, widths) = (
        compute_overlaps("lat", lambda lat: np.sin(np.deg2rad(lat))),
        compute_overlaps("lon", np.asarray),
    )
    covered, area = np.outer(rows.sum(1), columns.sum(1)), np.outer(heights, widths)
    is_covered = covered >= area / 2
    errors = (rows @ fine.values @ columns.T)[is_covered] / covered[is_covered] - coarse.values[is_covered]
    assert scores.n_times.item() == 1805
    assert scores.value.item() == pytest.approx(np.average(errors, weights=area[is_covered]), abs=1e-3)


def test_daily_mjo_index_with_leads_at_midday(run_recipe, real_data):
    scores = run_recipe(
        "climpred",
        """
        truth: data/RMM1.observed.interannual.1974-06.2017-07.nc
        forecasts:
          geos: {path: data/GMAO-GEOS-V2p1.RMM1.nc, shift: -12h}
        metrics: rmse
        """,
    )
    forecast = xr.load_dataset(real_data / "climpred/GMAO-GEOS-V2p1.RMM1.nc").RMM1.isel(L=2).mean("M")
    truth = xr.load_dataset(real_data / "climpred/RMM1.observed.interannual.1974-06.2017-07.nc").rmm1
    truth = truth[truth.time.notnull()].sel(time=forecast.S + np.timedelta64(2, "D"))
    assert scores.set_index("lead_hours").value[48] == pytest.approx(compute_rmse(forecast, truth), rel=1e-6)


def test_a_curvilinear_ocean_grid_is_weighted_by_its_own_areas(run_recipe, real_data):
    scores = run_recipe(
        "climpred",
        """
        truth: {path: data/FOSI.SST.eastern_pacific.nc, units: {SST: degC}}
        forecasts:
          dple: {path: data/CESM-DP-LE.SST.eastern_pacific.nc, lead_units: years, units: {SST: degC}}
        metrics: rmse
        """,
    )
    forecast = xr.load_dataset(real_data / "climpred/CESM-DP-LE.SST.eastern_pacific.nc").SST.sel(lead=1)
    truth = xr.load_dataset(real_data / "climpred/FOSI.SST.eastern_pacific.nc").SST
    forecast = forecast.rename(init="time").assign_coords(time=forecast.init.values.astype(int) + 1)
    assert scores.value.iloc[0] == pytest.approx(compute_rmse(forecast, truth, truth.TAREA), rel=1e-6)


def test_the_miklip_hindcast_against_its_analysis(run_recipe, real_data):
    scores = run_recipe(
        "climpred",
        """
        truth: data/MPIESM_miklip_baseline1-assim-SST-global.nc
        forecasts:
          miklip: {path: data/MPIESM_miklip_baseline1-hind-SST-global.nc, lead_units: years}
        metrics: rmse
        """,
    )
    forecast = xr.load_dataset(real_data / "climpred/MPIESM_miklip_baseline1-hind-SST-global.nc").SST
    truth = xr.load_dataset(real_data / "climpred/MPIESM_miklip_baseline1-assim-SST-global.nc").SST
    first_year = forecast.sel(lead=1).astype(float).mean("member")
    first_year = first_year.rename(init="time").assign_coords(time=first_year.init.values + 1)
    assert scores.value.iloc[0] == pytest.approx(compute_rmse(first_year, truth), rel=1e-6)


@pytest.fixture
def decadal_anomalies(real_data):
    forecast = xr.load_dataset(real_data / "climpred/CESM-DP-LE.SST.global.nc")
    truth = xr.load_dataset(real_data / "climpred/ERSSTv4.global.mean.nc")
    years = slice(1964, 2014)
    return truth - truth.sel(time=years).mean("time"), forecast - forecast.sel(init=years).mean("init")


def compute_decadal_scores(truth, forecast, metric):
    source = {"path": forecast, "lead_units": "years"}
    return verify.compare(truth=truth, forecasts={"dple": source}, metrics=[metric]).scores.value.to_numpy()


def test_climpred_s_published_crps(decadal_anomalies):
    truth, forecast = decadal_anomalies
    values = compute_decadal_scores(
        truth.sel(time=slice(1964, 2015)), forecast, {"crps": {"estimator": "ecdf"}}
    )
    assert values[[0, 1, 2, 8, 9]] == pytest.approx([0.05208, 0.05009, 0.05489, 0.10832, 0.11759], abs=5e-6)


def test_climpred_s_published_rmse(decadal_anomalies):
    truth, forecast = decadal_anomalies
    values = compute_decadal_scores(truth, forecast.sel(init=slice(1955, 2005)), "rmse")
    assert values[:3] == pytest.approx([0.08135, 0.08254, 0.08600], abs=5e-6)
