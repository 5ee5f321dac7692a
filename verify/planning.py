"""Selection of the statistics that figures and studies need in addition to those of the metrics.

The engine sums these statistics, and scoring and the studies look them up in the store. Both sides call
this module, so that they agree on the statistics' keys.
"""

from collections.abc import Sequence

from verify.core.auxiliary import CLIMATOLOGY
from verify.core.validators import deduplicate_items
from verify.metrics.anomalies import AnomalyMoments
from verify.metrics.base import Statistic
from verify.metrics.categorical import ContingencyTable
from verify.metrics.continuous import PointErrors
from verify.metrics.events import Event, EventStatistic, Threshold
from verify.metrics.features import FieldFeatures
from verify.metrics.fractions import FractionsByScale, NeighborhoodFractions
from verify.metrics.histograms import JointHistogram, MarginalHistograms
from verify.metrics.moments import JointMoments
from verify.metrics.multicategory import ConfusionMatrix
from verify.metrics.pooling import PooledDistances
from verify.metrics.probabilities import ProbabilityTable
from verify.metrics.ranks import RankHistogram
from verify.metrics.spectra import PowerSpectrum
from verify.metrics.study_statistics import ErrorProducts, MemberErrors, TruthAmounts
from verify.recipe.figures import FigureKeys
from verify.recipe.schema import Recipe
from verify.recipe.studies import DroppedModesConfig, StudiesConfig, StudyScope

# The type of statistic that each figure is drawn from. None: the figure uses only the score table.
FIGURE_STATISTICS: dict[str, type[Statistic] | None] = {
    "scores": None,
    "spectra": PowerSpectrum,
    "fss": FractionsByScale,
    "pooled_crps": PooledDistances,
    "performance": ContingencyTable,
    "reliability": ProbabilityTable,
    "roc": ProbabilityTable,
    "precision_recall": ProbabilityTable,
    "value": ProbabilityTable,
    "rank_histogram": RankHistogram,
    "confusion": ConfusionMatrix,
    "diurnal": PointErrors,
    "qq": MarginalHistograms,
    "joint_histogram": JointHistogram,
    "cases": TruthAmounts,
}
# The metrics whose gains are compared with those of a damped baseline.
DAMPING_METRICS = ("rmse", "mse")
DEFAULT_EVENT_COUNT = 3
DEFAULT_POOL_SIZES = (1, 4, 16, 64)


def list_figure_statistics(recipe: FigureKeys, variable: str, units: str | None = None) -> list[Statistic]:
    """Return the statistics of all figures that are drawn for `variable`."""
    return [
        statistic
        for figure in recipe.list_figures(variable)
        for statistic in get_statistics_for_figure(recipe, figure, variable, units)
    ]


def get_statistics_for_figure(
    recipe: FigureKeys, figure: str, variable: str, units: str | None
) -> list[Statistic]:
    """Return the metrics' statistics that suit `figure`, or else new ones at the metrics' thresholds."""
    if (statistic_type := FIGURE_STATISTICS[figure]) is None:
        return []
    if figure == "diurnal":
        return [JointMoments(), PointErrors()]
    if issubclass(statistic_type, MarginalHistograms | JointHistogram):
        bins = recipe.figures.get_bin_edges(variable, units)
        return [statistic_type(tuple(bins))] if bins else []
    thresholds = recipe.figures.thresholds
    metric_statistics = deduplicate_items([spec.statistic for spec in recipe.list_metric_specs(variable)])
    reusable = [statistic for statistic in metric_statistics if type(statistic) is statistic_type]

    if statistic_type is FractionsByScale and not reusable:
        fractions = [item for item in metric_statistics if isinstance(item, NeighborhoodFractions)]
        # FSS at several neighborhood sizes already gives a curve.
        if len({item.window for item in fractions}) > 1:
            events, convention = _select_events(fractions, thresholds), fractions[0].convention
            return [item for item in fractions if item.event in events and item.convention == convention]
    if issubclass(statistic_type, EventStatistic):
        first_by_event = {item.event: item for item in reversed(reusable) if isinstance(item, EventStatistic)}
        events = _select_events(reusable if reusable and not thresholds else metric_statistics, thresholds)
        # A diagram that is drawn by default adds no statistics.
        if figure not in recipe.requested_figures:
            return [first_by_event[event] for event in events if event in first_by_event]
        return [
            first_by_event.get(event) or statistic_type(event.threshold, below=event.below)
            for event in events
        ]
    if reusable:
        return reusable

    events = _select_events(metric_statistics, thresholds)
    if statistic_type is PooledDistances:
        sizes = DEFAULT_POOL_SIZES if events else ()
        return [PooledDistances(size, pooling) for pooling in ("mean", "max") for size in sizes]
    if statistic_type is ConfusionMatrix:
        edges = sorted({event.threshold for event in events if not isinstance(event.threshold, str)})
        return [ConfusionMatrix(tuple(edges))] if edges else []  # type: ignore[arg-type]
    return [statistic_type()]


def _select_events(statistics: Sequence[Statistic], thresholds: list[Threshold]) -> list[Event]:
    """Return the events of `statistics` at `thresholds`, or the first few if `thresholds` is empty."""
    events = deduplicate_items([item.event for item in statistics if isinstance(item, EventStatistic)])
    if thresholds:
        return [event for event in events if event.threshold in thresholds]
    return events[:DEFAULT_EVENT_COUNT]


def list_damping_statistics(recipe: Recipe, variable: str) -> list[Statistic]:
    """Return the statistics that show whether damping the baseline would give a system's RMSE gain."""
    has_comparison = recipe.climatology is not None and len(set(recipe.systems) - {CLIMATOLOGY}) > 1
    if has_comparison and any(
        spec.metric.name in DAMPING_METRICS for spec in recipe.list_metric_specs(variable)
    ):
        return [AnomalyMoments()]
    return []


def list_study_statistics(studies: StudiesConfig, variable: str) -> list[Statistic]:
    """Return the statistics that the requested studies need for `variable`."""
    statistics: list[Statistic] = []
    if studies.blending and _is_in_scope(variable, studies.blending):
        statistics += [ErrorProducts(), PointErrors()]
    if studies.why and _is_in_scope(variable, studies.why):
        statistics += [PointErrors(), JointMoments(), MemberErrors()]
    if studies.dropped_modes and _is_in_scope(variable, studies.dropped_modes):
        statistics.append(build_feature_statistic(studies.dropped_modes, variable))
    if studies.experts and studies.experts.variable in (None, variable):
        statistics.append(TruthAmounts())
    return statistics


def build_feature_statistic(config: DroppedModesConfig, variable: str) -> FieldFeatures:
    """Return the statistic with the per-field features that the dropped-modes study compares."""
    return FieldFeatures.from_config(variable, config.region, config.wet, config.members, config.features)


def _is_in_scope(variable: str, scope: StudyScope) -> bool:
    return not scope.variables or variable in scope.variables
