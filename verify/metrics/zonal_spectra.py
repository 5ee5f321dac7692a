"""The zonal power spectrum of a global grid: power by wavenumber along circles of latitude."""

from dataclasses import dataclass

import numpy as np

from regions.grids import DEGREE_TOLERANCE, Grid, LatLonGrid
from verify.core.field_batch import FieldBatch
from verify.kernels.spectra import add_power, center_rows
from verify.metrics.base import Array, Axis, Curve, Statistic, Sums, WorkingMemory, declare_component
from verify.metrics.gaps import GapCorrection
from verify.metrics.sample import Sample

# The Earth's radius in WeatherBench 2, so that the spectra are comparable with its results.
RADIUS_KM = 6367.5
# A shorter row has too few points to interpolate or taper, so a gap excludes it.
MIN_CORRECTED_COLUMNS = 16


class SpectrumSums(Sums):
    """The sums of a zonal or radial spectrum. `spectral_bin` is the wavenumber or ring, starting at 1."""

    fields: Array = declare_component(
        "fields"
    )  # the number of fields (radial), or the weight of the rows (zonal)
    forecast: Array = declare_component("forecast", "spectral_bin")  # the mean power of the members
    truth: Array = declare_component("truth", "spectral_bin")
    longest: Array = declare_component("longest")  # `fields` times the wavelength of bin 1
    zonal_means: Array = declare_component(
        "zonal_means", "side"
    )  # zonal only: the power of (forecast, truth) at k = 0


@dataclass(frozen=True, eq=False)
class LatitudeCircles:
    """The rows of a grid that lie in regions made of whole rows."""

    weights: Array  # (region, row); zero throughout for any other region
    lengths: Array  # (row,), in km

    @classmethod
    def from_sample(cls, sample: Sample) -> "LatitudeCircles":
        grid, partition = sample.grid, sample.partition
        assert isinstance(grid, LatLonGrid)
        starts, stops, groups = partition.runs.astype(np.intp).T
        weights = np.zeros((len(partition.names), len(grid.lat)))
        row_weights = partition.weights.reshape(grid.shape).sum(axis=1)
        for region, contains_group in enumerate(partition.membership.T):
            boundaries = np.setxor1d(
                starts[contains_group[groups]], stops[contains_group[groups]], assume_unique=True
            )
            if not (boundaries % len(grid.lon)).any():
                for first, last in boundaries.reshape(-1, 2) // len(grid.lon):
                    weights[region, first:last] = row_weights[first:last]
        return cls(weights, 2 * np.pi * RADIUS_KM * np.cos(np.deg2rad(grid.lat)))


@dataclass(frozen=True)
class ZonalSpectrum(Statistic):
    """The power S_k = C·m_k·|F_k|², with F = DFT / n on a circle of length C, so that ΣS_k = C·mean(f²).

    m_k is 1 for k = 0 and the Nyquist wavenumber, and 2 otherwise. Gaps are corrected row by row.
    """

    serialized_name = "ZonalSpectrum"
    sums_type = SpectrumSums
    working_memory = WorkingMemory(scratch=60, shared=10)

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        if isinstance(grid, LatLonGrid) and len(grid.lon) >= 4:
            steps = np.abs(np.diff(np.unwrap(grid.lon, period=360)))
            if np.allclose(steps, 360 / len(grid.lon), rtol=0.01, atol=DEGREE_TOLERANCE) and grid.is_periodic:
                return None
        return f"a zonal spectrum needs whole, evenly spaced circles of latitude, which the {grid} lacks"

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> SpectrumSums:
        circles = sample.compute_once("circles", lambda: LatitudeCircles.from_sample(sample))
        usable, corrections = sample.compute_once("zonal gaps", lambda: _correct_rows(sample))
        weights = usable[sample.mask_indices, None] * circles.weights
        scaled_weights, case_corrections = (
            weights * circles.lengths,
            [corrections.get(mask) for mask in sample.mask_indices],
        )
        power = _compute_zonal_power(forecast, scaled_weights, case_corrections)
        truth = sample.compute_once(
            "zonal truth", lambda: _compute_zonal_power(sample.truth, scaled_weights, case_corrections)
        )
        return SpectrumSums(
            fields=weights.sum(axis=2),
            forecast=power[..., 1:],
            truth=truth[..., 1:],
            longest=scaled_weights.sum(axis=2),
            zonal_means=np.stack([power[..., 0], truth[..., 0]], axis=-1),
        )

    def get_axes(self, grid: Grid) -> dict[str, Axis]:
        # Wavelengths differ between rows, so that axis only provides the units of the effective resolution.
        return {"wavenumber": Axis(list(range(grid.shape[1] // 2 + 1)), "1"), "wavelength": Axis([], "km")}

    def compute_curves(self, pooled: SpectrumSums) -> dict[str, Curve]:
        curves = {}
        for side, name in enumerate(("zonal_power", "zonal_power_truth")):
            wave_power = pooled.truth if side else pooled.forecast
            power = np.concatenate([pooled.zonal_means[..., [side]], wave_power], axis=-1)
            curves[name] = Curve(power / pooled.fields[..., None], ("wavenumber",))
        return curves


def _correct_rows(sample: Sample) -> tuple[Array, dict[int, GapCorrection]]:
    """Return the usable rows as (mask, row), and the correction of each mask that has gaps."""
    valid = sample.valid.reshape(-1, *sample.grid.shape)
    usable, corrections = valid.min(axis=2) > 0, {}
    if valid.shape[2] >= MIN_CORRECTED_COLUMNS:
        for mask in np.flatnonzero(~usable.all(axis=1)).tolist():
            window = np.ones(valid.shape[1]), np.ones(valid.shape[2])
            corrections[mask] = GapCorrection.from_mask(valid[mask] > 0, window, axes=(1,), periodic=True)
            usable[mask] = corrections[mask].taper.any(axis=1)
    return usable, corrections


def _center_and_taper_rows(field: Array, rows: Array, correction: GapCorrection) -> tuple[Array, Array]:
    """Return the rows' means, and their tapered anomalies."""
    values = field.copy()
    correction.interpolate(values.reshape(-1))
    values, taper = np.where(correction.defined[rows], values[rows], np.float64(0)), correction.taper[rows]
    means = np.average(values, axis=1, weights=taper)
    return means, (values - means[:, None]) * taper


def _compute_taper_response(taper: Array) -> Array:
    """Return the fraction of white noise's power that centring and tapering keep, as (row, k)."""
    first, second = np.fft.rfft(taper), np.fft.rfft(taper**2)
    mean_part = first / first[:, :1].real
    response = second[:, :1].real * (1 + np.abs(mean_part) ** 2) - 2 * (mean_part.conj() * second).real
    response[:, 0] = taper.shape[1]
    return response / taper.shape[1]


def _compute_zonal_power(batch: FieldBatch, weights: Array, corrections: list[GapCorrection | None]) -> Array:
    """Return the members' mean of Σw·m_k·|F_k|² as (case, region, k). `weights` is (case, region, row)."""
    from scipy.fft import rfft

    fields = batch.values.reshape(len(batch.values), weights.shape[2], -1)
    column_count = fields.shape[2]
    multiplicity = np.where(2 * np.arange(column_count // 2 + 1) % column_count == 0, 1.0, 2.0)
    spectra = np.zeros((*weights.shape[:2], len(multiplicity)))
    for case in np.flatnonzero(weights.any(axis=(1, 2))):
        rows, members = (
            np.flatnonzero(weights[case].any(axis=0)),
            batch.rows[case, : batch.member_counts[case]],
        )
        centred, means = np.empty((len(rows), column_count), fields.dtype), np.empty(len(rows))
        power, mean_power = np.zeros((len(rows), len(multiplicity))), np.zeros(len(rows))
        for member in members:
            if correction := corrections[case]:
                means[:], centred[:] = _center_and_taper_rows(fields[member], rows, correction)
            else:
                center_rows(fields[member], rows, means, centred)
            add_power(rfft(centred).view(centred.dtype).reshape(-1), power.reshape(-1))
            mean_power += (column_count * means) ** 2
        if correction := corrections[case]:
            power /= _compute_taper_response(correction.taper[rows])
        power[:, 0] = mean_power
        spectra[case] = weights[case][:, rows] @ power * multiplicity / (column_count**2 * len(members))
    return spectra
