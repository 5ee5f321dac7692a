"""Scores of the error e = f − y of a deterministic forecast or an ensemble mean."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from verify.core.field_batch import FieldBatch
from verify.kernels.errors import ERROR_SUM_NAMES, sum_errors
from verify.metrics.base import Array, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.member_summaries import compute_ensemble_mean
from verify.metrics.sample import Sample


class ErrorSums(Sums):
    weight: Array = declare_component("weight")  # Σw
    signed: Array = declare_component("signed")  # Σwe
    absolute: Array = declare_component("absolute")  # Σw|e|
    squared: Array = declare_component("squared")  # Σwe²

    @classmethod
    def from_kernel_output(cls, totals: Array) -> Self:
        """Name the rows of the (component, ...) array that the error kernels fill."""
        return cls(**dict(zip(ERROR_SUM_NAMES, totals, strict=True)))


@dataclass(frozen=True)
class PointErrors(Statistic):
    """The weighted sums of the error of the ensemble mean, and of its absolute value and square."""

    serialized_name = "Errors"
    sums_type = ErrorSums
    working_memory = WorkingMemory()

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> ErrorSums:
        return compute_error_sums(compute_ensemble_mean(forecast, sample), sample.truth, sample)


def compute_error_sums(forecast: FieldBatch, truth: FieldBatch, sample: Sample) -> ErrorSums:
    """Return the error sums of a forecast that has one field for each case."""
    may_be_complete = np.ones(len(sample.mask_indices), np.uint8)
    arrays = (forecast.values, forecast.rows, truth.values, truth.rows, may_be_complete)
    return ErrorSums.from_kernel_output(
        sample.reduce_with_kernel(sum_errors, *arrays, count=len(ERROR_SUM_NAMES))
    )


@metric(PointErrors, better="lower")
def mae(errors: ErrorSums) -> Array:
    """Mean absolute error, ⟨|f − y|⟩."""
    return errors.absolute / errors.weight


@metric(PointErrors, better="lower", units="({})²")
def mse(errors: ErrorSums) -> Array:
    """Mean squared error, ⟨(f − y)²⟩."""
    return errors.squared / errors.weight


@metric(PointErrors, better="lower")
def rmse(errors: ErrorSums) -> Array:
    """Root mean squared error, √⟨(f − y)²⟩. The root is taken after pooling over initial times."""
    return np.sqrt(mse(errors))


@metric(PointErrors, better=0, label="Bias", bounds=(-np.inf, np.inf), scale=rmse)
def bias(errors: ErrorSums) -> Array:
    """Mean error, ⟨f − y⟩."""
    return errors.signed / errors.weight


@metric(PointErrors, better="lower", label="Error s.d.")
def stde(errors: ErrorSums) -> Array:
    """Standard deviation of the error, √(⟨e²⟩ − ⟨e⟩²): the RMSE after the bias is removed."""
    return np.sqrt(np.maximum(mse(errors) - bias(errors) ** 2, 0))
