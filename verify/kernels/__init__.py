"""Numba kernels on plain arrays. They are serial and release the GIL, and dask runs them in parallel.

The kernels share these argument names:
    values, forecast, truth: Fields as (row, point).
    rows: The row of each (case, member), or -1 for a missing member.
    valid, masks: `valid[masks[case]]` marks the points of a case that are scored.
    weights: The weight of each point.
    runs: The (start, stop, group) of consecutive points that belong to the same set of regions.
    out: The array that receives the result. Sums are added to it, usually as (case, group, sum).

In formulas, f is the forecast, y the truth and w the weight.

Numba's cache detects a change only in a kernel's own file. Delete `__pycache__` after editing `jit.py`, or a
function or constant of `validity.py` that other kernels use. Kernels take their workspace as arguments where
possible, because each NumPy call inside one adds to the compilation time.
"""
