import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import make_archive, run_cli

import verify

TRUTH, FORECASTS = make_archive(members=1)
KEYS = {"forecasts": FORECASTS, "baseline": "old", "metrics": ["rmse", "bias"]}


def sample_at_stations(field):
    positions = {axis: xr.DataArray(at, dims="station") for axis, at in (("lat", [0, 30]), ("lon", [60, 90]))}
    return (field.sel(positions) - 272).assign(t=lambda dataset: dataset.t.assign_attrs(units="degC"))


def test_several_truths_give_the_rows_of_their_separate_runs():
    truths = {"analysis": TRUTH, "stations": sample_at_stations(TRUTH)}
    combined_result = verify.compare(truths=truths, **KEYS).scores
    for name, truth in truths.items():
        separate_results = verify.compare(truth=truth, units={"t": "K"}, **KEYS).scores
        columns = ["system", "level", "lead", "metric", "units", "value", "p_value"]
        pd.testing.assert_frame_equal(
            combined_result[combined_result.truth == name][columns].reset_index(drop=True),
            separate_results[columns],
        )


@pytest.mark.slow
def test_several_truths_reach_the_files_and_the_gates(tmp_path):
    datasets = {
        "era": TRUTH.assign(q=TRUTH.t),
        "obs": sample_at_stations(TRUTH),
        "new": FORECASTS["new"].assign(q=FORECASTS["new"].t),
        "old": FORECASTS["old"],
    }
    for name, dataset in datasets.items():
        dataset.to_netcdf(tmp_path / f"{name}.nc")
    (tmp_path / "recipe.yaml").write_text(
        "truths: {analysis: era.nc, stations: obs.nc}\nforecasts: {new: new.nc, old: old.nc}\nbaseline: old\n"
        "metrics: [rmse]\ngates: [{variables: [t], max_excess_loss: none}]"
    )
    assert run_cli("run", tmp_path / "recipe.yaml", "--out", tmp_path / "out") == 0
    result = verify.report(tmp_path / "out")
    assert result.gates.groupby("truth").size().to_dict() == {"analysis": 6, "stations": 6}
    with xr.open_dataset(tmp_path / "out/scores.nc") as stored:
        counts = stored.value.sel(system="new").count(["level", "region", "lead_hours", "score"])
    assert counts.to_pandas().to_dict() == {"analysis": {"t": 6, "q": 6}, "stations": {"t": 6, "q": 0}}


def get_system_values(result, system):
    return result.scores[result.scores.system == system].value.to_numpy()


def test_a_system_is_scored_against_its_own_analysis_and_the_card_says_so():
    own_analysis = TRUTH + 2
    result = verify.compare(truth=TRUTH, analyses={"new": own_analysis}, **KEYS)
    np.testing.assert_allclose(
        get_system_values(result, "new"), get_system_values(verify.compare(truth=own_analysis, **KEYS), "new")
    )
    np.testing.assert_allclose(
        get_system_values(result, "old"), get_system_values(verify.compare(truth=TRUTH, **KEYS), "old")
    )
    assert result.remarks == ["new is scored against its own analysis."]


def test_a_gap_in_one_analysis_leaves_the_sample_of_every_system():
    with_gaps = TRUTH.where(TRUTH.lat < 50).isel(time=slice(3, None))
    result = verify.compare(truth=TRUTH, analyses={"new": with_gaps}, **KEYS)
    np.testing.assert_allclose(result.scores.value, verify.compare(truth=with_gaps, **KEYS).scores.value)


def test_an_analysis_can_be_the_forecast_at_lead_zero():
    run = FORECASTS["new"].assign_coords(lead=FORECASTS["new"].lead - np.timedelta64(1, "D"))
    start = run.isel(lead=0, member=0, drop=True).rename(init="time")
    config = {"forecasts": {"new": run}, "metrics": ["mae"]}
    result = verify.compare(truth=TRUTH, analyses={"new": "lead 0"}, **config)
    np.testing.assert_allclose(result.scores.value, verify.compare(truth=start, **config).scores.value)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"truth": TRUTH, "truths": {"a": TRUTH}}, "not both"),
        ({"truths": {"new": TRUTH}}, "names the truth"),
        ({"truth": TRUTH, "analyses": {"nwe": TRUTH}}, 'Did you mean "new"'),
        ({"truth": TRUTH, "climatology": {"years": [2020, 1990]}}, "climatology.*first and then the last"),
        ({"truth": TRUTH, "baseline": "climatology"}, "needs the key  climatology"),
    ],
)
def test_ambiguous_keys_are_refused(config, message):
    with pytest.raises(verify.InputError, match=message):
        verify.compare(**KEYS | config)
