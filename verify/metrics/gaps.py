"""Preparation of fields with missing points for a Fourier transform.

A step from data to 0 at the edge of a gap adds power at all short wavelengths. Narrow gaps are
therefore interpolated, and the field is tapered smoothly to 0 around wide gaps. Both operations
depend on the mask alone, so they are identical for the truth and every system.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from verify.metrics.base import Array

# A gap that contains no square of this side, in cells, is interpolated.
WIDE_GAP_CELLS = 5
# Interpolation removes short-wave power. Above this fraction of the points, the loss nears a factor of 2.
MAX_INTERPOLATED_FRACTION = 0.25
MIN_VALID_FRACTION = 0.5
# The taper around wide gaps is narrowed until it retains this fraction of the valid points' weight, along
# each axis of the transform.
MIN_RETAINED_FRACTION = 0.55
# Half-widths of the three moving averages that form that taper: a fraction of the axis, and a minimum.
TAPER_RADIUS_FRACTION, MIN_TAPER_RADIUS = 1 / 32, 1


@dataclass(frozen=True, eq=False)
class GapCorrection:
    """The interpolation and taper for one mask, on (row, column)."""

    taper: Array  # 0 in wide gaps, and wherever too few points are valid for a spectrum
    defined: Array  # True where a point is valid or interpolated
    interpolate: Callable[[Array], None]  # fills the narrow gaps of a flat field in place

    @classmethod
    def from_mask(
        cls, valid: Array, window: tuple[Array, Array], axes: tuple[int, ...], periodic: bool
    ) -> "GapCorrection":
        """Build the correction for a transform along `axes`.

        The taper of a gap-free field is the outer product of `window`, whose dtype the result has.
        """
        if valid.all():
            return cls(np.outer(*window), valid, lambda _: None)
        from scipy import ndimage

        mode = "wrap" if periodic else "nearest"
        # The points outside wide gaps are the morphological closing of the valid points.
        defined = ndimage.maximum_filter(valid, WIDE_GAP_CELLS, mode=mode, axes=axes)
        ndimage.minimum_filter(defined, WIDE_GAP_CELLS, output=defined, mode=mode, axes=axes)
        taper = _build_gap_taper(defined, window, axes, mode)
        narrow = defined & ~valid
        total, interpolated = _sum_products(axes, taper, taper), _sum_products(axes, taper, taper, narrow)
        usable = valid.mean(axes, keepdims=True) >= MIN_VALID_FRACTION
        usable &= (total > 0) & (interpolated <= MAX_INTERPOLATED_FRACTION * total)
        taper *= usable
        narrow &= usable
        return cls(taper, defined, _build_interpolator(narrow, defined, axes, periodic))


def _sum_products(axes: tuple[int, ...], *factors: Array) -> Array:
    """Return the sum of the product of `factors` over `axes`, which are kept, with no temporary field."""
    row_sums = np.einsum(",".join(["ij"] * len(factors)) + "->i", *factors, dtype=float)[:, None]
    return row_sums.sum(axis=axes, keepdims=True)


def _build_gap_taper(defined: Array, window: tuple[Array, Array], axes: tuple[int, ...], mode: str) -> Array:
    """Return `window` times a quadratic spline that is 0 outside `defined`, or all 0 if none fits."""
    from scipy import ndimage

    if defined.all():
        return np.outer(*window)
    row_factors, column_factors = window[0][:, None], window[1][None]
    available = _sum_products(axes, defined, row_factors**2, column_factors**2)
    taper, pending = np.zeros(defined.shape, column_factors.dtype), np.ones(available.shape, bool)
    candidate = np.empty_like(taper)
    radius = max(round(TAPER_RADIUS_FRACTION * min(defined.shape[axis] for axis in axes)), MIN_TAPER_RADIUS)
    while radius >= MIN_TAPER_RADIUS and pending.any():
        ndimage.minimum_filter(defined, 6 * radius + 1, output=candidate, mode=mode, axes=axes)
        for _ in range(3):
            ndimage.uniform_filter(candidate, 2 * radius + 1, output=candidate, mode=mode, axes=axes)
        for factor in (defined, row_factors, column_factors):
            candidate *= factor
        retained = _sum_products(axes, candidate, candidate)
        accepted = pending & (retained >= MIN_RETAINED_FRACTION ** len(axes) * available)
        np.copyto(taper, candidate, where=accepted)
        pending &= ~accepted
        radius //= 2
    return taper


def _build_interpolator(
    missing: Array, defined: Array, axes: tuple[int, ...], periodic: bool
) -> Callable[[Array], None]:
    """Return the biharmonic interpolation: the values at `missing` that minimise Σ(∇²f)² over `defined`."""
    from scipy import ndimage, sparse
    from scipy.sparse.linalg import splu

    if not missing.any():
        return lambda _: None
    centres = np.flatnonzero(ndimage.maximum_filter(missing, 3, mode="wrap", axes=axes) & defined)
    row_indices, column_indices = np.unravel_index(centres, missing.shape)

    stencil = []
    for axis in axes:
        for step in (-1, 1):
            shifted = (row_indices + step * (axis == 0), column_indices + step * (axis == 1))
            neighbours = np.ravel_multi_index(shifted, missing.shape, mode="wrap" if periodic else "clip")
            stencil.append(np.where(defined.ravel()[neighbours], neighbours, centres))
    # The matrices have a column only for the points near a gap, so their size does not depend on the grid.
    points = np.unique([centres, *stencil])

    def select_points(indices: Array) -> sparse.csr_array:
        count, columns = len(indices), np.searchsorted(points, indices)
        return sparse.csr_array((np.ones(count), columns, np.arange(count + 1)), (count, len(points)))

    laplacian = sum(map(select_points, stencil), -2 * len(axes) * select_points(centres))
    unknown = np.flatnonzero(missing)
    design = laplacian[:, np.searchsorted(points, unknown)]
    # The ridge term keeps the system regular where a missing point has no valid neighbour.
    factors = splu((design.T @ design + 1e-12 * sparse.identity(len(unknown))).tocsc())

    def interpolate_gaps(field: Array) -> None:
        field[unknown] = 0
        field[unknown] = factors.solve(-(design.T @ (laplacian @ field[points])))

    return interpolate_gaps
