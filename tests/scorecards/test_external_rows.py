"""Published scores in a plain table, beside computed ones."""

import numpy as np
import pandas as pd
import pytest

import scorecards
import verify
from scorecards.api import build_card
from scorecards.card.external import BETTER_BY_METRIC
from tests.support.builders import make_forecast, make_truth
from verify.metrics.base import get_registered_metrics

PUBLISHED = pd.DataFrame(
    {"system": "paper", "variable": "t", "metric": ["RMSE", "bias"], "lead_hours": 24, "value": [1.5, -1]}
)


@pytest.fixture(scope="module")
def scores():
    truth = np.random.default_rng(0).standard_normal((12, 2, 2))
    forecasts = {"new": make_forecast(truth + 1), "old": make_forecast(truth + 2)}
    metrics = ["rmse", "bias", {"csi": {"thresholds": 0}}]
    return verify.compare(
        truth=make_truth(truth), forecasts=forecasts, baseline="old", metrics=metrics
    ).scores


def get_external_rows(*tables):
    return build_card(pd.concat(tables)).cells.scores.query("external").set_index("metric")


@pytest.mark.parametrize("systems", [["new", "old"], ["new"]])
def test_external_rows_are_compared_but_not_tested(scores, systems):
    rows = get_external_rows(scores[scores["system"].isin(systems)], PUBLISHED.assign(verdict="better"))
    assert rows.loc["rmse", ["system", "verdict", "units"]].tolist() == ["paper (external)", "untested", "K"]
    assert rows.loc["rmse", "shade"] == pytest.approx(25)
    assert rows.loc["bias", "difference"] == pytest.approx(-3)
    assert rows.loc["bias", ["gain", "verdict"]].isna().all()


def test_a_computed_value_has_the_same_colour_when_it_is_external(scores):
    computed = scores.query("system == 'new' and metric != 'bias'")
    published = computed[["system", "variable", "metric", "threshold", "lead_hours", "value"]]
    assert get_external_rows(scores, published)["shade"].tolist() == pytest.approx(computed["shade"].tolist())


def test_the_sample_is_that_of_the_computed_rows(scores):
    assert (
        build_card(pd.concat([scores, PUBLISHED])).sample_description == build_card(scores).sample_description
    )


def test_orientations_agree_with_the_metrics():
    assert {name: get_registered_metrics()[name].better for name in BETTER_BY_METRIC} == BETTER_BY_METRIC


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["operational", "heatmap", "league"])
@pytest.mark.parametrize("is_alone", [False, True])
def test_every_layout_marks_external_rows(scores, layout, is_alone):
    table = PUBLISHED if is_alone else pd.concat([scores, PUBLISHED])
    for text in (scorecards.markdown(table, layout=layout), scorecards.latex(table, layout=layout)):
        assert "paper (external)" in text.replace("\\", "")
        assert ("Published scores" if is_alone else "so they are not tested") in text
        assert "No point was valid" not in text
    assert scorecards.draw(table, layout=layout).axes


@pytest.mark.parametrize(
    ("published", "message"),
    [
        (PUBLISHED.drop(columns="lead_hours"), "has no lead_hours"),
        (PUBLISHED.drop(columns="value"), "has a value"),
        (PUBLISHED.assign(value="1,5"), 'the value "1,5"'),
        (PUBLISHED.assign(units="degF"), 'the computed ones have "K"'),
        (PUBLISHED.assign(better="up"), "Valid values: lower, higher"),
    ],
)
def test_invalid_rows_name_the_column(scores, published, message):
    with pytest.raises(ValueError, match=message):
        scorecards.draw(pd.concat([scores, published]))


@pytest.mark.parametrize(
    ("threshold", "options", "expected"),
    [
        (5.000000000005, np.nan, "CSI > 5 K"),
        (1e-300, "below", "CSI ≤ 0 K"),
        (5, np.nan, "CSI ≥ 5 K"),
    ],
)
def test_a_threshold_with_the_offset_of_an_import_is_labelled_as_strict(scores, threshold, options, expected):
    rows = scores.query("metric == 'csi'").assign(threshold=threshold, options=options)
    assert build_card(rows).cells.facets["score"].iloc[0] == expected
