"""Quality control of the inputs of a derived variable."""

import numpy as np
import pandas as pd
import pytest

import verify


@pytest.mark.parametrize("variables", [["depression"], ["t2m", "depression"]])
@pytest.mark.parametrize(("faulty_source", "expected_mae"), [("truth", 1), ("new", 1 + 12 / 144)])
def test_a_rejected_input_is_not_scored_but_a_bust_is(tmp_path, variables, faulty_source, expected_mae):
    time, index = np.indices((16, 9)).reshape(2, -1)
    times = pd.date_range("2020-01-01", periods=16, freq="3h")[time]
    table = pd.DataFrame({"station": index, "time": times, "lat": 50 + index / 9, "lon": 8})
    for name, bias in (("truth", 0), ("new", 1)):
        temperature = 15 + np.sin(time) + bias
        temperature[40] += 12 if name == faulty_source else 0
        columns = {"t2m (degC)": temperature, "d2m (degC)": 5 + np.cos(time)}
        table.assign(**columns).to_csv(tmp_path / f"{name}.csv", index=False)
    derivation = {"function": lambda t, td: t - td, "inputs": {"t2m": "K", "d2m": "K"}, "units": "K"}
    result = verify.compare(
        truth=tmp_path / "truth.csv",
        forecasts={"new": {"path": tmp_path / "new.csv", "lead": "3h"}},
        variables=variables,
        derived={"depression": derivation},
        metrics="mae",
        workers=1,
    )
    assert result.scores["value"].tolist() == pytest.approx([expected_mae] * len(variables), rel=1e-4)
    assert ("Quality control rejected 1 station report." in result.remarks) == (faulty_source == "truth")
