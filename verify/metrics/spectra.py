"""Scores of the power spectra P_f of the forecast and P_y of the truth.

They detect blurring and small-scale noise, which pointwise scores do not distinguish from other errors.
"""

from collections.abc import Container
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from regions.grids import Grid, LatLonGrid, ProjectedGrid, compute_spacing
from verify.core.field_batch import FieldBatch
from verify.kernels.spectra import add_folded_power, center_and_taper
from verify.metrics.base import Array, Axis, Curve, Failure, Statistic, Sums, WorkingMemory, metric
from verify.metrics.gaps import GapCorrection
from verify.metrics.neighborhoods import crop_grid
from verify.metrics.sample import Sample
from verify.metrics.zonal_spectra import RADIUS_KM, SpectrumSums, ZonalSpectrum

# The spectral distance at which a forecast with no power in some ring is compared: beyond float64's range.
NO_POWER_DECIBELS = 320.0
# The number of points whose rows are transformed together, small enough to fit in the CPU cache.
POINTS_PER_TRANSFORM = 2**16
# The gap correction of a larger grid is not kept between blocks, because no block's memory accounts for it.
MAX_CACHED_POINTS = 2**21


@dataclass(frozen=True, eq=False)
class FrequencyRings:
    """The rings of equal physical frequency, in the quadrant where both frequencies are nonnegative."""

    ring: Array  # the ring index of each (row, column) frequency
    multiplicity: Array  # by column: 2 where the real transform omits the conjugate, otherwise 1
    sizes: Array  # the number of coefficients in each resolved ring, starting at ring 1
    wavelengths: Array
    cell_area: float
    hann: tuple[Array, Array]  # the taper's factors for rows and columns

    def average_rings(self, power: Array) -> Array:
        """Return the mean of each ring. `power` is overwritten."""
        power *= self.multiplicity
        totals = np.zeros(self.ring[-1, -1] + 1)
        np.add.at(totals, self.ring.ravel(), power.ravel())
        return totals[1 : len(self.sizes) + 1] / self.sizes


def _build_grid_rings(grid: Grid) -> FrequencyRings:
    if isinstance(grid, LatLonGrid):
        # The grid is treated as a plane, with the cell size of its central latitude.
        dy, dx = (RADIUS_KM * np.deg2rad(steps.mean()) for steps in _get_degree_steps(grid))
        return _build_rings(*grid.shape, dy, dx * np.cos(np.deg2rad(grid.lat.mean(dtype=float))))
    assert isinstance(grid, ProjectedGrid)
    return _build_rings(
        *grid.shape, *(compute_spacing(axis) / 1000 if grid.in_metres else 1.0 for axis in (grid.y, grid.x))
    )


def _get_degree_steps(grid: LatLonGrid) -> list[Array]:
    return [np.abs(np.diff(np.unwrap(axis.astype(float), period=360))) for axis in (grid.lat, grid.lon)]


def _crop_field(field: Array, sample: Sample) -> Array:
    """Return a (row, column) view of the points of a flat field that lie within the sample's crop."""
    return field.reshape(sample.grid.shape)[sample.crop or ...]


def _find_regions_covering_crop(sample: Sample) -> Array:
    partition = sample.partition
    run_lengths = (partition.runs[:, 1] - partition.runs[:, 0]).astype(float)
    group_sizes = np.bincount(partition.runs[:, 2].astype(np.intp), run_lengths, len(partition.membership))
    # The regions have already been restricted to the crop.
    return group_sizes @ partition.membership >= _crop_field(partition.weights, sample).size


@lru_cache(maxsize=8)
def _build_rings(ny: int, nx: int, dy: float, dx: float) -> FrequencyRings:
    longest = max(ny * dy, nx * dx)
    frequency = np.hypot(np.fft.rfftfreq(ny, dy)[:, None], np.fft.rfftfreq(nx, dx))
    ring = np.floor(longest * frequency + 0.5 + 1e-9).astype(np.int32)
    rows, columns = (np.where(2 * np.arange(n // 2 + 1) % n == 0, 1.0, 2.0) for n in (ny, nx))
    ring_indices = np.arange(1, np.ceil(longest / (2 * max(dy, dx)) - 1e-6), dtype=np.intp)
    row_taper, column_taper = (0.5 - 0.5 * np.cos(2 * np.pi * np.arange(n) / n) for n in (ny, nx))
    return FrequencyRings(
        ring,
        columns,
        np.bincount(ring.ravel(), np.outer(rows, columns).ravel())[ring_indices],
        longest / ring_indices,
        dy * dx,
        (row_taper, column_taper),
    )


@lru_cache(maxsize=1)
def _build_correction(mask_bits: bytes, rings: FrequencyRings, taper: bool, dtype: np.dtype) -> GapCorrection:
    """Return the correction for a packed mask of valid points. Radar coverage is the same in most cases."""
    rows, columns = ((factors if taper else np.ones_like(factors)).astype(dtype) for factors in rings.hann)
    valid = np.unpackbits(np.frombuffer(mask_bits, np.uint8), count=rows.size * columns.size).view(bool)
    return GapCorrection.from_mask(
        valid.reshape(rows.size, columns.size), (rows, columns), axes=(0, 1), periodic=not taper
    )


def _transform_field(field: Array, correction: GapCorrection, transform: Array) -> bool:
    """Write the transform of the tapered anomalies to `transform`, unless the field is 0 everywhere."""
    # The field is prepared at the end of `transform`, where each row is read before it is overwritten.
    tapered = transform.view(field.dtype).reshape(-1)[-field.size :]
    rows = tapered.reshape(field.shape)
    rows[...] = field
    correction.interpolate(tapered)
    if not center_and_taper(tapered, correction.defined.ravel().view(np.uint8), correction.taper.ravel()):
        return False
    step = max(1, POINTS_PER_TRANSFORM // field.shape[1])
    for start in range(0, len(rows), step):
        # Without a norm NumPy works in double precision, and takes several times as long.
        np.fft.rfft(rows[start : start + step].copy(), norm="ortho", out=transform[start : start + step])
    np.fft.fft(transform, axis=0, norm="ortho", out=transform)
    return True


@dataclass(frozen=True)
class RadialSpectrum(Statistic):
    """The radially averaged power of the members and of the truth, over the whole scored grid."""

    serialized_name = "RadialSpectrum"
    sums_type = SpectrumSums
    working_memory = WorkingMemory(scratch=7, shared=6)

    # Without a taper the jump at the edges leaks power to small scales, and hides blurring.
    taper: bool = True

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        if not isinstance(grid, ProjectedGrid | LatLonGrid) or min(grid.shape) < 4:
            return f"a radial spectrum needs at least 4 rows and 4 columns, not a {grid}"
        if isinstance(grid, LatLonGrid) and any(np.ptp(s) > 0.1 * s.mean() for s in _get_degree_steps(grid)):
            return f"a radial spectrum needs evenly spaced rows and columns, which the {grid} lacks"
        return None

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> SpectrumSums:
        rings = _build_grid_rings(crop_grid(sample.grid, sample.crop))
        covers_grid = _find_regions_covering_crop(sample)
        usable = (sample.weight.sum(axis=1) > 0) & covers_grid.any()
        for case in np.flatnonzero(usable).tolist():
            usable[case] = self._get_correction(case, sample, rings).taper.any()
        truth = sample.compute_once(
            (self, "truth"), lambda: self._compute_power(sample.truth, usable, sample, rings)
        )
        fields = np.outer(usable, covers_grid).astype(float)
        return SpectrumSums(
            fields=fields,
            forecast=self._compute_power(forecast, usable, sample, rings)[:, None] * covers_grid[:, None],
            truth=truth[:, None] * covers_grid[:, None],
            # A metric receives only sums, so the wavelength of ring 1 is stored as a component.
            longest=fields * rings.wavelengths[0],
        )

    def _get_correction(self, case: int, sample: Sample, rings: FrequencyRings) -> GapCorrection:
        def build_correction() -> GapCorrection:
            valid = _crop_field(sample.valid[sample.mask_indices[case]], sample).view(bool)
            build = _build_correction if valid.size <= MAX_CACHED_POINTS else _build_correction.__wrapped__
            return build(np.packbits(valid).tobytes(), rings, self.taper, sample.truth.values.dtype)

        return sample.compute_once((self, "gaps", sample.mask_indices[case]), build_correction)

    def _compute_power(
        self, batch: FieldBatch, usable: Array, sample: Sample, rings: FrequencyRings
    ) -> Array:
        """Return the mean of the members' spectra, as (case, ring)."""
        (ny, nx), dtype = map(len, rings.hann), batch.values.dtype
        transform = np.empty((ny, nx // 2 + 1), np.result_type(dtype, 1j))
        spectra = np.zeros((len(usable), len(rings.sizes)))
        for case in np.flatnonzero(usable).tolist():
            correction, power = self._get_correction(case, sample, rings), np.zeros(rings.ring.shape)
            rows = batch.rows[case][batch.rows[case] >= 0]
            for row in rows:
                if _transform_field(_crop_field(batch.values[row], sample), correction, transform):
                    add_folded_power(transform.view(dtype), power)
            mean_square = np.einsum("ij,ij->", correction.taper, correction.taper, dtype=float) / (ny * nx)
            spectra[case] = rings.average_rings(power) * rings.cell_area / (mean_square * len(rows))
        return spectra

    def get_axes(self, grid: Grid) -> dict[str, Axis]:
        in_cells = isinstance(grid, ProjectedGrid) and not grid.in_metres
        return {
            "wavelength": Axis(_build_grid_rings(grid).wavelengths.tolist(), "cells" if in_cells else "km")
        }

    def compute_curves(self, pooled: SpectrumSums) -> dict[str, Curve]:
        spectra = {"psd": pooled.forecast, "psd_truth": pooled.truth}
        return {
            name: Curve(power / pooled.fields[..., None], ("wavelength",)) for name, power in spectra.items()
        } | {
            "resolution_is_bound": Curve(
                np.where(pooled.fields > 0, ~_find_unresolved_bins(pooled).any(axis=-1), np.nan), ()
            )
        }


@dataclass(frozen=True)
class PowerSpectrum(Statistic):
    """The zonal spectrum on a grid that circles the Earth, and the radial one on any other."""

    serialized_name = "Spectrum"
    sums_type = SpectrumSums

    taper: bool = True

    @property
    def key(self) -> str:
        return f"Spectrum(taper={self.taper}, estimator=2)"

    def resolve_stored(self, stored_keys: Container[str]) -> Statistic:
        previous = UncorrectedSpectrum(self.taper)
        return previous if self.key not in stored_keys and previous.key in stored_keys else self

    def _select_statistic(self, grid: Grid) -> Statistic:
        return (
            ZonalSpectrum()
            if isinstance(grid, LatLonGrid) and grid.is_periodic
            else RadialSpectrum(self.taper)
        )

    def get_working_memory(self, grid: Grid) -> WorkingMemory:
        return self._select_statistic(grid).working_memory

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        return self._select_statistic(grid).get_unsupported_reason(grid)

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> Sums:
        return self._select_statistic(crop_grid(sample.grid, sample.crop)).compute_sums(forecast, sample)

    def get_axes(self, grid: Grid) -> dict[str, Axis]:
        return self._select_statistic(grid).get_axes(grid)

    def compute_curves(self, pooled: SpectrumSums) -> dict[str, Curve]:
        return (ZonalSpectrum() if hasattr(pooled, "zonal_means") else RadialSpectrum()).compute_curves(
            pooled
        )


@dataclass(frozen=True)
class UncorrectedSpectrum(PowerSpectrum):
    """The spectra that release 0.1.0 stored, with no correction for gaps. They are read, never computed."""

    serialized_name = "UncorrectedSpectrum"

    @property
    def key(self) -> str:
        return f"Spectrum(taper={self.taper})"


def _find_unresolved_bins(spectra: SpectrumSums) -> Array:
    """Return a mask of the bins with under half the truth's power, both there and in the next bin, if any."""
    is_weak = spectra.forecast < 0.5 * spectra.truth
    return is_weak & np.concatenate([is_weak[..., 1:], np.ones_like(is_weak[..., :1])], axis=-1)


def _describe_upper_bounds(spectra: SpectrumSums) -> np.ndarray:
    return np.where(
        _find_unresolved_bins(spectra).any(axis=-1), "", "an upper bound: the grid holds no shorter wave"
    )


@metric(
    PowerSpectrum,
    better="lower",
    units="dB",
    label="Spectral distance",
    undefined="needs a region of the whole grid or of whole latitudes, few gaps, and power in the truth",
    failure=Failure(
        "the forecast has no power at some wavelength",
        lambda spectra: np.where(spectra.truth.any(axis=-1), NO_POWER_DECIBELS, np.nan),
    ),
)
def psd(spectra: SpectrumSums) -> Array:
    """Log-spectral distance between the pooled spectra, √mean((10·log₁₀(P_f / P_y))²) over spectral bins."""
    has_power = spectra.truth > 0
    decibels = np.where(has_power, 10 * np.log10(spectra.forecast / spectra.truth), 0)
    return np.sqrt((decibels**2).sum(axis=-1) / has_power.sum(axis=-1))


@metric(
    PowerSpectrum,
    better="lower",
    units="[wavelength]",
    label="Effective resolution",
    undefined="needs a region of the whole grid or of whole latitudes, few gaps, and power in the truth",
    failure=Failure(
        "the forecast has under half the truth's power even at the longest wavelength",
        lambda spectra: np.where(spectra.truth.any(axis=-1), 2 * spectra.longest / spectra.fields, np.nan),
    ),
    sample_bounds=lambda _, spectra: (
        spectra.longest / spectra.fields / spectra.truth.shape[-1],
        spectra.longest / spectra.fields,
    ),
    stepwise=True,
    caveat=_describe_upper_bounds,
)
def effective_resolution(spectra: SpectrumSums) -> Array:
    """The shortest wavelength before P_f < P_y / 2 first holds in two consecutive spectral bins.

    If that never occurs, the value is the shortest wavelength of the grid and only an upper bound.
    Small-scale noise can mask a loss of resolution.
    """
    unresolved = _find_unresolved_bins(spectra)
    resolved_count = np.where(unresolved.any(axis=-1), unresolved.argmax(axis=-1), unresolved.shape[-1])
    return np.where(spectra.truth.any(axis=-1), spectra.longest / spectra.fields / resolved_count, np.nan)
