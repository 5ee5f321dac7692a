"""A reader that combines several stored fields into each case, as a total, difference, mean or extreme."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, replace

import numpy as np

from verify.core.case_index import CaseIndex, find_indices
from verify.core.field_batch import FieldBatch, Precision
from verify.core.fields import Field, combine_fingerprints
from verify.kernels.elementwise import ADD, IDENTITY_VALUES, accumulate_terms


@dataclass(frozen=True, eq=False)
class Terms:
    """The stored fields that contribute to some cases, one entry each. A case without terms is missing."""

    target: np.ndarray  # the index of the case to which each term contributes
    part: np.ndarray  # an index into `CombinedReader.parts`
    cases: CaseIndex  # the stored case within that part
    weight: np.ndarray


@dataclass(frozen=True, eq=False)
class CombinedReader:
    """Reduces the terms that `plan_terms` gives for each case with `operation`."""

    parts: tuple[Field, ...]
    plan_terms: Callable[[CaseIndex], Terms]
    operation: int = ADD

    def _group_by_part(self, terms: Terms) -> Iterator[tuple[Field, np.ndarray]]:
        for part_index, part in enumerate(self.parts):
            if len(term_indices := np.flatnonzero(terms.part == part_index)):
                yield part, term_indices

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        terms = self.plan_terms(cases)
        is_available = np.bincount(terms.target, minlength=len(cases)) > 0
        for part, term_indices in self._group_by_part(terms):
            is_available[terms.target[term_indices][~part.reader.has_cases(terms.cases[term_indices])]] = (
                False
            )
        return is_available

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        terms, fingerprints = self.plan_terms(cases), np.zeros(len(cases), np.uint64)
        for part, term_indices in self._group_by_part(terms):
            stored = terms.cases[term_indices]
            term_identity = [
                values.view(np.uint64) for values in (stored.valid_time, terms.weight[term_indices])
            ]
            combined = combine_fingerprints([part.reader.get_fingerprints(stored), *term_identity])
            # Squaring binds each fingerprint to its time and weight, which a linear sum would not.
            np.add.at(fingerprints, terms.target[term_indices], combined * (combined | np.uint64(1)))
        return fingerprints

    def read(self, cases: CaseIndex) -> FieldBatch:
        terms = self.plan_terms(cases)
        distinct_cases, inverse = _find_distinct_sums(terms, len(cases))
        output_rows = np.full(len(cases), -1)
        output_rows[distinct_cases] = np.arange(len(distinct_cases))
        member_count = self.parts[0].member_count
        result, precisions = np.empty(0), []
        for part, term_indices in self._group_by_part(terms):
            term_indices = term_indices[output_rows[terms.target[term_indices]] >= 0]
            stored, position = terms.cases[term_indices].find_unique()
            # A few fields at a time, so that a long window needs no more memory than a short one.
            for start in range(0, len(stored), 2 * len(cases)):
                batch = part.reader.read(stored[start : start + 2 * len(cases)])
                if not result.size:
                    result = np.full(
                        (len(distinct_cases), member_count, batch.values.shape[1]),
                        IDENTITY_VALUES[self.operation],
                    )
                batch_terms = np.flatnonzero((position >= start) & (position < start + len(batch.rows)))
                batch_terms = batch_terms[np.argsort(position[batch_terms], kind="stable")]
                rows = align_member_rows(batch, part, self.parts[0])[position[batch_terms] - start]
                targets, weights = (
                    output_rows[terms.target[term_indices[batch_terms]]],
                    terms.weight[term_indices[batch_terms]],
                )
                accumulate_terms(batch.values, rows, targets, weights, self.operation, result)
                precisions.append(astuple(batch.precision))
        total = FieldBatch.from_array(result, Precision(*np.max(precisions, axis=0)).convert_units(1, 0))
        return replace(total, rows=total.rows[inverse])


def _find_distinct_sums(terms: Terms, case_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one case for each distinct set of terms, and the index of each case among those.

    All leads with the same valid time request the same total from a truth, which is computed only once.
    """
    columns = (terms.part, terms.cases.init, terms.cases.lead, terms.cases.level, terms.weight)
    table = np.column_stack([column.view(np.int64) for column in columns])
    order = np.argsort(terms.target, kind="stable")
    groups = np.split(table[order], np.searchsorted(terms.target[order], np.arange(1, case_count)))
    keys = np.array([group.tobytes() for group in groups], object)
    _, distinct_cases, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return distinct_cases, inverse


def align_member_rows(batch: FieldBatch, field: Field, reference: Field) -> np.ndarray:
    """Return the rows of `batch`, read from `field`, in the member order of `reference`."""
    rows = batch.get_rows_by_member()
    if field.member_names == reference.member_names:
        return np.ascontiguousarray(rows)
    member_indices = find_indices(np.array(field.member_names), np.array(reference.member_names))
    return np.ascontiguousarray(np.where(member_indices >= 0, rows[:, member_indices], -1))
