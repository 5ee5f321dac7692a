import pytest

from verify.metrics.categorical import ContingencyTable
from verify.metrics.continuous import PointErrors
from verify.metrics.multicategory import ConfusionMatrix
from verify.metrics.study_statistics import ErrorProducts, TruthAmounts
from verify.planning import FIGURE_STATISTICS, list_figure_statistics, list_study_statistics
from verify.recipe.figures import FIGURE_NAMES, FigureKeys
from verify.recipe.studies import StudyKeys

CSI = {"csi": {"thresholds": [4, 1, 8, 16]}}


def test_every_figure_name_has_a_statistic_type():
    assert tuple(FIGURE_STATISTICS) == FIGURE_NAMES


@pytest.mark.parametrize(
    ("metric", "figures", "expected"),
    [
        (CSI, None, []),
        (CSI, "performance", [ContingencyTable(threshold) for threshold in (4, 1, 8)]),
        (CSI, {"draw": "performance", "thresholds": 16}, [ContingencyTable(16)]),
        (CSI, {"draw": "performance", "variables": "snow"}, []),
        (CSI, "confusion", [ConfusionMatrix((1, 4, 8))]),
        ("rmse", ["confusion", "pooled_crps", "cases"], [TruthAmounts()]),
    ],
)
def test_figure_statistics_use_the_thresholds_of_the_metrics(metric, figures, expected):
    recipe = FigureKeys.model_validate({"metrics": [metric], "figures": figures})
    assert list_figure_statistics(recipe, "rain") == expected


def test_study_statistics_are_limited_to_the_variables_of_each_study():
    config = {"blending": {"variables": "t"}, "experts": {"variable": "rain"}}
    studies = StudyKeys.model_validate({"studies": config}).studies
    assert list_study_statistics(studies, "t") == [ErrorProducts(), PointErrors()]
    assert list_study_statistics(studies, "rain") == [TruthAmounts()]
    assert list_study_statistics(studies, "wind") == []
