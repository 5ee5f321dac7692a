import numpy as np
import pytest
from builders import make_forecast, make_truth

import scorecards
import verify
from verify.scoring.damping import DAMPING_NOTE

SIGNAL, NOISE, OTHER_NOISE = np.random.default_rng(0).standard_normal((3, 30, 8, 8))
BASELINE = 0.6 * SIGNAL + 0.8 * NOISE + 0.1


@pytest.fixture(scope="module")
def result():
    anomalies = {"base": BASELINE, "damped": 0.7 * BASELINE, "skilful": 0.8 * SIGNAL + 0.6 * OTHER_NOISE}
    anomalies["skilful_and_damped"] = 0.8 * anomalies["skilful"]
    return verify.compare(
        truth=make_truth(280 + SIGNAL),
        forecasts={name: make_forecast(280 + values) for name, values in anomalies.items()},
        baseline="base",
        climatology=make_truth(np.full((8, 8), 280.0)).isel(time=0, drop=True),
        metrics=["rmse", "information_error", "noise_error", "stde"],
    )


def test_only_the_gain_of_the_damped_copy_is_flagged(result):
    rows = result.scores.query("metric == 'rmse' and system != 'base'").set_index("system")
    assert list(rows["verdict"]) == ["better"] * 3
    assert rows["note"].dropna().to_dict() == {"damped": DAMPING_NOTE}
    assert ["damping" in sentence for sentence in result.verdicts] == [True, False, False]
    assert [remark.split()[0] for remark in result.remarks if "damping" in remark] == ["damped"]


def test_information_and_noise_errors_match_their_definitions(result):
    values = result.scores.pivot(index="system", columns="metric", values="value")
    forecast, truth = BASELINE - BASELINE.mean(), SIGNAL - SIGNAL.mean()
    information = (forecast * truth).mean() / truth.var()
    assert values.loc["base", "information_error"] == pytest.approx(abs(1 - information) * truth.std())
    assert values.loc["base", "noise_error"] == pytest.approx((forecast - information * truth).std())
    np.testing.assert_allclose(np.hypot(values["information_error"], values["noise_error"]), values["stde"])


def test_card_marks_the_flagged_cell(result):
    rows = [line for line in scorecards.markdown(result.scores).splitlines() if line.startswith("|")]
    assert sum(row.count("°") for row in rows) == 1
