"""Weighted histograms of forecast and truth values."""

import numpy as np

from verify.kernels.jit import compile_inner, compile_kernel


@compile_inner
def _count_edges_reached(edges: np.ndarray, value: float) -> int:
    count = 0
    for index in range(len(edges)):
        count += value >= edges[index]
    return count


@compile_kernel
def sum_histograms(
    values: np.ndarray,
    rows: np.ndarray,
    member_counts: np.ndarray,
    edges: np.ndarray,
    truth_values: np.ndarray,
    truth_rows: np.ndarray,
    truth_edges: np.ndarray,
    is_joint: bool,
    valid: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each point's weight to `out` (case, group, bin), divided equally between the members.

    The last axis is (forecast bin, truth bin) if `is_joint`, and otherwise (forecast or truth, bin).
    """
    bin_count = len(edges) + 1
    for case in range(len(rows)):
        mask, truth = valid[masks[case]], truth_values[truth_rows[case, 0]]
        for run in range(len(runs)):
            totals = out[case, runs[run, 2]]
            for point in range(runs[run, 0], runs[run, 1]):
                if not mask[point]:
                    continue
                truth_bin = _count_edges_reached(truth_edges, truth[point])
                share = weights[point] / member_counts[case]
                for member in range(member_counts[case]):
                    forecast_bin = _count_edges_reached(edges, values[rows[case, member], point])
                    totals[forecast_bin * bin_count + truth_bin if is_joint else forecast_bin] += share
                if not is_joint:
                    totals[bin_count + truth_bin] += weights[point]
