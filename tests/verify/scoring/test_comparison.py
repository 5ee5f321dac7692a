import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import make_forecast, make_truth
from scipy.signal import lfilter

import verify
from verify.scoring import results, sum_loading
from verify.significance import spectral
from verify.store import reader


def compare_systems(new, old, metrics, truth=None, **options):
    """Score (level, init) arrays of values at a single point."""

    def make_dataset(build, values):
        field = build(np.zeros((values.shape[1], 1, 1))).t
        return (
            (field + xr.DataArray(values, {"level": 200 + np.arange(len(values))}, ["level", field.dims[0]]))
            .assign_attrs(units="K")
            .to_dataset(name="t")
        )

    forecasts = {"new": make_dataset(make_forecast, new), "old": make_dataset(make_forecast, old)}
    observed = make_dataset(make_truth, np.zeros_like(new) if truth is None else truth)
    return verify.compare(truth=observed, forecasts=forecasts, baseline="old", metrics=metrics, **options)


def make_ar1_series(seed, rho, *shape):
    shocks = np.random.default_rng(seed).standard_normal((*shape[:-1], shape[-1] + 30))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks)[..., 30:]


def get_candidate_rows(result):
    return result.scores[result.scores.system == "new"]


def compute_coverage(rows, name, value):
    return ((rows[f"{name}lower"] <= value) & (value <= rows[f"{name}upper"])).mean()


def test_intervals_cover_the_true_score_gain_and_skill():
    new, old = make_ar1_series(0, 0.7, 2, 1000, 90)
    rows = get_candidate_rows(compare_systems(new, 1.25 * old, ["rmse"]))
    for name, value in (("", 1), ("gain_", 0.25), ("skill_", 0.2)):
        assert 0.92 < compute_coverage(rows, name, value) < 0.98
    assert ((rows.skill_lower > 0) == (rows.gain_lower > 0)).all()


def test_skill_is_computed_from_pooled_scores():
    row = get_candidate_rows(compare_systems(np.array([[1.0, 1]]), np.array([[1.0, 9]]), ["crps"]))
    assert row.skill.item() == pytest.approx(0.8)


@pytest.mark.slow
def test_the_effective_sample_and_the_detectable_gain():
    noise = make_ar1_series(1, 0.5, 400, 300)
    rows = get_candidate_rows(compare_systems(10 + noise, np.full_like(noise, 10), ["mae"]))
    assert rows.n_effective.median() == pytest.approx(300 * (1 - 0.5) / (1 + 0.5), rel=0.2)
    shifted = get_candidate_rows(
        compare_systems(10 + noise, np.full_like(noise, 10 + rows.detectable.median()), ["mae"])
    )
    assert (shifted.p_value < 0.05).mean() == pytest.approx(0.8, abs=0.07)


def test_a_gain_that_depends_on_the_sign_of_a_bias_is_not_significant():
    weather = make_ar1_series(2, 0, 1, 60)
    weather -= weather.mean()
    row = get_candidate_rows(compare_systems(weather + 0.01, weather + 0.05, ["bias"])).iloc[0]
    assert row.gain == pytest.approx(0.04)
    assert row.verdict == "unclear"
    assert (
        get_candidate_rows(compare_systems(weather + 2.01, weather + 2.05, ["bias"])).verdict.item()
        == "better"
    )


def test_few_events_are_untested_and_zero_hits_have_a_nonzero_upper_limit():
    truth = np.zeros((2, 60))
    truth[0, :9] = truth[1, ::3] = 5
    few, many = get_candidate_rows(
        compare_systems(0 * truth, truth, [{"csi": {"thresholds": 1}}], truth)
    ).itertuples()
    assert (few.verdict, few.note) == ("untested", "events at fewer than 10 initial times")
    assert (many.verdict, many.value, many.lower) == ("worse", 0, 0)
    assert many.upper == pytest.approx(1 - 0.025 ** (1 / 20))


def test_copies_of_a_cell_do_not_narrow_the_overall_interval():
    new, old = make_ar1_series(3, 0.3, 2, 1, 80)
    one, many = (compare_systems(new.repeat(n, 0), 1.5 * old.repeat(n, 0), ["rmse"]).overall for n in (1, 30))
    assert many.cells.item() == 30
    assert one.improvement.item() == pytest.approx(100 * (1 - np.sqrt((new**2).sum() / (old**2).sum()) / 1.5))
    assert many[["improvement", "lower", "upper"]].values == pytest.approx(
        one[["improvement", "lower", "upper"]].values
    )
    assert one.lower.item() < 100 / 3 < one.upper.item()


def test_the_series_gives_each_times_gain_and_names_the_worst(monkeypatch):
    new, old = 5 + make_ar1_series(4, 0, 2, 2, 12)
    new[1, 7] = 50
    series = compare_systems(new, old, ["mae"]).series
    assert series.gains(1).to_numpy() == pytest.approx(old[1] - new[1], abs=1e-3)
    assert series.gains(2).empty
    monkeypatch.setattr(results, "MAX_SERIES_VALUES", 20)
    series = compare_systems(new, old, ["mae"]).series
    assert series.gains(1).to_numpy() == pytest.approx((old - new)[1].reshape(4, 3).mean(axis=1), abs=1e-3)
    assert str(series.worst(1).index[0].date()) == "2020-01-08"


def test_the_series_accepts_a_row_of_the_scores():
    new, old = 5 + make_ar1_series(4, 0, 2, 2, 12)
    result = compare_systems(new, old, ["mae"])
    selected = get_candidate_rows(result).query("level == 201")
    for row in (selected, selected.iloc[0], next(selected.itertuples()), selected.index[0]):
        assert result.series.gains(row).to_numpy() == pytest.approx(old[1] - new[1], abs=1e-3)
        assert result.series.worst(row).to_numpy() == pytest.approx(np.sort(old[1] - new[1])[:3], abs=1e-3)
    with pytest.raises(verify.InputError, match="has 2 rows"):
        result.series.gains(get_candidate_rows(result))
    for row in (4, result.scores["gain"], next(selected.itertuples(index=False))):
        with pytest.raises(verify.InputError, match="not an index label"):
            result.series.gains(row)


def test_scoring_level_by_level_changes_nothing(monkeypatch):
    new, old, truth = make_ar1_series(5, 0, 3, 3, 45)
    options = {"metrics": ["rmse", {"csi": {"thresholds": "p50"}}], "truth": truth, "strata": ["month"]}
    whole = compare_systems(new, old, **options)
    monkeypatch.setattr(sum_loading, "SUBSET_BYTES", 1)
    read, read_part = [], reader.read_part
    monkeypatch.setattr(reader, "read_part", lambda path: read.append(path) or read_part(path))
    split = compare_systems(new, old, **options)
    assert len(read) == len(set(read)) > 0
    for name in ("scores", "overall"):
        pd.testing.assert_frame_equal(getattr(whole, name), getattr(split, name), rtol=1e-10)


def test_leads_and_regions_inform_each_other_and_levels_do_not(monkeypatch):
    rng, days = np.random.default_rng(6), pd.date_range("2020-01-01", periods=60)
    space = {"level": [500, 850], "lat": [0.0], "lon": [0.0]}
    runs = {"init": days[:30], "lead": pd.to_timedelta(np.arange(1, 31), "D"), **space}
    truth = xr.Dataset({"t": (["time", *space], np.zeros((60, 2, 1, 1)))}, {"time": days, **space})
    errors = 10 + rng.standard_normal((30, 30, 2, 1, 1))
    errors[:, :, 1, 0, 0] = 10 + make_ar1_series(7, 0.9, 30, 30).T
    forecasts = {
        name: xr.Dataset({"t": (list(runs), values)}, runs)
        for name, values in (("new", errors), ("old", np.full_like(errors, 11)))
    }

    def compute_p_values(**options):
        rows = get_candidate_rows(
            verify.compare(
                truth=truth,
                forecasts=forecasts,
                baseline="old",
                metrics="mae",
                significance={"test": "spectral"},
                **options,
            )
        )
        return rows.p_value[rows.level == 500].to_numpy()

    together = compute_p_values()
    alone = [spectral.compute_p_values(11 - series[None])[0] for series in errors[:, :, 0, 0, 0].T]
    assert compute_p_values(leads="24h") == pytest.approx(alone[0], rel=1e-3)
    assert np.median(together) < np.median(alone) / 2
    monkeypatch.setattr(sum_loading, "SUBSET_BYTES", 1)
    assert compute_p_values() == pytest.approx(together, rel=1e-12, abs=0)
