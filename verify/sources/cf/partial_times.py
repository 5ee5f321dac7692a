"""Completion of a variable's time coordinates from the recipe, the attributes and the file name."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from verify.core.case_index import is_monthly
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError
from verify.sources.cf.metadata import VariableMetadata, broadcast_to_dims
from verify.sources.cf.roles import CoordinateRoles
from verify.sources.cf.time_decoding import ZERO_SECONDS, decode_times
from verify.sources.filenames import (
    ConfiguredCoordinates,
    has_filename_hour,
    parse_filename_date,
    parse_filename_lead,
)
from verify.sources.scan_request import ScanRequest

CASES_DATED = DiagnosticType(
    "cases_dated",
    "converted",
    '{source}: "{dim}" has no dates, so its steps are counted as days from 1970-01-01',
)
TIMES_FROM_FILENAME = DiagnosticType(
    "times_from_filename", "converted", "{source}: {coordinate} are taken from the file names"
)


@dataclass(eq=False)
class PartialTimeCoordinates:
    """The time coordinates determined so far, each with an axis for every dimension of `variable`."""

    variable: VariableMetadata
    init: np.ndarray | None = None
    lead: np.ndarray | None = None
    valid: np.ndarray | None = None
    calendar: str | None = None
    dims: set[str] = field(default_factory=set)

    def broadcast_values(self, values: np.ndarray | np.generic, dims: tuple[str, ...] = ()) -> np.ndarray:
        self.dims.update(dims)
        return broadcast_to_dims(np.asarray(values), dims, self.variable.dims)

    def read_times(self, variable: VariableMetadata) -> np.ndarray:
        times = decode_times(variable)
        self.calendar = self.calendar or times.calendar
        return self.broadcast_values(times.counts, variable.dims)


def apply_configured_coordinates(configured: ConfiguredCoordinates, times: PartialTimeCoordinates) -> None:
    """Override the file's times with the recipe's. Of conflicting times, the valid time is preserved."""
    overrides = {"init": configured.init, "lead": configured.lead, "valid": configured.time}
    for role, value in overrides.items():
        if value is None:
            continue
        file_values = getattr(times, role)
        if file_values is not None and file_values.size > 1:
            noun = {"init": "initial time", "lead": "lead", "valid": "valid time"}[role]
            raise InputError(
                f"the variable has {file_values.size} {noun}s, but the recipe sets one. Remove that key."
            )
        if times.calendar and role != "lead":
            raise InputError(
                f"the calendar is {times.calendar}, but the recipe sets a date in the standard calendar. "
                "Remove that key."
            )
        setattr(times, role, times.broadcast_values(value))
    if times.init is not None and times.lead is not None and times.valid is not None:
        if configured.lead is not None and configured.init is None:
            times.init = None
        elif configured.lead is None and (configured.init is not None or configured.time is not None):
            times.lead = None


def fill_from_attributes(
    times: PartialTimeCoordinates,
    roles: CoordinateRoles,
    valid: VariableMetadata | None,
    request: ScanRequest,
) -> None:
    """Complete `times` from the attributes of WRF and pysteps files, or from case numbers."""
    attrs = roles.metadata.attrs
    if times.init is None and times.lead is None and valid is not None and not request.is_truth:
        if start := attrs.get("SIMULATION_START_DATE"):
            times.init = times.read_times(VariableMetadata.from_values("SIMULATION_START_DATE", (), start))
        elif "pysteps" in f"{attrs.get('source')} {attrs.get('title')}".lower() and valid.get_text_attribute(
            "units"
        ):
            # pysteps counts its valid times from the initial time, and records that nowhere else.
            times.init = times.read_times(
                VariableMetadata.from_values(valid.name, (), 0, units=valid.get_text_attribute("units"))
            )
    dim = next((dim for dim in times.variable.dims if roles.get_role(dim) == "case"), None)
    if times.init is None and times.valid is None and dim:
        _assign_case_dates(times, roles.metadata.variables.get(dim), dim, request)


def _assign_case_dates(
    times: PartialTimeCoordinates, numbers: VariableMetadata | None, dim: str, request: ScanRequest
) -> None:
    """Assign day n to case n. Lead times must stay within that day, or they would overlap another case."""
    labels = np.arange(times.variable.sizes[dim]).astype(str) if numbers is None else numbers.read_labels()
    if not np.strings.isdigit(labels).all() or np.strings.str_len(labels).max() > 6:
        raise InputError(f'"{dim}" has no dates. Number its cases with whole numbers below a million.')
    days = times.broadcast_values(labels.astype(np.int64).astype("M8[D]").astype("M8[s]"), (dim,))
    lead = times.lead = times.broadcast_values(ZERO_SECONDS) if times.lead is None else times.lead
    is_within_day = not is_monthly(lead) and (np.abs(lead) < np.timedelta64(1, "D")).all()
    if is_within_day and request.source.lead is None:
        times.init = days
    elif lead.size == 1:
        times.valid = days
    else:
        raise InputError(f'"{dim}" has no dates, which leads of a day or more need. Add its initial times.')
    CASES_DATED.record_diagnostic(times.variable.name, source=request.name, dim=dim)


def fill_from_filename(times: PartialTimeCoordinates, path: str | None, request: ScanRequest) -> None:
    """Complete `times` from a date and a forecast hour in the file name."""
    if sum(time is not None for time in (times.init, times.lead, times.valid)) > 1:
        return
    date, hours = parse_filename_date(path), parse_filename_lead(path)
    if date is None or times.calendar:
        return
    record_coordinate = partial(
        TIMES_FROM_FILENAME.record_diagnostic, times.variable.name, source=request.name
    )
    if times.lead is None and times.valid is None and hours is not None:
        times.lead = times.broadcast_values(hours)
        record_coordinate(coordinate="leads")
    if times.init is None and times.valid is None:
        times.init = times.broadcast_values(date)
        record_coordinate(coordinate="times" if times.lead is None else "initial times")
    elif times.init is None and times.lead is None and times.valid is not None and not request.is_truth:
        # A name that gives a day alone, or the file's only time, may as well describe the valid times.
        is_before = date <= times.valid.min() and date < times.valid.max()
        if is_before and has_filename_hour(path):
            times.init = times.broadcast_values(date)
            record_coordinate(coordinate="initial times")
