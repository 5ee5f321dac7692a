"""Fast sums of time series at single points.

The kernels have a fixed cost for each field, which dominates when a field has only a few points. Such
series are therefore folded: their time axis is treated as the points of one long field.
"""

import math

import numpy as np

from regions.grids import Grid, PointGrid
from verify.core.field_batch import FieldBatch
from verify.engine.arrays.field_sums import sum_fields
from verify.kernels.validity import MAX_VALID_MAGNITUDE
from verify.metrics.base import Statistic, Sums
from verify.metrics.categorical import ContingencyTable
from verify.metrics.continuous import PointErrors
from verify.metrics.ensemble import MemberDistances, MemberVariance, QuantileLoss, SpreadAndError
from verify.metrics.moments import JointMoments
from verify.metrics.multicategory import ConfusionMatrix
from verify.metrics.pooling import TailDistances
from verify.metrics.probabilities import ProbabilityStatistic, RankedErrors
from verify.metrics.ranks import RankHistogram
from verify.metrics.sample import ValidatedBatch

# Fields with at most this many points are folded.
MAX_FOLDED_POINTS = 16
# Ensemble series shorter than this are summed across series instead, one time at a time.
MIN_FOLDED_LENGTH = 64
# The statistics whose sums are additive over points as well as over times.
POINTWISE_STATISTICS = (
    *(PointErrors, JointMoments, ContingencyTable, ConfusionMatrix, ProbabilityStatistic, RankedErrors),
    *(MemberDistances, TailDistances, QuantileLoss, SpreadAndError, MemberVariance, RankHistogram),
)


def is_additive(statistic: Statistic) -> bool:
    """Return whether partial sums can be added before the sums of all times are known."""
    return type(statistic).prepare_for_pooling is Statistic.prepare_for_pooling


def can_fold_series(statistic: Statistic, grid: Grid, member_count: int) -> bool:
    is_small = math.prod(grid.shape) <= MAX_FOLDED_POINTS
    return (
        is_small
        and isinstance(statistic, POINTWISE_STATISTICS)
        and (member_count == 1 or is_additive(statistic))
    )


def sum_series(statistic: Statistic, forecast: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> Sums:
    """Reduce (series, time, member, point) arrays to sums of (series, ...). Weights are broadcast."""
    series_count, time_count, member_count, point_count = forecast.shape
    length = time_count * point_count
    if member_count > 1 and _has_partial_ensembles(forecast):
        # A missing member only shrinks that time's ensemble, but in a folded field it would exclude the time.
        by_time = sum_fields(statistic, PointGrid((point_count,)), forecast, truth, weights, axes=2)
        return by_time.map_arrays(lambda values: values.sum(axis=1))
    arrays = forecast, truth, weights
    if member_count > 1 and length < min(series_count, MIN_FOLDED_LENGTH):
        transposed = (array.transpose(1, 3, 2, 0) for array in arrays)
        by_time = sum_fields(statistic, PointGrid((series_count,)), *transposed, axes=2, each_point=True)
        return by_time.map_arrays(lambda values: values.sum(axis=(0, 1)))
    return sum_fields(statistic, PointGrid((length,)), *(array.swapaxes(1, 2) for array in arrays), axes=1)


def _has_partial_ensembles(forecast: np.ndarray) -> bool:
    if not ValidatedBatch.from_batch(FieldBatch.from_array(forecast.ravel("K")[None, None])).has_gaps[0]:
        return False
    is_valid = np.abs(forecast) < MAX_VALID_MAGNITUDE
    return bool((is_valid.any(axis=2) != is_valid.all(axis=2)).any())
