import numpy as np
import pytest
from builders import make_forecast, make_truth

import verify

DAYS = np.zeros((4, 1, 2))


@pytest.mark.parametrize("variables", [None, ["2t"], ["2m_temperature"]])
@pytest.mark.slow
def test_synonyms_in_different_files_form_one_variable(tmp_path, variables):
    for side, whole, dim in (("o", make_truth(DAYS), "time"), ("f", make_forecast(DAYS + 1), "init")):
        whole.isel({dim: [0, 1, 2]}).rename(t="t2m").to_netcdf(tmp_path / f"{side}1.nc")
        whole.isel({dim: [3]}).rename(t="2t").to_netcdf(tmp_path / f"{side}2.nc")
    result = verify.compare(
        truth=tmp_path / "o*.nc",
        forecasts={"model": tmp_path / "f*.nc"},
        variables=variables,
        metrics=["mae"],
    )
    assert result.scores[["value", "n_times"]].to_numpy().tolist() == [[1, 4]]
    assert any("some files of model call it" in note.text for note in result.notes)


def test_names_that_share_a_time_stay_two_variables():
    parts = [make_forecast(DAYS + 1, "mm").rename(t="tp"), make_forecast(DAYS + 5, "mm").rename(t="rain")]
    result = verify.compare(
        truth=make_truth(DAYS, "mm").rename(t="tp"), forecasts={"model": parts}, metrics=["mae"]
    )
    assert result.scores["value"].item() == 1
