"""Statistics that have no metric. Case studies, the error decomposition and blends read them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from regions.grids import Grid
from verify.core.field_batch import FieldBatch
from verify.metrics.base import Array, Statistic, Sums, WorkingMemory, declare_component
from verify.metrics.continuous import compute_error_sums
from verify.metrics.member_summaries import compute_ensemble_mean
from verify.metrics.sample import Sample


class AmountSums(Sums):
    weight: Array = declare_component("weight")  # Σw
    truth: Array = declare_component("truth")  # Σwy


@dataclass(frozen=True)
class TruthAmounts(Statistic):
    """The regional total of the truth, by which case studies are selected."""

    serialized_name = "Amounts"
    sums_type = AmountSums
    working_memory = WorkingMemory(scratch=12)

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        has_map = len(grid.shape) == 2 or (grid.shape[0] > 1 and grid.get_lat_lon() is not None)
        return None if has_map else f"a {grid} makes no map"

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> AmountSums:
        truth = sample.truth
        total = sample.compute_once(self, lambda: sample.sum_by_region(truth.values[truth.rows[:, 0]]))
        return AmountSums(weight=sample.weight, truth=total)


class MemberErrorSums(Sums):
    """Sums of c = e / M, a member's contribution to the error of the ensemble mean."""

    signed: Array = declare_component("signed", "member")  # Σwc
    squared: Array = declare_component("squared")  # Σwc², added over members


@dataclass(frozen=True)
class MemberErrors(Statistic):
    """The errors of the individual members."""

    serialized_name = "MemberErrors"
    sums_type = MemberErrorSums
    working_memory = WorkingMemory(scratch=32)

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> MemberErrorSums:
        truth, member_counts = sample.truth, np.maximum(forecast.member_counts, 1)[:, None]
        signed, squared = [], np.zeros_like(sample.weight)
        for rows in np.ascontiguousarray(forecast.get_rows_by_member().T)[..., None]:
            errors = compute_error_sums(FieldBatch(forecast.values, rows), truth, sample)
            signed.append(np.where(rows >= 0, errors.signed, 0) / member_counts)
            squared += np.where(rows >= 0, errors.squared, 0) / member_counts**2
        return MemberErrorSums(signed=np.stack(signed, axis=-1), squared=squared)


class ErrorProductSums(Sums):
    products: Array = declare_component("products", "other_system")  # Σw·e_i·e_j


@dataclass(frozen=True)
class ErrorProducts(Statistic):
    """The products of a system's error with that of every system; 0 for a blend or an excluded system."""

    serialized_name = "ErrorProducts"
    sums_type = ErrorProductSums
    uses_all_systems = True
    working_memory = WorkingMemory(scratch=24, per_system=8)

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> ErrorProductSums:
        if forecast not in sample.systems:
            return ErrorProductSums(products=np.zeros((*sample.weight.shape, len(sample.systems))))
        products = [
            np.zeros_like(sample.weight) if other is None else _sum_error_product(forecast, other, sample)
            for other in sample.systems
        ]
        return ErrorProductSums(products=np.stack(products, axis=-1))


def _compute_error(forecast: FieldBatch, sample: Sample) -> np.ndarray:
    mean, truth = compute_ensemble_mean(forecast, sample), sample.truth
    return np.subtract(mean.values[mean.rows[:, 0]], truth.values[truth.rows[:, 0]], dtype=np.float64)


def _sum_error_product(first: FieldBatch, second: FieldBatch, sample: Sample) -> np.ndarray:
    """Return Σw·e_i·e_j as (case, region). Each error and each unordered pair is computed once."""

    def compute_product() -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            errors = [
                sample.compute_once(("error", batch), partial(_compute_error, batch, sample))
                for batch in (first, second)
            ]
            return sample.sum_by_region(errors[0] * errors[1])

    return sample.compute_once(("product", frozenset((first, second))), compute_product)
