"""Chooses the rows under which conditional sums are stored, so that adding a condition keeps the others.

A row's fingerprint does not cover the conditions. Each condition instead leaves a record in the store: an
alias whose input fingerprint is a hash of the row, the condition and its mask. If a row has sums of a
condition but no record of the current mask, the condition's variable has changed while the verified one has
not. The case then gets a new row, whose fingerprint covers all masks.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from verify.core.hashing import hash_text
from verify.engine.conditions import ConditionMasks
from verify.metrics.base import Statistic
from verify.metrics.conditions import ConditionalStatistic
from verify.store.identities import hash_columns
from verify.store.parts import SumsBatch


class RowLookup(Protocol):
    """The queries of `verify.engine.incremental.CacheIndex`."""

    def resolve_inputs(self, input_fingerprints: np.ndarray) -> np.ndarray: ...

    def find_missing(
        self, fingerprints: Sequence[np.ndarray], statistics: Sequence[Statistic]
    ) -> np.ndarray: ...


def assign_condition_rows(
    rows: SumsBatch, masks: ConditionMasks, lookup: RowLookup
) -> tuple[SumsBatch, SumsBatch]:
    """Return `rows` with new fingerprints where conditional sums are outdated, and the records to store."""
    keys = np.array([hash_text(condition.sample_key) for condition in masks], np.uint64)
    mask_hashes = [mask.hash_cases() for mask in masks.values()]
    samples = [ConditionalStatistic(condition, None) for condition in masks]

    def build_records(fingerprints: np.ndarray, values: list[np.ndarray]) -> np.ndarray:
        return np.stack(
            [
                hash_columns([fingerprints, np.full(len(fingerprints), key), hashes])
                for key, hashes in zip(keys, values, strict=True)
            ]
        )

    # A record with no mask shows that a row has been used for a condition, even with other regions.
    no_masks = [np.zeros_like(hashes) for hashes in mask_hashes]
    fingerprints, records = {}, {}
    for system, original in rows.fingerprints.items():
        is_used, is_current = (
            lookup.resolve_inputs(build_records(original, values).ravel()).reshape(len(keys), -1) > 0
            for values in (no_masks, mask_hashes)
        )
        is_used |= ~lookup.find_missing([original], samples)[0]
        replacement = hash_columns([original, *build_records(original, mask_hashes)])
        fingerprints[system] = np.where((is_used & ~is_current).any(axis=0), replacement, original)
        records[system] = np.concatenate(
            [build_records(fingerprints[system], values).ravel() for values in (no_masks, mask_hashes)]
        )
    indices = np.tile(np.arange(len(rows.cases)), 2 * len(keys))
    record_rows = replace(
        rows,
        cases=rows.cases[indices],
        fingerprints={system: values[indices] for system, values in fingerprints.items()},
        input_fingerprints=records,
        identities={},
    )
    return replace(rows, fingerprints=fingerprints), record_rows
