"""Scorecards of real forecasts from short recipes, compared with a direct calculation."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import scorecards
import verify

pytestmark = pytest.mark.slow


def test_eight_systems_in_one_table(real_data):
    path, names = real_data / "ensembleBMA/srft.csv", "CMCG ETA GASP GFS JMA NGPS TCWB UKMO".split()  # noqa: SIM905
    forecasts = {name: {"path": path, "lead": "48h"} for name in names}
    scores = verify.compare(truth=path, forecasts=forecasts, baseline="GFS", variables="t2m").scores
    table = pd.read_csv(path)
    errors = table[names].sub(table["observation"], axis=0)
    expected = {"rmse": (errors**2).mean() ** 0.5, "mae": errors.abs().mean(), "bias": errors.mean()}
    for metric, values in expected.items():
        assert scores[scores.metric == metric].value.tolist() == pytest.approx(values.tolist(), rel=1e-9)
    assert set(scores.n_times) == {52}
    assert scores.p_value.count() == 7 * 3
    assert "3.24" in scorecards.markdown(scores)


def test_two_norwegian_models_on_the_stations_that_both_have(real_data):
    truth = {"path": real_data / "harpData/synop_obs.csv.gz", "rename": {"TT": "T2m", "FF": "S10m"}}
    forecasts = {name: real_data / f"harpData/{name}_prod_det.csv.gz" for name in ("AROME_Arctic", "MEPS")}
    scores = verify.compare(truth=truth, forecasts=forecasts, baseline="MEPS", metrics="rmse").scores
    arome, meps = map(pd.read_csv, forecasts.values())
    joined = arome.merge(meps, on=["SID", "leadtime", "validdate", "parameter"])
    joined = joined.merge(pd.read_csv(truth["path"], na_values=[-99]), on=["SID", "validdate"])
    observed = joined["TT"].where(joined["parameter"] == "T2m", joined["FF"])
    squares = joined[[f"{name}_prod_det" for name in forecasts]].sub(observed, axis=0).dropna() ** 2
    expected = squares.groupby([joined["parameter"], joined["leadtime"]]).mean() ** 0.5
    arome_scores = scores[scores.system == "AROME_Arctic"].sort_values(["variable", "lead_hours"])
    np.testing.assert_allclose(arome_scores[["value", "baseline_value"]], expected, rtol=1e-9)
    assert set(arome_scores.verdict) == {"untested"}


def test_aifs_against_the_climate_of_the_other_years(real_data):
    directory = real_data / "ROMP"
    aifs = {"path": directory / "aifs_tp_2015.nc", "coordinates": {"day": "lead"}, "lead_units": "days"}
    result = verify.compare(
        truth=directory / "imd_rain_*.nc",
        forecasts={"AIFS": aifs},
        climatology={"years": [2013, 2020], "without": 2015},
        baseline="climatology",
        leads=["3d", "20d"],
        metrics="rmse",
    )
    rain = xr.concat([xr.load_dataset(path).RAINFALL for path in sorted(directory.glob("imd_*"))], "TIME")
    other_years = rain[rain.TIME.dt.year != 2015]
    valid = xr.load_dataset(aifs["path"]).time + np.timedelta64(3, "D")
    climatology = [
        other_years[abs(other_years.TIME.dt.dayofyear - day) <= 15].mean("TIME")
        for day in valid.dt.dayofyear.values
    ]
    squares = (rain.sel(TIME=valid) - np.array(climatology)) ** 2
    early, late = result.scores[result.scores.system == "AIFS"].itertuples()
    assert early.baseline_value**2 == pytest.approx(
        squares.weighted(np.cos(np.deg2rad(rain.lat))).mean().item()
    )
    assert early.improvement > 0 > late.improvement
    assert not any("verified period" in note.text for note in result.notes)
    assert "against climatology" in scorecards.markdown(result.scores)
