"""Merging of the file segments of one variable, and selection of ensemble members."""

from dataclasses import dataclass, field, replace

import numpy as np

from regions.grids import Grid
from verify.core.case_index import find_indices
from verify.core.conventions import get_relative_sign
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, format_list
from verify.core.units import get_unit_conversion
from verify.sources.point_order import find_point_order, is_same_grid
from verify.sources.segments import FileSegment

FILE_SIGN_CONVERTED = DiagnosticType(
    "file_sign_converted",
    "converted",
    "{source}: files that are positive {original} are converted to positive {target}",
)
FILE_UNITS_CONVERTED = DiagnosticType(
    "file_units_converted", "converted", "{source}: files in {original} are converted to {target}"
)


@dataclass
class SegmentMerger:
    """Collects segments, converting each to the grid, point order, units and sign of the first."""

    segments: list[FileSegment] = field(default_factory=list)
    # An ordered set of the conversions applied, each with its original and target value.
    _conversions: dict[tuple[DiagnosticType, str, str], None] = field(default_factory=dict)
    _point_orders: dict[Grid, np.ndarray | None] = field(default_factory=dict)

    def add_segment(self, segment: FileSegment) -> None:
        if self.segments:
            first = self.segments[0]
            if segment.coordinates["lead"].dtype != first.coordinates["lead"].dtype:
                raise InputError(
                    f"only one of this file and {first.origin.label} has lead times in months. "
                    "Set  lead_units, or narrow the path."
                )
            height = segment.height
            if height and height.coordinate and first.height and height.is_far_from(first.height):
                raise InputError(
                    f"the variable is at {height}, but at {first.height} in {first.origin.label}. "
                    "Narrow the path, or choose one with  "
                    f"select: {{{height.coordinate}: {abs(height.value):g}}}."
                )
            if segment.grid is not first.grid:
                segment = replace(
                    segment, grid=first.grid, point_order=self._get_point_order(segment.grid, first)
                )
            if segment.units != first.units:
                segment = self._convert_units(segment, first)
            segment = self._match_direction(segment, first)
        self.segments.append(segment)

    def record_conversions(self, source: str, variable: str) -> None:
        """Record one diagnostic for each distinct conversion of units or sign."""
        for diagnostic_type, original, target in self._conversions:
            diagnostic_type.record_diagnostic(variable, source=source, original=original, target=target)

    def _get_point_order(self, grid: Grid, first: FileSegment) -> np.ndarray | None:
        if grid not in self._point_orders:
            order = None
            if not is_same_grid(grid, first.grid) and (order := find_point_order(grid, first.grid)) is None:
                raise InputError(
                    f"the variable's {grid} is not the {first.grid} of {first.origin.label}. "
                    "The files of a source must share one grid: narrow the path, or regrid them."
                )
            self._point_orders[grid] = order
        return self._point_orders[grid]

    def _match_direction(self, segment: FileSegment, first: FileSegment) -> FileSegment:
        sign = get_relative_sign(segment.convention, first.convention)
        if sign == 1:
            return segment
        direction, target_direction = segment.convention.positive, first.convention.positive
        if sign is None:
            raise InputError(
                f"the sign convention is {direction}, but {target_direction} in {first.origin.label}. "
                "Narrow the path."
            )
        self._conversions[FILE_SIGN_CONVERTED, str(direction), str(target_direction)] = None
        scale, shift = segment.conversion or (1.0, 0.0)
        return replace(segment, convention=first.convention, conversion=(-scale, -shift))

    def _convert_units(self, segment: FileSegment, first: FileSegment) -> FileSegment:
        is_difference = bool(segment.convention.is_difference or first.convention.is_difference)
        factors = None
        if segment.units and first.units:
            factors = get_unit_conversion(segment.units, first.units, is_difference=is_difference)
        if factors is None:
            raise InputError(
                f"the variable is in {segment.units or 'no units'}, but in {first.units or 'no units'} in "
                f"{first.origin.label}. Convert one of them, or if a file is wrong, add  "
                f"units: {{{segment.name}: ...}}  to the source."
            )
        if np.allclose(factors, (1, 0), rtol=1e-13, atol=0):
            return replace(segment, units=first.units)
        self._conversions[FILE_UNITS_CONVERTED, str(segment.units), str(first.units)] = None
        packing = replace(segment.packing, precision=segment.packing.precision.convert_units(*factors))
        return replace(segment, units=first.units, packing=packing, conversion=factors)


def select_members(segments: list[FileSegment], requested: list[str] | None, label: str) -> list[FileSegment]:
    """Restrict `segments` to the `requested` members, so that the others are never read."""
    if requested is None:
        return segments
    available = list(
        dict.fromkeys(str(member) for segment in segments for member in segment.coordinates["member"])
    )
    # A floating-point member coordinate has labels such as 1.0.
    label_by_name = {member.removesuffix(".0"): member for member in available} | {
        member: member for member in available
    }
    if absent := [member for member in requested if member not in label_by_name]:
        raise InputError(
            f'{label}: "{segments[0].name}" has no member {format_list(absent)}. '
            f"Under  members, choose from: {format_list(available, 60)}."
        )
    labels = np.array([label_by_name[member] for member in requested])
    selected = []
    for segment in segments:
        is_selected = find_indices(labels, segment.coordinates["member"]) >= 0
        if is_selected.any():
            selected.append(
                segment
                if is_selected.all()
                else segment.select_indices("member", np.flatnonzero(is_selected))
            )
    return selected
