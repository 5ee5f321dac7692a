"""Determination of a variable's initial times and lead times from its time coordinates."""

from dataclasses import dataclass, replace

import numpy as np

from verify.core.accumulation import MONTH
from verify.core.case_index import is_monthly
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError
from verify.sources.cf.metadata import VariableMetadata
from verify.sources.cf.partial_times import (
    PartialTimeCoordinates,
    apply_configured_coordinates,
    fill_from_attributes,
    fill_from_filename,
)
from verify.sources.cf.periods import TimeBounds, read_time_bounds
from verify.sources.cf.roles import CoordinateRoles
from verify.sources.cf.time_attributes import read_met_accumulation, read_time_attributes
from verify.sources.cf.time_decoding import (
    ZERO_SECONDS,
    add_leads,
    decode_leads,
    get_lead_units,
    get_unit_months,
    shift_valid_times,
    to_standard_calendar,
)
from verify.sources.coordinate_names import LEADS_FROM_TIME
from verify.sources.filenames import ConfiguredCoordinates
from verify.sources.scan_request import ScanRequest

TIME_TOLERANCE = np.timedelta64(60, "s")

MODEL_CALENDAR_PAIRED = DiagnosticType(
    "model_calendar_paired",
    "converted",
    "{source}: dates of the {calendar} calendar are paired by name, where they exist",
)
MONTHLY_MEAN_SHIFTED = DiagnosticType(
    "monthly_mean_shifted",
    "converted",
    "{source}: each monthly mean is taken as that of the month before its timestamp",
)
TIMES_MOVED_TO_END = DiagnosticType(
    "times_moved_to_end", "converted", "{source}: times are moved to the end of their bounds"
)
INITIAL_TIME_ASSUMED = DiagnosticType(
    "initial_time_assumed", "converted", '{source}: "{coordinate}" is taken as the initial time'
)


@dataclass(frozen=True, eq=False)
class TimeCoordinates:
    """Times as arrays with an axis for each dimension of the field. For a truth, `init` is the valid time."""

    init: np.ndarray
    lead: np.ndarray
    period: TimeBounds
    dims: set[str]  # the dimensions of the time coordinates


def read_time_coordinates(
    roles: CoordinateRoles,
    variable: VariableMetadata,
    configured: ConfiguredCoordinates,
    path: str | None,
    request: ScanRequest,
) -> TimeCoordinates:
    """Return the times of `variable`, with each accumulated value labelled by the end of its period."""
    coordinates = roles.get_coordinates(variable)
    init, lead, valid = _identify_coordinates(variable.name, coordinates, roles, request, configured)
    if not (init or lead or valid):
        init, lead, valid = read_time_attributes(variable)
    times = PartialTimeCoordinates(variable)
    times.init, times.valid = (times.read_times(time) if time else None for time in (init, valid))
    units = request.source.lead_units or (get_lead_units(lead) if lead else "")
    if lead is not None:
        leads = decode_leads(lead, units)
        times.dims.update(lead.dims)
        times.lead = None if leads is None else times.broadcast_values(leads, lead.dims)
        if leads is None and (valid is None or (init is None and not request.is_truth)):
            raise InputError(
                f'the leads in "{lead.name}" have no units. Add  lead_units: hours  (or days, months, years) '
                f"under {request.name}."
            )
    period = read_time_bounds(roles.metadata, variable, valid, lead)
    if period.length is None and (accumulation_period := read_met_accumulation(variable)) is not None:
        period = replace(period, length=times.broadcast_values(accumulation_period))
    if times.calendar:
        MODEL_CALENDAR_PAIRED.record_diagnostic(variable.name, source=request.name, calendar=times.calendar)
    known_leads = configured.lead if configured.lead is not None else times.lead
    if known_leads is not None and is_monthly(
        np.asarray(known_leads)
    ):  # months are the same in every calendar
        times.init, times.valid = (
            None if values is None else to_standard_calendar(values, times.calendar)
            for values in (times.init, times.valid)
        )
        times.calendar = None
    if init and lead and valid and times.lead is not None and period.length is None:
        _check_agreement(times, init, lead, valid)
    apply_configured_coordinates(configured, times)
    fill_from_attributes(times, roles, valid, request)
    # A field without times in a file that has times is static (terrain or a mask), whatever the file name.
    is_static = (
        not times.dims
        and not (init or valid)
        and any(roles.get_role(name) in ("init", "time") for name in roles.metadata.variables)
    )
    if not request.source.filename and not is_static:
        fill_from_filename(times, path, request)
    init_times, lead_times = _resolve_init_and_lead(times, request)
    if (
        variable.get_text_attribute("GRIB_dataType") == "fcmean"
        and period.length is None
        and not request.source.shift
    ):
        period = _infer_seasonal_bounds(init_times, lead_times, times, request.name) or period
    if is_monthly(lead_times) and period.length is None:
        period = replace(period, length=times.broadcast_values((get_unit_months(units) or 1) * MONTH))
    elif not is_monthly(lead_times):
        init_times, lead_times = _move_to_period_end(init_times, lead_times, period, times, request)
    if request.is_truth:
        init_times, lead_times = add_leads(init_times, lead_times), times.broadcast_values(ZERO_SECONDS)
    return TimeCoordinates(
        *shift_valid_times(init_times, lead_times, request.source, request.is_truth), period, times.dims
    )


def _infer_seasonal_bounds(
    init: np.ndarray, lead: np.ndarray, times: PartialTimeCoordinates, source: str
) -> TimeBounds | None:
    """Return the bounds of monthly means that cfgrib labels with the first day of the next month."""
    if is_monthly(lead) or lead.min() < np.timedelta64(28, "D"):
        return None
    valid = init + lead
    if (valid != valid.astype("M8[M]")).any():
        raise InputError(
            "the variable has monthly means of lagged starts, whose months cannot be determined from "
            "cfgrib's steps. Give the GRIB file itself as the source."
        )
    MONTHLY_MEAN_SHIFTED.record_diagnostic(times.variable.name, source=source)
    return TimeBounds(
        times.broadcast_values(MONTH), times.broadcast_values(np.timedelta64(-86400, "s")), "mean"
    )


def _move_to_period_end(
    init: np.ndarray,
    lead: np.ndarray,
    period: TimeBounds,
    times: PartialTimeCoordinates,
    request: ScanRequest,
) -> tuple[np.ndarray, np.ndarray]:
    """Move the times to the end of their period, and convert them to the standard calendar."""
    if period.offset_to_end.any():
        lead = lead + period.offset_to_end
        if not period.is_month:
            TIMES_MOVED_TO_END.record_diagnostic(times.variable.name, source=request.name)
    if period.is_month and not request.is_truth:
        start, valid = (to_standard_calendar(values, times.calendar) for values in (init, init + lead))
        return start, valid.astype("M8[M]") - start.astype("M8[M]")
    if times.calendar:
        # The valid date and the lead time are preserved, so across a leap day the initial time changes.
        return to_standard_calendar(init + lead, times.calendar) - lead, lead
    return init, lead


def _identify_coordinates(
    variable_name: str,
    coordinates: dict[str, list[VariableMetadata]],
    roles: CoordinateRoles,
    request: ScanRequest,
    configured: ConfiguredCoordinates,
) -> tuple[VariableMetadata | None, VariableMetadata | None, VariableMetadata | None]:
    """Return the coordinates of the initial time, the lead time and the valid time."""

    def is_valid_time(time: VariableMetadata) -> bool:
        return (
            time.name in roles.configured
            or "valid" in f"{time.name} {time.get_text_attribute('long_name')}".lower()
        )

    init, lead = (next(iter(coordinates.get(role, [])), None) for role in ("init", "lead"))
    # WRF's Times are exact, and its XTIME is not.
    candidates = sorted(
        coordinates.get("time", []), key=lambda time: (not is_valid_time(time), time.name != "Times")
    )
    unlabelled = [
        time
        for time in candidates
        if lead and not is_valid_time(time) and not time.sizes.keys() & lead.sizes.keys()
    ]

    if init is None and lead is not None and unlabelled and configured.init is None:
        is_certain = lead.name in LEADS_FROM_TIME or len(candidates) > 1
        if is_certain or lead.dims:
            init = unlabelled[0]
            candidates.remove(init)
            if not is_certain:
                INITIAL_TIME_ASSUMED.record_diagnostic(
                    variable_name, source=request.name, coordinate=init.name
                )
        elif lead.name != "forecast_period" and lead.values.astype(np.float64) != 0:
            name = unlabelled[0].name
            raise InputError(
                f'with the single lead "{lead.name}", "{name}" may be the initial or the valid time. '
                f"Under {request.name}, add  coordinates: {{{name}: init}}  or  {{{name}: time}}."
            )
    return init, lead, next(iter(candidates), None)


def _check_agreement(
    times: PartialTimeCoordinates, init: VariableMetadata, lead: VariableMetadata, valid: VariableMetadata
) -> None:
    assert times.init is not None and times.lead is not None and times.valid is not None
    if is_monthly(times.lead):
        # Some count the month of the start as 0 and some as 1, so the valid times decide.
        # ECMWF's lie at the end of the month, in the next one.
        months = times.valid.astype("M8[M]") - times.init.astype("M8[M]")
        times.lead = times.lead if lead.name == "forecastMonth" else months
    elif (np.abs(times.init + times.lead - times.valid) > TIME_TOLERANCE).any():
        raise InputError(
            f'"{valid.name}" is not "{init.name}" plus "{lead.name}". Name the one that is wrong, '
            f"as in  coordinates: {{{lead.name}: ignore}}."
        )


def _resolve_init_and_lead(
    times: PartialTimeCoordinates, request: ScanRequest
) -> tuple[np.ndarray, np.ndarray]:
    """Return the initial times and lead times, given any two of initial, lead and valid time."""
    init, lead, valid = times.init, times.lead, times.valid
    if request.is_truth and (init is None or lead is None):
        valid, lead = init if valid is None else valid, times.broadcast_values(ZERO_SECONDS)
        init = None
    if init is not None and lead is not None:
        return init, lead
    if valid is not None and lead is not None:
        return add_leads(valid, -lead), lead
    if init is not None and valid is not None:
        months = valid.astype("M8[M]") - init.astype("M8[M]")
        steps = np.unique(months)
        is_regular_monthly = (
            len(steps) > 1 and months.size == init.size * len(steps) and times.calendar is None
        )
        return init, months if is_regular_monthly and (
            add_leads(init, months) == valid
        ).all() else valid - init
    config_location = f"under {request.name}"
    if valid is not None:
        raise InputError(
            "the variable has valid times but no initial time or lead. "
            "Add one of  lead: 24h,  init: 2020-01-01T00,  "
            f'filename: "*_{{init:%Y%m%d%H}}.nc"  or  coordinates: {{NAME: init}}  {config_location}.'
        )
    if init is not None:
        raise InputError(
            "the variable has no lead or valid time. "
            f"Add  coordinates: {{NAME: lead}}  or  lead: 24h  {config_location}."
        )
    role = "time" if request.is_truth else "init"
    raise InputError(
        f"the variable has no time. Add  coordinates: {{NAME: {role}}}  or  "
        f'filename: "*_{{{role}:%Y%m%d%H}}.nc"  {config_location}.'
    )
