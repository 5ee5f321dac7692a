"""A kernel for the contingency tables of many thresholds, whose cost grows with the logarithm of their count.

A value's rank is the number of ascending thresholds that it reaches. The ranks of a forecast and of the truth
divide the thresholds into three ranges: hits, then false alarms or misses, then correct negatives. Each range
is added to a segment tree. Differences of cumulative sums would be simpler, but would leave rounding errors
where a count is exactly zero.
"""

import numpy as np

from verify.kernels.jit import compile_inner, compile_kernel

HITS, FALSE_ALARMS, MISSES, CORRECT_NEGATIVES = range(4)


@compile_inner
def _count_reached_limits(limits: np.ndarray, value: float) -> np.uint64:
    start, length = np.uint64(0), np.uint64(len(limits))
    while length > 1:
        half = length >> np.uint64(1)
        start += half * np.uint64(value >= limits[start + half])
        length -= half
    return start + np.uint64(value >= limits[start])


@compile_kernel
def sum_contingency_by_search(
    values: np.ndarray,
    rows: np.ndarray,
    limits: np.ndarray,
    truth_values: np.ndarray,
    truth_rows: np.ndarray,
    truth_limits: np.ndarray,
    trees: np.ndarray,
    valid: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write `out` (case, group, outcome × threshold). Each of M members has weight w / M.

    `limits` and `truth_limits` are ascending. `trees` is zeroed workspace of shape (group, outcome,
    2 × threshold + 1), in which node k has the children 2k and 2k + 1 and the leaves start at `len(limits)`.
    """
    count, one = np.uint64(len(limits)), np.uint64(1)
    for case in range(len(masks)):
        mask, truth = valid[masks[case]], truth_values[truth_rows[case, 0]]
        member_count = 0
        while member_count < rows.shape[1] and rows[case, member_count] >= 0:
            member_count += 1
        for run in range(len(runs)):
            tree = trees[runs[run, 2]]
            for p in range(runs[run, 0], runs[run, 1]):
                if not mask[p]:
                    continue
                weight, truth_rank = weights[p], _count_reached_limits(truth_limits, truth[p])
                for member in range(member_count):
                    rank = _count_reached_limits(limits, values[rows[case, member], p])
                    start, stop = min(rank, truth_rank), max(rank, truth_rank)
                    # These two ranges extend to an end of the thresholds, so they need only a histogram.
                    tree[HITS, start] += weight
                    tree[CORRECT_NEGATIVES, stop] += weight
                    outcome = FALSE_ALARMS if rank > truth_rank else MISSES
                    start, stop = start + count, stop + count
                    while start < stop:
                        tree[outcome, start] += weight * (start & one)
                        tree[outcome, stop - one] += weight * (stop & one)
                        start, stop = (start + one) >> one, stop >> one
        for group in range(len(trees)):
            _flush_tree(trees[group], max(member_count, 1), out[case, group])


@compile_inner
def _flush_tree(tree: np.ndarray, member_count: int, out: np.ndarray) -> None:
    """Write each threshold's sums to `out`, and zero `tree`."""
    count = tree.shape[1] // 2
    for outcome in range(FALSE_ALARMS, MISSES + 1):
        for node in range(2, 2 * count):
            tree[outcome, node] += tree[outcome, node // 2]
        for k in range(count):
            out[outcome * count + k] = tree[outcome, count + k] / member_count
    hits = correct_negatives = 0.0
    for k in range(count):
        hits += tree[HITS, count - k]
        correct_negatives += tree[CORRECT_NEGATIVES, k]
        out[HITS * count + count - 1 - k] = hits / member_count
        out[CORRECT_NEGATIVES * count + k] = correct_negatives / member_count
    for outcome in range(len(tree)):
        for node in range(tree.shape[1]):
            tree[outcome, node] = 0.0
