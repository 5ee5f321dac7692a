"""The initial time, lead time and accumulation period of a GRIB message."""

from dataclasses import dataclass

import numpy as np

from verify.core.accumulation import MONTH, CellMethod
from verify.core.case_index import format_duration, is_monthly
from verify.core.errors import InputError
from verify.core.variable_names import ECMWF_TOTALS
from verify.sources.cf.time_decoding import ZERO_SECONDS, add_leads, shift_valid_times
from verify.sources.filenames import ConfiguredCoordinates
from verify.sources.formats.grib.messages import GribMessage
from verify.sources.formats.grib.parameters import GribParameter
from verify.sources.scan_request import ScanRequest

CELL_METHOD_BY_STEP_TYPE: dict[str, CellMethod] = {
    "accum": "sum",
    "avg": "mean",
    "max": "maximum",
    "min": "minimum",
}
ECMWF_CENTRE = 98


@dataclass(frozen=True)
class GribTiming:
    init: np.datetime64
    lead: np.timedelta64
    units: str | None
    accumulation_period: np.timedelta64 | None
    method: CellMethod


def _decode_date(day: int, time_of_day: int = 0, second: int = 0) -> np.datetime64:
    """Return the time that the integers `day` (YYYYMMDD), `time_of_day` (HHMM) and `second` encode."""
    midnight = np.datetime64(f"{day // 10000:04}-{day // 100 % 100:02}-{day % 100:02}", "s")
    return midnight + np.timedelta64(time_of_day // 100 * 3600 + time_of_day % 100 * 60 + second, "s")


def read_timing(message: GribMessage, parameter: GribParameter) -> GribTiming:
    # The dataDate of a reforecast is the day of production. Its initial date is in hdate.
    day, units = message.get_key("hdate") or message.get_key("dataDate"), parameter.units
    is_ecmwf_total = parameter.name in ECMWF_TOTALS and message.get_key("centre") == ECMWF_CENTRE
    if month := message.get_key("verifyingMonth"):
        # Lagged seasonal members take the nominal initial date of their ensemble, indexingDate.
        init = _decode_date(message.get_key("indexingDate") or day)
        return GribTiming(
            init, _decode_date(month * 100 + 1).astype("M8[M]") - init.astype("M8[M]"), units, MONTH, "mean"
        )
    if message.get_key("stream", str) in ("moda", "edmo"):  # a reanalysis's monthly means of daily values
        return GribTiming(
            _decode_date(day), ZERO_SECONDS, f"{units} day-1" if is_ecmwf_total else units, MONTH, "mean"
        )

    init = _decode_date(day, message.get_key("dataTime"), message.get_key("second") or 0)
    # ecCodes has no stepType for the later codes of table 4.10.
    has_step_type = message.get_key("typeOfStatisticalProcessing") not in range(12, 255)
    method = CELL_METHOD_BY_STEP_TYPE.get(message.get_key("stepType", str)) if has_step_type else None
    start, end = (np.timedelta64(message.get_key(key), "s") for key in ("startStep", "endStep"))
    if method:
        return GribTiming(init, end, units, end - start, method)
    # GRIB 1 marks these accumulations as instantaneous.
    if is_ecmwf_total and message.get_key("dataType", str) in ("fc", "cf", "pf", "em"):
        return GribTiming(init, end, units, end, "sum")
    return GribTiming(
        init,
        end,
        units,
        parameter.accumulation_period,
        None if parameter.accumulation_period is None else "sum",
    )


def apply_configured_times(
    timing: GribTiming, configured: ConfiguredCoordinates, request: ScanRequest
) -> tuple[np.datetime64, np.timedelta64]:
    """Return the initial and lead time after the recipe's overrides. A truth has its valid time and 0."""
    init, lead = np.asarray(timing.init), np.asarray(timing.lead)
    valid_time = add_leads(init, lead) if configured.time is None else np.asarray(configured.time)
    if configured.lead is not None:
        if timing.lead and format_duration(timing.lead) != format_duration(configured.lead):
            raise InputError(
                f"the message's step is {format_duration(timing.lead)}, but the recipe has  lead: "
                f"{format_duration(configured.lead)}. To score only some steps, use the key leads."
            )
        lead = np.asarray(configured.lead)
        init = add_leads(valid_time, -lead) if configured.init is None else np.asarray(configured.init)
    else:
        init = init if configured.init is None else np.asarray(configured.init)
        lead = valid_time.astype("M8[M]") - init.astype("M8[M]") if is_monthly(lead) else valid_time - init
    if request.is_truth:
        init, lead = add_leads(init, lead), np.asarray(ZERO_SECONDS)
    init, lead = shift_valid_times(init, lead, request.source, request.is_truth)
    return init.flat[0], lead.flat[0]
