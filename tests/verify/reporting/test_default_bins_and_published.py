"""The default bins of Q–Q plots, and the recipe's tables of published scores."""

import numpy as np
import pandas as pd
import pytest
from builders import make_forecast, make_truth

import verify
from verify.recipe.bins import MAX_BINS, get_default_edges

VALUES = 280 + 5 * np.random.default_rng(0).standard_normal((3, 20, 20))
HEADER = "system,variable,metric,lead_hours,value\n"


def compare(units="K", **keys):
    forecasts = {"new": make_forecast(VALUES + 2, units), "old": make_forecast(VALUES + 4, units)}
    return verify.compare(
        truth=make_truth(VALUES, units),
        forecasts=forecasts,
        baseline="old",
        metrics="rmse",
        workers=1,
        **keys,
    )


@pytest.mark.parametrize(
    ("variable", "units", "expected_range"),
    [
        ("t2m", "K", (193.15, 323.15)),
        ("t", "degF", (-112, 122)),
        ("tp", "m", (1e-4, 1)),
        ("precipitation_rate", "kg m-2 s-1", (0.1 / 3600, 1000 / 3600)),
        ("msl", "Pa", (94_000, 106_000)),
        ("10m_wind_speed", "km/h", (-108, 144)),
        ("u", "m s**-1", (-60, 100)),
    ],
)
def test_default_edges_are_in_the_variable_units(variable, units, expected_range):
    edges = get_default_edges(variable, units)
    assert (edges[0], edges[-1]) == pytest.approx(expected_range, rel=1e-5)
    assert len(edges) <= MAX_BINS + 1 and (np.diff(edges) > 0).all()


def test_an_unknown_quantity_needs_bins():
    with pytest.raises(verify.InputError, match='qq has no default bin edges for "t"'):
        compare("m", figures="qq")


@pytest.mark.slow
def test_a_run_draws_default_bins_and_published_scores(tmp_path):
    (tmp_path / "paper.csv").write_text(HEADER.title().replace(",", ";") + "Paper;t;RMSE;24;3\n")
    card = {"published": tmp_path / "paper.csv", "formats": "md", "layout": "league"}
    conditions = {"cold": {"variable": "t", "max": 280}}
    figures = ["qq", "joint_histogram"]
    result = compare(out=tmp_path / "out", figures=figures, card=card, conditions=conditions)
    assert "Paper (external)" in (tmp_path / "out/scorecard.md").read_text().replace("\\", "")
    assert set(result.scores["system"]) == {"new", "old"}
    points = pd.read_csv(tmp_path / "out/tables/qq-t.csv")
    points = points[points["system"] == "new"]
    np.testing.assert_allclose(points["x"], np.quantile(VALUES, points["probability"]), atol=2)
    np.testing.assert_allclose(points["y"] - points["x"], 2, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("system,variable,value\nPaper,t,3\n", "has no column metric"),
        (HEADER + "Paper,t,rmse,24h,3\n", 'the lead_hours "24h" is not a number'),
        (HEADER + "Paper,temp,rmse,24,3\n", 'the variable "temp" is not in this run'),
        (HEADER + ",t,rmse,24,3\n", "has no system"),
    ],
)
def test_an_invalid_table_is_an_input_error(tmp_path, text, message):
    (tmp_path / "paper.csv").write_text(text)
    with pytest.raises(verify.InputError, match=f"paper.csv: .*{message}"):
        compare(out=tmp_path / "out", card={"published": tmp_path / "paper.csv"})
