"""The ensemble mean and variance, computed once for each block and shared between statistics."""

import numpy as np

from verify.core.field_batch import FieldBatch
from verify.kernels import ensemble
from verify.metrics.sample import Sample


def compute_mean_and_variance(forecast: FieldBatch, sample: Sample) -> np.ndarray:
    """Return the mean and the unbiased variance of the members, as (2, case, point)."""

    def compute_moments() -> np.ndarray:
        moments = np.empty((2, len(forecast.rows), forecast.values.shape[1]))
        ensemble.compute_member_moments(forecast.values, forecast.rows, *moments)
        return moments

    return sample.compute_once(("moments", forecast), compute_moments)


def compute_ensemble_mean(forecast: FieldBatch, sample: Sample) -> FieldBatch:
    if forecast.rows.shape[1] == 1:
        return forecast
    return FieldBatch.from_array(compute_mean_and_variance(forecast, sample)[0][:, None], forecast.precision)
