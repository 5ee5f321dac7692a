"""Arranges the sums of one variable's lines by system, case and region, and identifies their samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from verify.core.case_index import CaseIndex, find_indices
from verify.core.hashing import hash_text
from verify.exchange.met.line_labels import map_categories
from verify.exchange.met.line_sums import LineSums
from verify.metrics.base import SAMPLE_KEY, Statistic, Sums
from verify.metrics.moments import JointMoments
from verify.store.identities import UNKNOWN_HASH, hash_cases, hash_columns
from verify.store.parts import SumsBatch

CASE_COLUMNS = ["init", "lead", "level"]
# The means of the observations are compared to this many decimals, two fewer than MET writes by default.
OBSERVED_MEAN_DECIMALS = 3


def _build_case_index(table: pd.DataFrame) -> CaseIndex:
    init, lead, level = (table[name].to_numpy() for name in CASE_COLUMNS)
    return CaseIndex(init.astype("M8[s]"), lead.astype("m8[s]"), level)


def _list_values(items: Sequence[LineSums], column: str) -> list[str]:
    return sorted({value for item in items for value in item.lines[column].unique()})


def _hash_values(values: np.ndarray, label: str) -> np.ndarray:
    """Hash each element together with `label`. The hash of 0 is 0, so absent lines contribute nothing."""
    flat = np.ascontiguousarray(values, np.float64).ravel()
    hashes = hash_columns([np.full(flat.size, hash_text(label), np.uint64), flat])
    return np.where(flat == 0, np.uint64(0), hashes).reshape(values.shape)


def _find_disagreement(values: np.ndarray, is_present: np.ndarray) -> np.ndarray:
    """Return a mask of the cases in which the systems' (system, case, region) `values` differ."""
    highest = values.max(axis=0, where=is_present, initial=-np.inf)
    return np.asarray((highest > values.min(axis=0, where=is_present, initial=np.inf)).any(axis=-1))


@dataclass(frozen=True, eq=False)
class ImportedSums:
    """One variable's sums. Every array has the leading axes (system, case, region), and is 0 without a line.

    Attributes:
        totals: The TOTAL of each statistic's line.
        shares_truth: Whether all systems were verified against the same values.
    """

    systems: list[str]
    cases: CaseIndex
    regions: list[str]
    sums: dict[Statistic, Sums]
    totals: dict[Statistic, np.ndarray]
    members: np.ndarray
    shares_truth: bool

    @classmethod
    def from_line_sums(cls, items: Sequence[LineSums], *, shares_truth: bool) -> "ImportedSums":
        """Where two of `items` give a statistic for the same system, case and region, the later is used."""
        systems, regions = _list_values(items, "MODEL"), _list_values(items, "VX_MASK")
        distinct = pd.concat([item.lines[CASE_COLUMNS] for item in items]).drop_duplicates()
        cases = _build_case_index(distinct.sort_values(CASE_COLUMNS))
        shape, case_hashes = (len(systems), len(cases), len(regions)), hash_cases(cases)
        sums: dict[Statistic, Sums] = {}
        totals: dict[Statistic, np.ndarray] = {}
        members = np.ones(shape)
        system_indices, region_indices = (
            {name: index for index, name in enumerate(names)} for names in (systems, regions)
        )
        for item in items:
            index = (
                map_categories(item.lines["MODEL"], lambda name: system_indices.get(name, -1), int),
                find_indices(case_hashes, hash_cases(_build_case_index(item.lines))),
                map_categories(item.lines["VX_MASK"], lambda name: region_indices.get(name, -1), int),
            )
            if item.statistic not in sums:
                sums[item.statistic] = item.sums.map_arrays(lambda values: np.zeros(shape + values.shape[1:]))
                totals[item.statistic] = np.zeros(shape)
            for name, values in vars(item.sums).items():
                getattr(sums[item.statistic], name)[index] = values
            totals[item.statistic][index] = item.lines["TOTAL"]
            if "N_ENS" in item.lines:
                members[index] = item.lines["N_ENS"]
        return cls(systems, cases, regions, sums, totals, members, shares_truth)

    @cached_property
    def weight(self) -> np.ndarray:
        return np.asarray(np.maximum.reduce(list(self.totals.values())))

    @cached_property
    def has_case(self) -> np.ndarray:
        return np.asarray(self.weight.any(axis=-1))

    def _find_shared(self, is_present: np.ndarray | np.bool_) -> np.ndarray:
        """Reduce a (system, case, ...) mask to what every system with the case has."""
        return np.asarray((is_present | ~self.has_case[..., None]).all(axis=0))

    def _sum_region_hashes(self, hashes: np.ndarray) -> np.ndarray:
        """Reduce (system, case, region) hashes to (system, case), whatever the order of the regions."""
        names = np.array([hash_text(name) for name in self.regions], np.uint64)
        labelled = hash_columns([hashes.ravel(), np.broadcast_to(names, hashes.shape).ravel()])
        return np.asarray(labelled.reshape(hashes.shape).sum(axis=-1, where=hashes != 0))

    @cached_property
    def sample_hashes(self) -> np.ndarray:
        """The (system, case) hashes of TOTAL and OBAR, which are equal where systems can be compared.

        The store compares them, also between imports. They cover the regions and statistics that all
        systems of this import have, because the store drops the others separately.
        """
        has_region = self.weight > 0
        has_statistic = {key: totals.any(axis=-1, keepdims=True) for key, totals in self.totals.items()}
        is_shared = {key: self._find_shared(mask) for key, mask in has_statistic.items()}
        largest = np.maximum.reduce([totals * is_shared[key] for key, totals in self.totals.items()])
        hashes, differs = _hash_values(largest, "TOTAL"), np.zeros(len(self.cases), bool)
        for key, totals in self.totals.items():
            hashes += _hash_values((largest - totals) * is_shared[key], key.key)
            differs |= _find_disagreement(totals, has_statistic[key] & has_region)
        if self.shares_truth and (moments := self.sums.get(JointMoments())):
            means = (moments.first[..., 1] / np.maximum(moments.weight, 1)).round(OBSERVED_MEAN_DECIMALS)
            hashes += _hash_values(means * is_shared[JointMoments()], "OBAR")
            differs |= _find_disagreement(means, moments.weight > 0)
        shared_hashes = self._sum_region_hashes(hashes * self._find_shared(has_region))
        # Two systems can also differ in a region or statistic that a third one lacks.
        system_hashes = np.array([hash_text(name) for name in self.systems], np.uint64)
        return np.asarray(
            shared_hashes + system_hashes[:, None] * (differs & self._find_matching_cases(shared_hashes))
        )

    def _find_matching_cases(self, hashes: np.ndarray) -> np.ndarray:
        """Return a mask of the cases in which all systems have the same (system, case) hash."""
        return np.asarray(((hashes == (hashes * self.has_case).max(axis=0)) | ~self.has_case).all(axis=0))

    @property
    def unmatched_count(self) -> int:
        return int((~self._find_matching_cases(self.sample_hashes)).sum())

    def _compute_content_hashes(self) -> np.ndarray:
        hashes = _hash_values(self.members * self.weight, "members")
        for statistic, sums in self.sums.items():
            for name, values in vars(sums).items():
                terms = _hash_values(values, f"{statistic.key} {name}")
                hashes += terms.reshape(*hashes.shape, -1).sum(axis=-1)
        return self._sum_region_hashes(hashes)

    def iter_batches(self, key: str) -> Iterator[tuple[list[str], SumsBatch]]:
        """Yield the regions and sums of each system's cases that have the same regions and statistics."""
        truth_hashes = np.full_like(self.sample_hashes, UNKNOWN_HASH)
        identities = np.stack([truth_hashes, self.sample_hashes, self._compute_content_hashes()], axis=-1)
        for index, system in enumerate(self.systems):
            weight = self.weight[index]
            layouts = np.column_stack(
                [weight > 0, *(item[index].any(axis=-1) for item in self.totals.values())]
            )
            distinct, layout_indices = np.unique(np.packbits(layouts, axis=1), axis=0, return_inverse=True)
            for layout_index in np.flatnonzero(distinct.any(axis=1)):
                rows = np.flatnonzero(layout_indices.ravel() == layout_index)
                has_region, has_statistic = np.split(layouts[rows[0]], [len(self.regions)])
                cells = np.ix_(rows, has_region)
                sample = Sums(
                    weight=weight[cells],
                    truth_weight=weight[cells],
                    lacking=np.zeros_like(weight[cells]),
                    members=self.members[index][cells],
                    infinite=np.zeros_like(weight[cells]),
                )
                sums = {(system, SAMPLE_KEY): sample} | {
                    (system, statistic.key): Sums(
                        **{name: values[index][cells] for name, values in vars(self.sums[statistic]).items()}
                    )
                    for statistic, is_present in zip(self.totals, has_statistic, strict=True)
                    if is_present
                }
                regions = [
                    name for name, is_present in zip(self.regions, has_region, strict=True) if is_present
                ]
                yield regions, SumsBatch(key, self.cases[rows], {}, sums, {system: identities[index, rows]})
