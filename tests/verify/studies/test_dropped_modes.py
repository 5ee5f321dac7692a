"""Synthetic rain of two kinds, and generators that know one or both."""

import numpy as np
import pandas as pd
import pytest
from builders import DAY, START, make_ensemble, make_forecast, make_truth

import verify
from verify.core.errors import InputError

CASE_COUNT = 200


def make_rain(rng, storms):
    """Widespread light rain, or a few violent cells."""
    shape = (len(storms), 12, 12)
    light, cells = rng.gamma(2, 0.5, shape), rng.gamma(4, 5, shape) * (rng.random(shape) < 0.15)
    return np.where(storms[:, None, None], cells, light) * rng.lognormal(0, 0.2, (len(storms), 1, 1))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rng, directory = np.random.default_rng(0), tmp_path_factory.mktemp("modes")
    storms = rng.random(CASE_COUNT) < 0.25
    days = pd.date_range(START + DAY, periods=CASE_COUNT)
    kinds = pd.DataFrame({"time": days, "kind": np.where(storms, "storm", "light")})
    kinds.to_csv(directory / "kinds.csv", index=False)
    wild = make_rain(rng, storms)
    wild[::10] += 6
    forecasts = {
        "whole": make_ensemble([make_rain(rng, rng.random(CASE_COUNT) < 0.25) for _ in range(3)], "mm"),
        "stormless": make_ensemble([make_rain(rng, np.zeros(CASE_COUNT, bool)) for _ in range(2)], "mm"),
        "wild": make_forecast(wild, "mm"),
    }
    result = verify.compare(
        truth=make_truth(make_rain(rng, storms), "mm"),
        forecasts=forecasts,
        metrics=["mae"],
        strata=[{"kind": directory / "kinds.csv"}],
        studies={"dropped_modes": {"wet": 0.1}},
        out=directory / "out",
    )
    return result, days[storms]


@pytest.mark.slow
def test_a_withheld_kind_of_storm_is_found(run):
    result, storm_days = run
    study = result.studies["dropped_modes"]
    assert study["dropped modes"].set_index("system").p_value["stormless"] < 0.01
    dropped = study["dropped cases"].query("system == 'stormless'").valid_time
    assert dropped.isin(storm_days).mean() > 0.8
    assert storm_days.isin(dropped).mean() > 0.8
    assert "differ from the observed" in study.sentences[1]
    assert list(result.folder.glob("figures/dropped-modes-*.png"))


def test_nothing_is_found_where_nothing_is_withheld(run):
    study = run[0].studies["dropped_modes"]
    whole = study["dropped modes"].set_index("system").loc["whole"]
    assert (whole.dropped, whole.unrealistic) == (0, 0)
    assert "cannot be told from the observed" in study.sentences[0]


def test_unrealistic_fields_are_found(run):
    unrealistic = run[0].studies["dropped_modes"]["unrealistic samples"].query("system == 'wild'")
    planted = (unrealistic["init"] - START).dt.days % 10 == 0
    assert planted.sum() >= 15
    assert planted.mean() > 0.8


def test_the_share_of_a_label_comes_from_the_sums_alone(run):
    study = verify.study(run[0].folder, "dropped_modes", wet=0.1, witnesses=2)
    shares = study["label shares"].query("label == 'storm'").set_index("system").model_share
    assert shares["whole"] == pytest.approx(0.25, abs=0.06)
    assert shares["stormless"] < 0.05


def test_features_that_were_not_summed_are_refused(run):
    with pytest.raises(InputError, match="lack these features"):
        verify.study(run[0].folder, "dropped_modes", wet=5)


def run_small_study(truth, forecast, **keys):
    fields = {"truth": make_truth(truth), "forecasts": {"model": make_forecast(forecast)}}
    return verify.compare(**fields, metrics=["mae"], studies={"dropped_modes": keys}).studies["dropped_modes"]


def test_features_are_of_the_common_sample():
    truth = np.random.default_rng(0).gamma(1, 1, (12, 5, 5))
    forecast = truth.copy()
    forecast[:, 0] = np.nan
    study = run_small_study(truth, forecast, wet=1)
    features, common_sample = study["features"].set_index("feature").observed, truth[:, 1:].reshape(12, -1)
    assert features["mean"] == pytest.approx(common_sample.mean())
    assert features["area at or above 1"] == pytest.approx((common_sample >= 1).mean())
    assert features["90th percentile"] == pytest.approx(np.sort(common_sample)[:, 17].mean())
    assert study["dropped modes"].divergence.item() == pytest.approx(0, abs=1e-12)


def test_a_wave_falls_in_its_band():
    wave = np.broadcast_to(np.sin(2 * np.pi * np.arange(64) / 16), (10, 64, 64))
    bands = run_small_study(wave, wave)["features"].observed.tail(3)
    np.testing.assert_allclose(bands, [0, np.sqrt(0.5), 0], atol=0.01)


def test_own_embeddings_and_no_solution(tmp_path):
    (tmp_path / "own.py").write_text("def embed(field):\n    return [field[0, 0], field.max()]\n")
    truth = np.random.default_rng(0).random((40, 3, 3))
    study = run_small_study(truth, truth + 5, features=f"{tmp_path}/own.py:embed", moments="mean")
    np.testing.assert_allclose(study["features"].observed, [truth[:, 0, 0].mean(), truth.max((1, 2)).mean()])
    assert study["dropped modes"][["fit", "divergence"]].to_numpy().tolist() == [["outside hull", np.inf]]
    assert "outside hull" in study.sentences[0]


def test_drizzle_is_found_in_a_feature_that_the_truth_never_varies():
    dry = np.zeros((60, 3, 3))
    summary = run_small_study(dry, dry + 0.5)["dropped modes"]
    assert summary.fit.item() == "outside hull"
    assert summary.p_value.item() < 0.01
