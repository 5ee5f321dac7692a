"""Scores by total wavenumber (degree ℓ) on a global grid, from spherical harmonic transforms.

Power sums over ℓ to the area mean of the squared field. A field with a gap is not transformed.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, NonNegativeInt

from regions.grids import Grid
from verify.core.auxiliary import WIND_U, WIND_V, AuxiliaryRequirement
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.core.spherical_harmonics import (
    EARTH_RADIUS_METRES,
    SphericalTransform,
    check_ducc0_installed,
    find_transform,
)
from verify.kernels.spherical import add_degree_power
from verify.metrics.base import (
    Array,
    Axis,
    Curve,
    Failure,
    Statistic,
    Sums,
    WorkingMemory,
    declare_component,
    metric,
)
from verify.metrics.member_summaries import compute_ensemble_mean
from verify.metrics.sample import Sample, ValidatedBatch
from verify.metrics.spectra import NO_POWER_DECIBELS

# Power below this fraction of a field's mean square is float32 rounding error.
ROUNDING_POWER = 1e-14
CIRCUMFERENCE_KM = 2 * np.pi * EARTH_RADIUS_METRES / 1000
UNDEFINED_REASON = "needs a region of the whole globe, fields without gaps, and power in the truth"
WIND_PARTS = ("divergent", "rotational")


def _describe_unsupported_grid(grid: Grid) -> str:
    return f"spherical harmonics need a global regular or Gaussian grid, not a {grid}"


def _get_transform(grid: Grid) -> SphericalTransform:
    if (transform := find_transform(grid)) is None:
        raise InputError(f"metrics: {_describe_unsupported_grid(grid)}. Remove the metric, or  centre.")
    return transform


def _find_complete_cases(sample: Sample) -> Array:
    return np.asarray(sample.valid.all(axis=1))[sample.mask_indices]


def _find_global_regions(sample: Sample) -> Array:
    return sample.compute_once(
        "global regions",
        lambda: np.array(
            [sample.partition.get_region_mask(index).all() for index in range(len(sample.partition.names))]
        ),
    )


@dataclass(frozen=True)
class SphericalStatistic(Statistic):
    """Base class of the statistics that need a spherical harmonic transform."""

    working_memory = WorkingMemory(scratch=40, shared=8)

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        if find_transform(grid) is None:
            return _describe_unsupported_grid(grid)
        check_ducc0_installed("metrics: a score by spherical harmonics")
        return None

    def get_axes(self, grid: Grid) -> dict[str, Axis]:
        return {"degree": Axis(list(range(_get_transform(grid).max_degree + 1)), "1")}


class DegreeSums(Sums):
    """Power by degree, starting at 0. `harmonic_part` is the scalar alone, or `WIND_PARTS`."""

    fields: Array = declare_component("fields")  # the number of fields
    forecast: Array = declare_component("forecast", "harmonic_part", "degree")  # the mean over members
    truth: Array = declare_component("truth", "harmonic_part", "degree")
    mean: Array = declare_component("mean", "harmonic_part", "degree")  # of the ensemble mean
    error: Array = declare_component("error", "harmonic_part", "degree")  # of the ensemble mean − the truth


class KineticEnergySums(DegreeSums):
    forecast: Array = declare_component("forecast", "wind_part", "degree")
    truth: Array = declare_component("truth", "wind_part", "degree")
    mean: Array = declare_component("mean", "wind_part", "degree")
    error: Array = declare_component("error", "wind_part", "degree")


def _sum_degree_power(
    sample: Sample,
    part_count: int,
    analyze_members: Callable[[int], Iterable[Array]],
    analyze_truth: Callable[[int], Array],
) -> dict[str, Array]:
    """Return the components of `DegreeSums`, given the functions that transform the fields of one case."""
    fields = np.outer(_find_complete_cases(sample), _find_global_regions(sample)).astype(float)
    power = np.zeros((4, len(fields), part_count, _get_transform(sample.grid).max_degree + 1))
    for case in np.flatnonzero(fields.any(axis=1)).tolist():
        member_power, truth_power, mean_power, error_power = power[:, case]
        truth, total, member_count = analyze_truth(case), np.empty(0), 0
        for member in analyze_members(case):
            add_degree_power(member, member_power)
            total = np.add(total, member, dtype=np.complex128) if member_count else member
            member_count += 1
        member_power /= member_count
        mean = total if member_count == 1 else total / member_count
        add_degree_power(truth, truth_power)
        add_degree_power(mean, mean_power)
        add_degree_power(mean - truth, error_power)
    by_region = power[:, :, None] * fields[..., None, None]
    return {"fields": fields, **dict(zip(("forecast", "truth", "mean", "error"), by_region, strict=True))}


def compute_coherence(spectra: DegreeSums) -> Array:
    """Return the correlation of the ensemble mean and the truth at each degree, C / √(P_mean·P_y)."""
    mean, truth, error = (power.sum(axis=-2) for power in (spectra.mean, spectra.truth, spectra.error))
    norm = np.sqrt(mean * truth)
    return np.where(norm > 0, (mean + truth - error) / (2 * np.where(norm > 0, norm, 1)), np.nan).clip(-1, 1)


def _build_curves(prefix: str, pooled: DegreeSums) -> dict[str, Curve]:
    spectra = {"psd": pooled.forecast, "psd_truth": pooled.truth, "error_psd": pooled.error}
    curves = {name: power.sum(axis=-2) / pooled.fields[..., None] for name, power in spectra.items()}
    curves["coherence"] = compute_coherence(pooled)
    return {f"{prefix}_{name}": Curve(values, ("degree",)) for name, values in curves.items()}


@dataclass(frozen=True)
class SphericalSpectrum(SphericalStatistic):
    """The power by degree of the members, the truth, the ensemble mean and its error."""

    serialized_name = "SphericalSpectrum"
    sums_type = DegreeSums

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> DegreeSums:
        transform, truth = _get_transform(sample.grid), sample.truth

        def analyze_members(case: int) -> Iterable[Array]:
            return (transform.analyze_scalar(forecast.values[row]) for row in forecast.rows[case] if row >= 0)

        def analyze_truth(case: int) -> Array:
            row = truth.rows[case, 0]
            return sample.compute_once((self, row), lambda: transform.analyze_scalar(truth.values[row]))

        return DegreeSums(**_sum_degree_power(sample, 1, analyze_members, analyze_truth))

    def compute_curves(self, pooled: DegreeSums) -> dict[str, Curve]:
        return _build_curves("spherical", pooled)


@dataclass(frozen=True)
class KineticEnergySpectrum(SphericalStatistic):
    """The divergent and rotational kinetic energy by degree, which sum to the area mean of (u² + v²) / 2."""

    serialized_name = "KineticEnergySpectrum"
    sums_type = KineticEnergySums
    working_memory = WorkingMemory(scratch=80, shared=16)

    @property
    def auxiliary_requirements(self) -> tuple[AuxiliaryRequirement, ...]:
        return WIND_U, WIND_V

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> KineticEnergySums:
        transform, requirements = _get_transform(sample.grid), self.auxiliary_requirements
        complete_sample = sample.exclude_gaps(
            *(batch for item in requirements for batch in sample.auxiliary_batches.read_all_batches(item))
        )
        predicted, observed = (
            [
                ValidatedBatch.from_batch(sample.get_auxiliary_batch(item, owner)).batch
                for item in requirements
            ]
            for owner in (forecast, sample.truth)
        )

        def analyze_winds(u: FieldBatch, v: FieldBatch, case: int) -> Iterable[Array]:
            for u_row, v_row in zip(u.get_rows_by_member()[case], v.get_rows_by_member()[case], strict=True):
                if min(u_row, v_row) >= 0:
                    yield transform.analyze_wind(u.values[u_row], v.values[v_row]) * 0.5**0.5

        def analyze_truth(case: int) -> Array:
            key = (self, observed[0].rows[case, 0])
            return sample.compute_once(key, lambda: next(iter(analyze_winds(observed[0], observed[1], case))))

        return KineticEnergySums(
            **_sum_degree_power(
                complete_sample,
                2,
                lambda case: analyze_winds(predicted[0], predicted[1], case),
                analyze_truth,
            )
        )

    def compute_curves(self, pooled: KineticEnergySums) -> dict[str, Curve]:
        return _build_curves("kinetic_energy", pooled) | {
            f"{part}_psd{suffix}": Curve(power[..., index, :] / pooled.fields[..., None], ("degree",))
            for index, part in enumerate(WIND_PARTS)
            for suffix, power in (("", pooled.forecast), ("_truth", pooled.truth))
        }


def _find_scored_degrees(spectra: DegreeSums) -> Array:
    """Return a mask of the degrees above 0 at which the truth's power exceeds rounding error."""
    truth = spectra.truth.sum(axis=-2)
    return (truth > ROUNDING_POWER * truth.sum(axis=-1, keepdims=True)) & (np.arange(truth.shape[-1]) > 0)


def _compute_spectral_distance(spectra: DegreeSums, parts: slice = slice(None)) -> Array:
    forecast, truth = (power[..., parts, :].sum(axis=-2) for power in (spectra.forecast, spectra.truth))
    is_scored = _find_scored_degrees(spectra) & (truth > 0)
    decibels = np.where(is_scored, 10 * np.log10(forecast / truth), 0)
    return np.sqrt((decibels**2).sum(axis=-1) / is_scored.sum(axis=-1))


def _substitute_if_scored(value: float) -> Callable[[DegreeSums], Array]:
    return lambda spectra: np.where(_find_scored_degrees(spectra).any(axis=-1), value, np.nan)


def _register_distance(statistic: type[Statistic], label: str) -> Callable[..., Callable[..., Array]]:
    failure = Failure("the forecast has no power at some degree", _substitute_if_scored(NO_POWER_DECIBELS))
    return metric(
        statistic, better="lower", units="dB", label=label, undefined=UNDEFINED_REASON, failure=failure
    )


@_register_distance(SphericalSpectrum, "Spherical spectral distance")
def spherical_psd(spectra: DegreeSums) -> Array:
    """Log-spectral distance of the pooled spherical spectra, √mean((10·log₁₀(P_f / P_y))²) over ℓ ≥ 1."""
    return _compute_spectral_distance(spectra)


@_register_distance(KineticEnergySpectrum, "Kinetic energy spectral distance")
def kinetic_energy_psd(spectra: KineticEnergySums) -> Array:
    """Log-spectral distance of the kinetic energy spectra. It is reported under the wind speed."""
    return _compute_spectral_distance(spectra)


@_register_distance(KineticEnergySpectrum, "Divergent spectral distance")
def divergent_psd(spectra: KineticEnergySums) -> Array:
    """Log-spectral distance of the divergent part of the kinetic energy."""
    return _compute_spectral_distance(spectra, slice(0, 1))


@_register_distance(KineticEnergySpectrum, "Rotational spectral distance")
def rotational_psd(spectra: KineticEnergySums) -> Array:
    """Log-spectral distance of the rotational part of the kinetic energy."""
    return _compute_spectral_distance(spectra, slice(1, 2))


def _find_weak_degrees(spectra: DegreeSums) -> Array:
    return spectra.forecast.sum(axis=-2) < 0.5 * spectra.truth.sum(axis=-2)


def _find_incoherent_degrees(spectra: DegreeSums) -> Array:
    return ~(compute_coherence(spectra) >= 0.5**0.5)


def _find_unresolved_degrees(spectra: DegreeSums, is_failing: Array) -> Array:
    """Return a mask of the scored degrees that fail, where the next degree fails too or is not scored."""
    is_scored = _find_scored_degrees(spectra)
    next_fails = np.roll(is_failing | ~is_scored, -1, axis=-1)
    return is_scored & is_failing & next_fails


def _compute_resolution(spectra: DegreeSums, is_failing: Array) -> Array:
    """Return the wavelength 2πR / √(ℓ(ℓ + 1)) in km of the last degree before the first unresolved one."""
    is_scored, unresolved = _find_scored_degrees(spectra), _find_unresolved_degrees(spectra, is_failing)
    last_scored = (is_scored * np.arange(is_scored.shape[-1])).max(axis=-1)
    degree = np.where(unresolved.any(axis=-1), unresolved.argmax(axis=-1) - 1, last_scored)
    return CIRCUMFERENCE_KM / np.sqrt(degree * (degree + 1))


def _register_resolution(
    label: str, find_failing: Callable[[DegreeSums], Array]
) -> Callable[..., Callable[..., Array]]:
    return metric(
        SphericalSpectrum,
        better="lower",
        units="km",
        label=label,
        undefined=UNDEFINED_REASON,
        failure=Failure("not even degree 1 is resolved", _substitute_if_scored(CIRCUMFERENCE_KM)),
        stepwise=True,
        caveat=lambda spectra: np.where(
            _find_unresolved_degrees(spectra, find_failing(spectra)).any(axis=-1),
            "",
            "an upper bound: the truth holds no shorter wave",
        ),
    )


@_register_resolution("Spherical resolution", _find_weak_degrees)
def spherical_resolution(spectra: DegreeSums) -> Array:
    """The shortest wavelength before P_f < P_y / 2 first holds at two consecutive degrees."""
    return _compute_resolution(spectra, _find_weak_degrees(spectra))


@_register_resolution("Coherent resolution", _find_incoherent_degrees)
def coherent_resolution(spectra: DegreeSums) -> Array:
    """The shortest wavelength before the coherence is first below √½ at two consecutive degrees.

    At longer wavelengths, the forecast explains at least half of the truth's power. Neither smoothing nor
    added noise improves this score.
    """
    return _compute_resolution(spectra, _find_incoherent_degrees(spectra))


def _validate_band(degrees: tuple[int, int]) -> tuple[int, int]:
    if degrees[0] > degrees[1]:
        raise ValueError(f"the first degree exceeds the last. Write [{degrees[1]}, {degrees[0]}].")
    return degrees


class BandErrorSums(Sums):
    weight: Array = declare_component("weight")  # Σw
    squared: Array = declare_component("squared")  # Σw times the square of the filtered error


@dataclass(frozen=True)
class BandErrors(SphericalStatistic):
    """The squared error of the ensemble mean, filtered globally to a band of degrees, by region."""

    serialized_name = "BandErrors"
    sums_type = BandErrorSums
    working_memory = WorkingMemory(scratch=40, per_system=8)

    degrees: Annotated[tuple[NonNegativeInt, NonNegativeInt], AfterValidator(_validate_band)]

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        if (transform := find_transform(grid)) and self.degrees[0] > transform.max_degree:
            return f"degrees starts at {self.degrees[0]}, but the {grid} ends at {transform.max_degree}"
        return super().get_unsupported_reason(grid)

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> BandErrorSums:
        transform, is_complete = _get_transform(sample.grid), _find_complete_cases(sample)

        def analyze_errors() -> dict[int, Array]:
            mean, truth = compute_ensemble_mean(forecast, sample), sample.truth
            return {
                case: transform.analyze_scalar(
                    np.subtract(
                        mean.values[mean.rows[case, 0]], truth.values[truth.rows[case, 0]], dtype=float
                    )
                )
                for case in np.flatnonzero(is_complete).tolist()
            }

        squared = np.zeros((len(is_complete), forecast.values.shape[1]))
        for case, coefficients in sample.compute_once(("error harmonics", forecast), analyze_errors).items():
            squared[case] = transform.synthesize_band(coefficients, *self.degrees) ** 2
        return BandErrorSums(
            weight=sample.weight * is_complete[:, None], squared=sample.sum_by_region(squared)
        )


@metric(BandErrors, better="lower", label="Band RMSE", undefined="needs global fields without gaps")
def band_rmse(errors: BandErrorSums) -> Array:
    """RMSE of the part of the error with total wavenumbers in `degrees`: [first, last], inclusive."""
    return np.sqrt(errors.squared / errors.weight)
