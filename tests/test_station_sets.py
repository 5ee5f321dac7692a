"""Real station tables from short recipes, against published figures."""

import numpy as np
import pandas as pd
import pytest

import verify

pytestmark = pytest.mark.slow

MEMBERS = ["CMCG", "ETA", "GASP", "GFS", "JMA", "NGPS", "TCWB", "UKMO"]
CRPS = {"crps": {"estimator": "ecdf"}}


def compute_score_values(**recipe):
    return verify.compare(**recipe).scores.set_index(["system", "metric"])["value"]


def test_frankfurt_rain_as_in_walz_and_others(real_data):
    path = real_data / "isodistrreg/frankfurt_precip_ecmwf.csv"
    forecasts = {
        "hres": {"path": path, "lead": "30h"},
        "ens": {"path": path, "lead": "30h", "columns": {"rain": ["HRES", "CTR", "P*"]}},
    }
    period = ["2014-12-30 18:00", "2017-01-01"]
    actual = compute_score_values(
        truth=path, forecasts=forecasts, variables="rain", metrics=["mae", CRPS], period=period
    )
    assert [actual["ens", "crps"], actual["hres", "mae"]] == pytest.approx([0.752232, 1.124985], abs=1e-6)


@pytest.mark.parametrize(("start", "published"), [("2004-01-29", 1.590730), ("2004-01-27", 1.945544)])
def test_srft_crps_as_in_the_ensemblebma_report(real_data, start, published):
    path = real_data / "ensembleBMA/srft.csv"
    forecasts = {"ens": {"path": path, "lead": "48h", "columns": {"t2m": MEMBERS}}}
    actual = compute_score_values(
        truth=path, forecasts=forecasts, variables="t2m", metrics=[CRPS], period=[start, start]
    )
    assert actual.item() == pytest.approx(published, abs=1e-6)


@pytest.mark.parametrize(("system", "rmse"), [("MEPS", 1.6672), ("AROME_Arctic", 2.2104)])
def test_harp_temperatures_pool_to_the_rmse_of_a_plain_join(real_data, system, rmse):
    truth = {"path": real_data / "harpData/synop_obs.csv.gz", "rename": {"TT": "T2m"}}
    forecasts = {system: real_data / f"harpData/{system}_prod_det.csv.gz"}
    # The plain join includes three spikes of 9 to 11 K that the departure check rejects.
    scores = verify.compare(
        truth=truth, forecasts=forecasts, variables="T2m", metrics="rmse", quality_control=False
    ).scores
    observed = pd.read_csv(truth["path"]).query("TT != -99")
    joined = (
        pd.read_csv(forecasts[system]).query("parameter == 'T2m'").merge(observed, on=["SID", "validdate"])
    )
    squares = ((joined[f"{system}_prod_det"] - joined["TT"]) ** 2).groupby(joined["leadtime"])
    assert scores["value"].to_numpy() == pytest.approx(squares.mean().to_numpy() ** 0.5, rel=1e-9)
    assert np.average(scores["value"] ** 2, weights=squares.size()) ** 0.5 == pytest.approx(rmse, abs=5e-5)


@pytest.mark.parametrize(("name", "variable"), [("tmin", "temp"), ("rain", "rain")])
def test_innsbruck_needs_only_its_lead(real_data, name, variable):
    path = real_data / f"ensemblepp/innsbruck_{name}_gefs.csv"
    table = pd.read_csv(path)
    actual = compute_score_values(
        truth=path, forecasts={"gefs": {"path": path, "lead": "30h"}}, metrics="bias"
    )
    assert actual.item() == pytest.approx((table.filter(like="fc.").mean(axis=1) - table[variable]).mean())
