"""Feature vectors of single fields, stored with the sums so that studies can compare their distributions."""

import inspect
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.core.hashing import compute_digest
from verify.core.plugins import load_reference
from verify.core.variable_names import is_precipitation
from verify.metrics.base import Array, Statistic, Sums, WorkingMemory, declare_component
from verify.metrics.sample import Sample

QUANTILES = (0.5, 0.9, 0.99)
BAND_EDGES = (8, 32)  # wavelengths in cells
BAND_NAMES = ("waves under 8 cells", "waves of 8 to 32 cells", "waves over 32 cells")
DEFAULT_WET_THRESHOLD = 0.1
MAX_BATCH_VALUES = 2**16


@lru_cache(maxsize=4)
def _build_band_filters(ny: int, nx: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each Fourier coefficient's multiplicity in each band, and a Hann taper against edge leakage."""
    frequency = np.hypot(np.fft.fftfreq(ny)[:, None], np.fft.rfftfreq(nx))
    band = sum(frequency * edge <= 1 for edge in BAND_EDGES)
    counts = np.equal.outer(range(len(BAND_NAMES)), band).astype(float)
    # The real transform omits the complex conjugates of these coefficients.
    counts[..., 1 : (nx + 1) // 2] *= 2
    taper = np.outer(np.hanning(ny + 2)[1:-1], np.hanning(nx + 2)[1:-1])
    return counts.reshape(len(BAND_NAMES), -1), taper.ravel()


def _compute_quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted quantiles of (field, point) values, as (quantile, field)."""
    unequal_weights = weights if np.ptp(weights) else None
    return np.quantile(values, QUANTILES, axis=1, method="inverted_cdf", weights=unequal_weights)


class FeatureSums(Sums):
    """Feature vectors, which are read case by case and never pooled. Absent fields are zero."""

    count: Array = declare_component("count")  # 1 where the case is scored, times any case weight
    members: Array = declare_component("members", "member")  # the same for each member
    truth: Array = declare_component("truth", "feature")
    forecast: Array = declare_component("forecast", "member", "feature")


@dataclass(frozen=True)
class FieldFeatures(Statistic):
    """The features of the truth and of the first `members` members, on the common sample of one region.

    The default features are the mean, three quantiles, the area fraction at or above `wet` and the
    amplitude in three wavelength bands. `function` is the reference of a user's function that replaces
    them.
    """

    serialized_name = "FieldFeatures"
    sums_type = FeatureSums
    working_memory = WorkingMemory(scratch=64, per_member=8)

    region: str | None
    wet: float | None
    members: int
    function: str | None
    code: int  # a digest of the function's file

    @classmethod
    def from_config(
        cls, variable: str, region: str | None, wet: float | None, members: int, function: str | None
    ) -> Self:
        if function:
            source = Path(getattr(inspect.getmodule(load_reference(function)), "__file__", None) or "")
            code = compute_digest(source.read_bytes().hex()) if source.is_file() else 0
            return cls(region, None, members, function, code)
        return cls(
            region,
            DEFAULT_WET_THRESHOLD if wet is None and is_precipitation(variable) else wet,
            members,
            None,
            0,
        )

    def get_feature_names(self, count: int) -> list[str]:
        if self.function:
            return [f"feature {index + 1}" for index in range(count)]
        wet = [] if self.wet is None else [f"area at or above {self.wet:g}"]
        return ["mean", *(f"{100 * q:g}th percentile" for q in QUANTILES), *wet, *BAND_NAMES][:count]

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> FeatureSums:
        names = list(sample.partition.names)
        # The study rejects an unknown region later, after the other sums have been stored.
        region = names.index(self.region) if self.region in names else 0
        scored = sample.weight[:, region] > 0
        truth = sample.compute_once(
            self, lambda: self._compute_batch_features(sample.truth, 1, sample, region)
        )
        members = (np.arange(self.members) < forecast.member_counts[:, None]) & scored[:, None]
        sums = FeatureSums(
            count=scored,
            members=members,
            truth=truth[:, 0],
            forecast=self._compute_batch_features(forecast, self.members, sample, region),
        )
        is_selected_region = np.arange(len(names)) == region
        return sums.map_arrays(
            lambda values: np.moveaxis(np.multiply.outer(is_selected_region, values), 0, 1).astype(float)
        )

    def _compute_batch_features(
        self, batch: FieldBatch, members: int, sample: Sample, region: int
    ) -> np.ndarray:
        """Return the features as (case, member, feature), with zeros where there is no field."""
        inside = sample.partition.get_region_mask(region) & (sample.partition.weights > 0)
        has_field = (batch.rows[:, :members] >= 0) & (sample.weight[:, [region]] > 0)
        vectors_by_index: dict[tuple[int, int], np.ndarray] = {}
        for mask in np.unique(sample.mask_indices[has_field.any(axis=1)]):
            valid, indices = (
                inside & sample.valid[mask].view(bool),
                np.argwhere(has_field & (sample.mask_indices == mask)[:, None]),
            )
            step = max(1, MAX_BATCH_VALUES // len(valid))
            for index_batch in np.split(indices, range(step, len(indices), step)):
                vectors = self._compute_field_features(
                    batch.values[batch.rows[tuple(index_batch.T)]], valid, batch, sample
                )
                vectors_by_index.update(zip(map(tuple, index_batch), vectors, strict=True))
        # If there is no field, a field of zeros determines the number of features.
        vectors = list(vectors_by_index.values()) or self._compute_field_features(
            np.zeros((1, len(inside))), inside | True, batch, sample
        )
        if len({len(vector) for vector in vectors}) > 1:
            raise InputError(
                f"{self.function} returned vectors of several lengths. Return one length for all fields."
            )
        features = np.zeros((len(batch.rows), members, len(vectors[0])))
        for index, vector in vectors_by_index.items():
            features[index] = vector
        return features

    def _compute_field_features(
        self, fields: np.ndarray, valid: np.ndarray, batch: FieldBatch, sample: Sample
    ) -> list[np.ndarray]:
        """Return the feature vector of each row of the (field, point) array."""
        shape = sample.grid.shape
        if self.function:
            return [
                self._call_feature_function(np.where(valid, field, np.nan).reshape(shape)) for field in fields
            ]
        values, weights = fields.compress(valid, axis=1).astype(float), sample.partition.weights[valid]
        mean = np.average(values, 1, weights)
        features = [mean, *_compute_quantiles(values, weights)]
        if self.wet is not None:
            features.append(
                np.average(values >= self.wet - batch.precision.compute_tolerance(self.wet), 1, weights)
            )
        if len(shape) == 2:
            bands, taper = _build_band_filters(*shape)
            anomaly = np.where(valid, (fields - mean[:, None]) * taper, 0).reshape(-1, *shape)
            coefficients = np.fft.rfft2(anomaly, norm="ortho").reshape(len(fields), -1)
            power = np.einsum("fw,bw->bf", coefficients.real**2 + coefficients.imag**2, bands)
            features += list(np.sqrt(power / np.sum(taper[valid] ** 2)))
        return list(np.column_stack(features))

    def _call_feature_function(self, field: np.ndarray) -> np.ndarray:
        function = _load_function(str(self.function), self.code)
        try:
            return np.asarray(function(field), float).ravel()
        except Exception as error:
            raise InputError(
                f"{self.function} failed ({type(error).__name__}: {error}). The function receives one "
                f"field, of shape {field.shape} with NaN in the gaps, and must return numbers."
            ) from error


@lru_cache(maxsize=4)
def _load_function(reference: str, _code: int) -> Any:
    """Load the function. `_code` is part of the cache key only, so that an edited file is loaded again."""
    return load_reference(reference)
