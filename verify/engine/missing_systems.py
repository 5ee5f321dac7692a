"""Handles cases in which a system's whole field is missing.

Such a system is either excluded from the lead time and level, or the case is dropped for all systems. That
depends on the other initial times, which a block does not see. A block therefore sums the other systems as
if the missing one did not exist, and `verify.store.same_sample` decides when the sums are read.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from verify.core.field_batch import FieldBatch
from verify.core.fields import DerivedReader
from verify.metrics.base import Sums
from verify.metrics.sample import Sample

# A mask over cases for each system that has at least one missing field.
MissingCases = dict[str, np.ndarray]


def fill_missing_cases(is_missing: np.ndarray, batch: FieldBatch) -> FieldBatch:
    """Return `batch` with one all-zero member in the missing cases, so that they leave the sample intact."""
    rows = np.where(is_missing[:, None], -1, batch.rows)
    rows[is_missing, 0] = len(batch.values)
    return replace(batch, values=np.pad(batch.values, ((0, 1), (0, 0))), rows=rows)


def fill_missing_wind_components(sample: Sample, missing_cases: MissingCases) -> Sample:
    """Return `sample` with each system's wind components filled wherever its wind speed is missing."""
    requests = dict(sample.auxiliary_batches.requests)
    for (requirement, source), (reader, cases) in requests.items():
        if source in missing_cases and requirement.kind in ("u", "v"):
            requests[requirement, source] = (
                DerivedReader(((reader, None),), partial(fill_missing_cases, missing_cases[source])),
                cases,
            )
    return replace(sample, auxiliary_batches=replace(sample.auxiliary_batches, requests=requests))


def mask_sums(sums: Sums, mask: np.ndarray) -> Sums:
    """Return `sums` with zeros where `mask`, which covers their leading axes, is true."""
    return sums.map_arrays(
        lambda values: np.where(mask[(..., *[None] * (values.ndim - mask.ndim))], 0.0, values)
    )
