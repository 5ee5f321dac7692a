"""Converts the means in MET's lines to the sums of this package's statistics.

A line's weight is its TOTAL. A component that a line does not determine is NaN, so that a metric that
needs it has no value.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from verify.exchange.met.line_labels import EVENT_LINE_TYPES, parse_event, parse_window
from verify.metrics.anomalies import AnomalyCovariances, AnomalyMoments, AnomalyProducts
from verify.metrics.base import Array, Statistic, Sums
from verify.metrics.categorical import ContingencyTable
from verify.metrics.continuous import PointErrors
from verify.metrics.ensemble import MemberDistances, MemberVariance, SpreadAndError
from verify.metrics.fractions import NeighborhoodFractions
from verify.metrics.gradients import GradientErrors
from verify.metrics.moments import JointMoments
from verify.metrics.wind import VectorErrors

# The rounding error of FFBAR − FBAR² per unit of FBAR, at MET's default of five decimals.
VARIANCE_TOLERANCE = 1.5e-5
# Each statistic's components, divided by TOTAL.
StatisticMeans = Iterator[tuple[Statistic, dict[str, Array]]]


@dataclass(frozen=True, eq=False)
class LineSums:
    """One statistic's sums, with one row for each of `lines`."""

    statistic: Statistic
    lines: pd.DataFrame
    sums: Sums


def _get_columns(lines: pd.DataFrame, names: str) -> list[Array]:
    return [lines[name].to_numpy() for name in names.split()]


def _convert_scalar_means(lines: pd.DataFrame) -> StatisticMeans:
    f, y, fy, ff, yy, absolute = _get_columns(lines, "FBAR OBAR FOBAR FFBAR OOBAR MAE")
    one = np.ones(len(lines))
    # MET rounds its output, so a small difference of its means can be negative.
    squared = np.maximum(ff - 2 * fy + yy, 0)
    yield PointErrors(), {"weight": one, "signed": f - y, "absolute": absolute, "squared": squared}
    between = np.column_stack([f * f, y * y, f * y])
    first, within = np.column_stack([f, y]), np.column_stack([ff, yy, fy]) - between
    varies = within[:, :2] > VARIANCE_TOLERANCE * np.minimum(np.abs(first), first**2)
    within *= np.column_stack([varies, varies.all(axis=1)])
    yield JointMoments(), {"weight": one, "first": first, "within": within, "between": between}


def _convert_anomaly_means(lines: pd.DataFrame) -> StatisticMeans:
    a, b, ab, aa, bb = _get_columns(lines, "FABAR OABAR FOABAR FFABAR OOABAR")
    uncentred = {"weight": np.ones(len(lines)), "forecast": aa, "truth": bb, "product": ab}
    variances = {"forecast": np.maximum(aa - a * a, 0), "truth": np.maximum(bb - b * b, 0)}
    for centred, means in ((False, uncentred), (True, uncentred | variances | {"product": ab - a * b})):
        yield AnomalyMoments(centred), means
        yield AnomalyProducts(centred), means
    yield AnomalyCovariances(), uncentred | {"forecast_total": a, "truth_total": b}


def _convert_vector_means(lines: pd.DataFrame) -> StatisticMeans:
    fy, ff, yy = _get_columns(lines, "UVFOBAR UVFFBAR UVOOBAR")
    yield VectorErrors(), {"weight": np.ones(len(lines)), "squared": np.maximum(ff - 2 * fy + yy, 0)}


def _convert_gradient_means(lines: pd.DataFrame) -> StatisticMeans:
    yield GradientErrors(), dict(zip(("error", "largest"), _get_columns(lines, "EGBAR MGBAR"), strict=True))


def _convert_counts(lines: pd.DataFrame) -> StatisticMeans:
    event = parse_event(lines["FCST_THRESH"].iloc[0])
    assert event is not None
    # From MET 12.0, the cells can be sums of area weights.
    counts = np.array(_get_columns(lines, "FY_OY FY_ON FN_OY FN_ON"))
    fractions = counts / np.where(counts.any(axis=0), counts.sum(axis=0), 1)
    names = ("hits", "false_alarms", "misses", "correct_negatives")
    yield ContingencyTable(event.threshold, below=event.below), dict(zip(names, fractions, strict=True))


def _convert_fraction_scores(lines: pd.DataFrame) -> StatisticMeans:
    event, window = parse_event(lines["FCST_THRESH"].iloc[0]), parse_window(lines["INTERP_PNTS"].iloc[0])
    assert event is not None
    error, score, base_rate = _get_columns(lines, "FBS FSS O_RATE")
    # FSS = 1 − FBS / reference does not determine the reference of a perfect forecast, which is 2⟨P_y²⟩.
    # That is 2·O_RATE for single points, and at least 2·O_RATE² otherwise.
    perfect_reference = 2 * base_rate ** (1 if window == 1 else 2)
    reference = np.where(score < 1, error / np.where(score < 1, 1 - score, 1), perfect_reference)
    means = {"error": error, "reference": reference, "observed": base_rate, "weight": np.ones(len(lines))}
    yield NeighborhoodFractions(event.threshold, window, below=event.below), means


def _convert_ensemble_scores(lines: pd.DataFrame) -> StatisticMeans:
    members, signed, absolute, rmse, spread = _get_columns(lines, "N_ENS ME MAE RMSE SPREAD")
    ecdf_crps, fair_crps, mean_difference = _get_columns(lines, "CRPS_EMP CRPS_EMP_FAIR SPREAD_MD")
    one, has_spread = np.ones(len(lines)), members > 1
    yield PointErrors(), {"weight": one, "signed": signed, "absolute": absolute, "squared": rmse**2}
    # Only the differences of these components matter, so `ecdf` can be 0 where SPREAD_MD is absent.
    ecdf = np.nan_to_num(mean_difference * (members - 1) / (2 * members))
    fair = np.where(has_spread, ecdf + ecdf_crps - fair_crps, 0)
    yield MemberDistances(), {"weight": one, "distance": ecdf_crps + ecdf, "fair": fair, "ecdf": ecdf}
    variance = np.where(has_spread, spread**2, 0)
    yield MemberVariance(), {"weight": one * has_spread, "variance": variance}
    yield SpreadAndError(), {"variance": variance * (members + 1) / members, "squared": rmse**2 * has_spread}


# In ascending order of precedence, for a statistic that two line types give.
CONVERTERS: dict[str, Callable[[pd.DataFrame], StatisticMeans]] = {
    "SL1L2": _convert_scalar_means,
    "SAL1L2": _convert_anomaly_means,
    "VL1L2": _convert_vector_means,
    "GRAD": _convert_gradient_means,
    "CTC": _convert_counts,
    "NBRCNT": _convert_fraction_scores,
    "ECNT": _convert_ensemble_scores,
}


def list_setting_columns(line_type: str) -> list[str]:
    """Return the header columns that are settings of the line type's statistic."""
    if line_type not in EVENT_LINE_TYPES:
        return []
    return ["FCST_THRESH", "INTERP_PNTS"] if line_type == "NBRCNT" else ["FCST_THRESH"]


def iter_line_sums(lines: pd.DataFrame, line_type: str) -> Iterator[LineSums]:
    """Yield the sums of every statistic that the labelled `lines` determine."""
    for _, group in lines.groupby(["LINE_TYPE", *list_setting_columns(line_type)], observed=True):
        total = group["TOTAL"].to_numpy()
        for statistic, means in CONVERTERS[line_type](group):
            sums = {name: (values.T * total).T for name, values in means.items()}
            yield LineSums(statistic, group, statistic.sums_type(**sums))
