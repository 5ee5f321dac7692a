import numpy as np
import pandas as pd
import pytest
import xarray as xr

import verify

INITS = pd.date_range("2020-11-29", "2021-01-02", freq="12h")
LEADS = pd.to_timedelta([12, 48], "h")
ERRORS = np.random.default_rng(0).random((len(INITS), 2))
VALID = INITS.to_numpy()[:, None] + LEADS.to_numpy()


def compare_with_strata(strata, **keys):
    space = {"lat": [0.0], "lon": [0.0]}
    times = np.unique(VALID)
    truth = xr.Dataset({"t": (["time", *space], np.zeros((len(times), 1, 1)))}, {"time": times, **space})
    coords = {"init": INITS, "lead": LEADS, **space}
    model = xr.Dataset({"t": (list(coords), ERRORS[..., None, None])}, coords)
    return verify.compare(truth=truth, forecasts={"model": model}, metrics=["mae"], strata=strata, **keys)


def check(scores, label, cases):
    rows = scores[scores.stratum == label]
    assert rows.n_times.tolist() == cases.sum(axis=0).tolist()
    assert rows.value.tolist() == pytest.approx(ERRORS.mean(axis=0, where=cases))


def test_calendar_strata_follow_the_valid_time_and_the_pooled_rows_stay(tmp_path):
    scores = compare_with_strata(["season", "month", "year", "init_hour", "valid_hour"], out=tmp_path).scores
    labels = ["all", "DJF", "SON", "Jan", "Nov", "Dec", "2020", "2021", "00Z run", "12Z run"]
    assert scores.stratum.unique().tolist() == [*labels, "valid 00Z", "valid 12Z"]
    check(scores, "all", np.ones(VALID.shape, bool))
    check(scores, "DJF", np.datetime64("2020-12-01") <= VALID)
    check(scores, "2021", np.datetime64("2021-01-01") <= VALID)
    check(scores, "12Z run", np.repeat((INITS.hour == 12)[:, None], 2, axis=1))
    check(scores, "valid 12Z", np.transpose([INITS.hour == 0, INITS.hour == 12]))
    assert scores[scores.stratum == "Nov"].lead_hours.tolist() == [12]
    with xr.open_dataset(tmp_path / "scores.nc") as stored:
        assert stored.value.sel(stratum="DJF").values.ravel() == pytest.approx(
            scores.value[scores.stratum == "DJF"]
        )


@pytest.mark.parametrize(
    "text",
    [
        "date,regime\n2020-12-05,NA\n2020-12-06,NA\n2020-12-07,all\n",
        "\ufeffDate ; Regime\r\n2020-12-05 ; NA\r\n\r\n2020-12-06;NA \r\n2020-12-07;all\r\n2020-12-08;\r\n",
        "date\tindex\tregime\n20201205\t1\tNA\n20201206\t2\tNA\n20201207\t3\tall\n",
    ],
)
def test_a_table_labels_whole_days(tmp_path, text):
    (tmp_path / "regimes.csv").write_text(text, "utf-8")
    result = compare_with_strata([{"regime": tmp_path / "regimes.csv"}])
    assert result.scores.stratum.unique().tolist() == ["all", "NA", "regime all"]
    check(
        result.scores, "NA", np.isin(VALID.astype("M8[D]"), np.array(["2020-12-05", "2020-12-06"], "M8[D]"))
    )
    assert any("have no regime" in str(note) for note in result.notes)


def test_a_column_named_init_labels_runs(tmp_path):
    (tmp_path / "cases.csv").write_text("init,kind\n2020-12-05T13:00+01:00,storm\n")
    scores = compare_with_strata([{"case": tmp_path / "cases.csv"}]).scores
    check(scores, "storm", np.repeat((INITS == "2020-12-05 12:00")[:, None], 2, axis=1))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("date,regime\n05/12/2020,A\n", '"05/12/2020" in the first column is not a time'),
        ("date,regime\n2020-12,A\n", '"2020-12" in the first column is not a time'),
        ("2020-12-05,A\n2020-12-06,B\n", "Start the file with a header"),
        ("date,a,b\n2020-12-05,A,B\n", "Start the file with a header"),
        ("date,regime\n", "0 different labels"),
        ("", "cannot be read"),
    ],
)
def test_an_ambiguous_table_is_refused_before_anything_is_summed(tmp_path, text, cause):
    (tmp_path / "regimes.csv").write_text(text)
    with pytest.raises(verify.InputError, match=f"regimes.csv.*{cause}"):
        compare_with_strata([{"regime": tmp_path / "regimes.csv"}], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
