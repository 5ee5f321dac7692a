"""Decoding of a table's label columns to initial times, lead times, levels and members."""

import numpy as np
import pandas as pd

from verify.core.case_index import NO_LEVEL, is_monthly
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError
from verify.core.vertical import can_be_pressures
from verify.recipe.durations import parse_lead
from verify.sources.cf.roles import HECTOPASCALS_PER_UNIT
from verify.sources.cf.time_decoding import shift_valid_times
from verify.sources.formats.tables.column_names import normalize_column_name
from verify.sources.formats.tables.dates import parse_leads, parse_time_of_day, parse_times
from verify.sources.formats.tables.numbers import parse_numbers
from verify.sources.formats.tables.row_status import list_status_columns
from verify.sources.formats.tables.table_files import TableFile
from verify.sources.scan_request import ScanRequest

AXES = ["lead", "level", "init", "member"]

VALID_TIMES_ASSUMED = DiagnosticType(
    "table_valid_times_assumed",
    "paired",
    "the times of {source} are taken as valid times, at a lead of {lead}",
)


def decode_labels(
    cells: pd.DataFrame, roles: dict[str, str], table_file: TableFile, request: ScanRequest
) -> pd.DataFrame:
    """Return the AXES, variable and units of each row of `cells`, whose columns are named by role.

    The boolean column "other" marks the rows that belong to another system.
    """
    cells = cells.fillna("")
    columns = {role: cells[role].astype(str).rename(roles.get(role, role)) for role in cells}
    init, lead = _decode_times(columns, table_file, request)
    init, lead = shift_valid_times(init, lead, request.source, request.is_truth)
    if "system" in columns:
        is_requested_system = (
            columns["system"].map(normalize_column_name) == normalize_column_name(request.name)
        ).to_numpy()
        cells = cells.assign(other=is_requested_system.any() & ~is_requested_system)
    level = _decode_levels(columns["level"], table_file, request) if "level" in columns else NO_LEVEL
    labels = cells.reindex(
        columns=["member", "variable", "units", "other", *list_status_columns(request.source)], fill_value=""
    )
    return labels.assign(
        init=np.where(np.isnat(lead), np.datetime64("NaT", "s"), init),
        lead=lead,
        level=level,
        member=labels["member"].str.replace(r"\.0$", "", regex=True),
        other=labels["other"].astype(bool),
    )


def _decode_levels(column: pd.Series, table_file: TableFile, request: ScanRequest) -> np.ndarray:
    """Return pressure levels in hPa. Heights and model levels give NO_LEVEL, and require `select`."""
    levels, name = parse_numbers(column, table_file.decimal), str(column.name)
    is_configured = "level" in request.source.coordinates.values() or normalize_column_name(name) != "level"
    units = table_file.units.get(name, "").lower().removesuffix("s")
    if units in HECTOPASCALS_PER_UNIT:
        levels = levels * HECTOPASCALS_PER_UNIT[units]
    elif not is_configured and (units or not can_be_pressures(np.unique(levels[levels > 0]).tolist())):
        return np.full(len(levels), NO_LEVEL)
    elif (levels > 1100).any():  # the values must be in Pa
        levels = levels / 100
    return np.where(levels > 0, np.round(levels, 4), NO_LEVEL)


def _decode_times(
    columns: dict[str, pd.Series], table_file: TableFile, request: ScanRequest
) -> tuple[np.ndarray, np.ndarray]:
    """Return the initial time and lead time of each row. A truth has its valid time and a lead of 0."""
    source = request.source
    times: dict[str, np.ndarray] = {
        role: parse_times(columns[role], source.date_format) for role in ("init", "time") if role in columns
    }
    if "year" in columns:
        year, month, day = (columns.get(role, "1") for role in ("year", "month", "day"))
        dates = pd.Series(year + "-" + month + "-" + day, name="year, month and day")
        times["time"] = parse_times(dates.str.replace(".0", "").where(year != "", ""), "%Y-%m-%d")
    time_role = "time" if "time" in times else "init"
    if "clock" in columns:
        times[time_role] = times[time_role].astype("M8[D]") + parse_time_of_day(columns["clock"])
        if "minute" in columns and not columns["clock"].str.contains(":").any():
            minutes = np.nan_to_num(parse_numbers(columns["minute"], table_file.decimal))
            times[time_role] = times[time_role] + (60 * minutes).astype("m8[s]")
    init, valid_time, lead = times.get("init"), times.get("time"), None
    if init is None and source.init is not None:
        init = np.full(len(times[time_role]), np.datetime64(source.init, "s"))

    if init is not None and valid_time is not None:
        lead = valid_time - init
    elif "lead" in columns and not (request.is_truth and valid_time is not None):
        units = source.lead_units or table_file.units.get(str(columns["lead"].name))
        lead = parse_leads(columns["lead"], units, table_file.decimal)
    elif source.lead is not None:
        lead = np.full(len(times[time_role]), parse_lead(source.lead))
        if is_monthly(lead):
            raise InputError("the leads of a table cannot be months. Give  lead  in days, or use netCDF.")
        if time_role == "time" and not request.is_truth:
            VALID_TIMES_ASSUMED.record_diagnostic("", source=request.name, lead=source.lead)
    if request.is_truth:
        valid_time = times[time_role] if valid_time is not None or lead is None else times[time_role] + lead
        return valid_time, np.zeros(len(valid_time), "m8[s]")
    if lead is None:
        raise InputError(
            "the table has one time in each row, but a forecast also needs a lead time. If all rows share "
            "one, add  lead: 24h  to the source; or name the column with  coordinates: {column: lead}  "
            "(or init)."
        )
    return times[time_role] - lead if init is None else init, lead
