"""The report's names of conditions and its mark of damping gains, in a browser."""

import numpy as np
import pytest
from builders import make_forecast, make_truth

import verify

pytestmark = pytest.mark.slow


def test_conditions_are_named_and_damping_gains_are_marked(browser, tmp_path):
    signal, noise = np.random.default_rng(0).standard_normal((2, 30, 8, 8))
    baseline = 0.6 * signal + 0.8 * noise
    verify.compare(
        truth=make_truth(280 + signal),
        forecasts={"base": make_forecast(280 + baseline), "damped": make_forecast(280 + 0.7 * baseline)},
        baseline="base",
        climatology=make_truth(np.full((8, 8), 280.0)).isel(time=0, drop=True),
        metrics=["rmse", "mae"],
        conditions={"cold": {"variable": "t", "max": 280}},
        out=tmp_path,
    )
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    page.wait_for_selector("#card [data-row]")
    rows = page.locator("#card tr:has(.damping) .row-header").all_inner_texts()
    assert [text.split()[-1] for text in rows] == ["RMSE"]
    assert page.locator("#legend .damping").count() == 1
    text = page.inner_text("main")
    assert "Within single conditions" in text and "strata" not in text.lower()
    assert page.inner_text("label:has([name=stratum])").startswith("Condition")
    page.close()
