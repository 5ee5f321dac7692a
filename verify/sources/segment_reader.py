"""A reader that presents all file segments of one variable as a single array of cases."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple

import numpy as np

from verify.core.case_index import CaseIndex, find_indices, format_duration, format_time, merge_axes
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch, Precision
from verify.kernels.validity import ValiditySummary
from verify.sources.fingerprints import compute_segment_fingerprints
from verify.sources.segments import FileSegment


class SegmentReader:
    """Reads cases, each an initial time, lead time and level, from the segments that contain them."""

    def __init__(self, segments: list[FileSegment]) -> None:
        self.segments = segments
        self.members = np.array(
            list(dict.fromkeys(member for segment in segments for member in segment.coordinates["member"]))
        )
        self.dtype = np.result_type(*{segment.packing.dtype for segment in segments})
        relative, step, offset, _ = np.abs(
            [astuple(item) for item in {segment.packing.precision for segment in segments}]
        ).T
        self.precision = Precision(relative.max(), step.max(), offset.max())
        # Segment indices by initial time, so that a read does not search thousands of files.
        self._segments_by_init: dict[int, list[int]] = defaultdict(list)
        for segment_index, segment in enumerate(segments):
            for init in segment.coordinates["init"].astype(np.int64).tolist():
                self._segments_by_init[init].append(segment_index)

    def get_axis_values(self, name: str) -> np.ndarray:
        values = merge_axes(segment.coordinates[name] for segment in self.segments)
        return values[~np.isnan(values)]

    def _find_candidates(self, cases: CaseIndex) -> list[tuple[FileSegment, np.ndarray]]:
        """Return each segment that has an initial time of `cases`, with the indices of those cases."""
        if len(self.segments) == 1:
            return [(self.segments[0], np.arange(len(cases)))]
        order = np.argsort(cases.init, kind="stable")
        inits, starts = np.unique(cases.init[order], return_index=True)
        candidates = defaultdict(list)
        for init, case_indices in zip(
            inits.astype(np.int64).tolist(), np.split(order, starts[1:]), strict=False
        ):
            for segment_index in self._segments_by_init.get(init, ()):
                candidates[segment_index].append(case_indices)
        return [
            (self.segments[index], np.concatenate(groups)) for index, groups in sorted(candidates.items())
        ]

    def _locate_cases(
        self, cases: CaseIndex
    ) -> Iterator[tuple[FileSegment, np.ndarray, dict[str, np.ndarray]]]:
        """Yield each segment that has any of `cases`, with their indices in `cases` and on its axes."""
        for segment, case_indices in self._find_candidates(cases):
            axis_indices = {
                axis: find_indices(segment.coordinates[axis], getattr(cases, axis)[case_indices])
                for axis in ("init", "lead", "level")
            }
            is_present = (
                (axis_indices["init"] >= 0) & (axis_indices["lead"] >= 0) & (axis_indices["level"] >= 0)
            )
            if is_present.any():
                yield (
                    segment,
                    case_indices[is_present],
                    {axis: index[is_present] for axis, index in axis_indices.items()},
                )

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        is_present = np.zeros(len(cases), bool)
        for _, case_indices, _ in self._locate_cases(cases):
            is_present[case_indices] = True
        return is_present

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        fingerprints = np.zeros(len(cases), np.uint64)
        for segment, case_indices, indices in self._locate_cases(cases):
            fingerprints[case_indices] += compute_segment_fingerprints(segment, indices)
        return fingerprints

    def read(self, cases: CaseIndex) -> FieldBatch:
        rows = np.full((len(cases), len(self.members)), -1)
        parts: list[ValiditySummary] = []
        row_segments: list[FileSegment] = []  # the segment of each row
        duplicates = []
        for segment, case_indices, indices in self._locate_cases(cases):
            part, segment_rows = segment.read(indices)
            row_selection = case_indices[:, None], find_indices(self.members, segment.coordinates["member"])
            previous_rows, segment_rows = rows[row_selection], segment_rows + len(row_segments)
            duplicates += [
                (case_indices[case], previous_rows[case, member], segment_rows[case, member])
                for case, member in zip(*(previous_rows >= 0).nonzero(), strict=True)
            ]
            rows[row_selection] = segment_rows
            parts.append(part)
            row_segments += [segment] * len(part.values)
        summary = (
            parts[0]
            if len(parts) == 1 and parts[0].values.dtype == self.dtype
            else self._concatenate_summaries(parts)
        )
        values = summary.values
        for case, one, other in duplicates:
            self._check_duplicates_agree(
                values[one], values[other], row_segments[one], row_segments[other], cases[case : case + 1]
            )
        batch = FieldBatch(values, rows, self.precision, validity=summary)
        return batch.select_members(rows >= 0) if (rows < 0).any() else batch

    def _concatenate_summaries(self, parts: list[ValiditySummary]) -> ValiditySummary:
        return ValiditySummary(
            np.concatenate([part.values for part in parts], dtype=self.dtype),
            np.concatenate([part.missing_counts for part in parts]),
            min(part.minimum for part in parts),
            max(part.maximum for part in parts),
        )

    def _check_duplicates_agree(
        self, one: np.ndarray, other: np.ndarray, first: FileSegment, second: FileSegment, case: CaseIndex
    ) -> None:
        """Raise InputError if duplicates of a case differ by more than their packing precision."""
        step = max(
            (item.step for item in (first.packing.precision, second.packing.precision) if item.step < np.inf),
            default=0,
        )
        if not np.allclose(one, other, rtol=1e-6, atol=step, equal_nan=True):
            time_label = format_time(case.init[0]) + (
                f" + {format_duration(case.lead[0])}" if case.lead[0] else ""
            )
            raise InputError(
                f"{first.origin.label} and {second.origin.label} contain different values "
                f'of "{first.name}" for {time_label}. '
                "Remove one, or narrow the path. If they are different members or runs, "
                "distinguish them with the key filename or select."
            )
