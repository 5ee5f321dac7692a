"""Classification of a table's columns into row labels and the values of each variable."""

import fnmatch
import re
from collections import defaultdict
from dataclasses import dataclass

from verify.core.errors import InputError, format_list, suggest_alternative
from verify.core.wind_names import add_wind_components
from verify.sources.coordinate_names import LEADS_FROM_TIME
from verify.sources.formats.tables.bufr import LABEL_COLUMNS
from verify.sources.formats.tables.column_names import (
    OBSERVATION_COLUMN_NAMES,
    find_column_name,
    infer_column_roles,
    normalize_column_name,
)
from verify.sources.formats.tables.dates import TIME_OF_DAY_PATTERN
from verify.sources.formats.tables.numbers import is_blank, is_number, is_trace
from verify.sources.formats.tables.row_status import CORRECTION_ROLE, list_status_columns
from verify.sources.formats.tables.table_files import TableFile
from verify.sources.scan_request import ScanRequest

# The placeholder variable of a long table, whose variable names are in a column.
LONG_FORMAT_VALUE = "value"
NUMBERED_COLUMN = re.compile(r"(.*?)[._ -]*(?:mbr|member|mem|ens)?[._ -]*(\d+)", re.I)
FORECAST_COLUMN = re.compile(r"(.+?)[._ -]*(?:fc|fcst|forecast)", re.I)
OBSERVATION_COLUMN = re.compile(r"(.+?)[._ -]*(?:obs|observed)", re.I)
NON_UTC_TIME_ZONE = re.compile(r"(?i:local.*)|(?!GMT|UT$)[A-Z]{1,3}T|ME[SZ]Z?|(?:UTC|GMT) ?[-+] ?0?[1-9].*")
# With one of these lead columns, as in WeatherBench 2 and cfgrib, a plain "time" is the initial time.
LEAD_NAMES_IMPLYING_INIT = tuple(map(normalize_column_name, LEADS_FROM_TIME))


@dataclass(frozen=True)
class ColumnRoles:
    roles: dict[str, str]  # role: column
    values: dict[str, list[str]]  # variable: its column, or those of its members


def find_columns(table_file: TableFile, request: ScanRequest) -> ColumnRoles:
    """Determine the label and value columns from the recipe's keys, the headings and the sample rows."""
    source = request.source
    configured_columns = [_require_column(name, table_file) for name in (*source.coordinates, *source.select)]
    status_roles = {
        role: _require_column(name, table_file) for role, name in list_status_columns(source).items()
    }
    if table_file.decoded is not None:
        roles = {name: name for name in LABEL_COLUMNS if name != CORRECTION_ROLE}
        variables = {name: [name] for name in table_file.column_names if name not in LABEL_COLUMNS}
        return ColumnRoles(roles | status_roles, variables)
    value_columns = {
        find_column_name(name, table_file.sample) for names in source.columns.values() for name in names
    }
    candidates = [name for name in table_file.sample if name not in (*value_columns, *status_roles.values())]
    roles = _assign_roles(table_file, candidates, request) | status_roles
    unassigned = [name for name in table_file.sample if name not in (*roles.values(), *configured_columns)]
    _check_utc(table_file, roles, request)
    if source.columns:
        values = {
            variable: _match_columns(names, unassigned, table_file)
            for variable, names in source.columns.items()
        }
        if "variable" in roles and list(values) != [LONG_FORMAT_VALUE]:
            raise InputError(
                f'the variable names are in the column "{roles["variable"]}", so write  columns: '
                f"{{{LONG_FORMAT_VALUE}: ...}}  for all variables."
            )
    else:
        numeric = [
            name
            for name in unassigned
            if _is_numeric(table_file.sample[name]) or _is_explicitly_requested(name, request)
        ]
        values = _infer_value_columns(numeric, "variable" in roles, request)
    if "member" in roles and any(len(names) > 1 for names in values.values()):
        raise InputError(
            f'the table has members both in the column "{roles["member"]}" and in separate columns. Select '
            "one value column with  columns."
        )
    return ColumnRoles(roles, values)


def _require_column(name: str, table_file: TableFile) -> str:
    column = find_column_name(name, table_file.sample)
    if column is None:
        raise InputError(f'the table has no column "{name}". {suggest_alternative(name, table_file.sample)}')
    return column


def _check_utc(table_file: TableFile, roles: dict[str, str], request: ScanRequest) -> None:
    for name in (roles[role] for role in ("time", "init", "clock") if role in roles):
        if NON_UTC_TIME_ZONE.fullmatch(table_file.units.get(name, "")) and not request.source.shift:
            raise InputError(
                f'the times in "{name}" are in {table_file.units[name]}, not UTC. Convert them, or add the '
                "difference as in  shift: -1h  to the source."
            )


def _match_columns(patterns: list[str], unassigned: list[str], table_file: TableFile) -> list[str]:
    """Expand names and wildcard patterns to column names. An exact name takes precedence."""
    columns = []
    for pattern in patterns:
        matches = [name for name in unassigned if fnmatch.fnmatchcase(name.lower(), pattern.lower())]
        columns += (
            matches
            if matches and pattern not in table_file.sample
            else [_require_column(pattern, table_file)]
        )
    return list(dict.fromkeys(columns))


def _is_numeric(cells: list[str]) -> bool:
    nonblank_cells = [cell for cell in cells[:50] if not is_blank(cell)]
    nonblank_cells = [cell for cell in nonblank_cells if not is_trace(cell)] or nonblank_cells
    return sum(map(is_number, nonblank_cells)) >= len(nonblank_cells) / 2


def _is_explicitly_requested(column: str, request: ScanRequest) -> bool:
    return request.variables is not None and request.is_requested(column)


def _contains_values(
    role: str, column: str, unassigned: list[str], table_file: TableFile, request: ScanRequest
) -> bool:
    """Return whether `column`, named like a label ("model", "ens"), contains a system's values."""
    cells = [cell for cell in table_file.sample[column] if not is_blank(cell) and not is_trace(cell)]
    is_selected = any(find_column_name(name, [column]) for name in request.source.select)
    if not cells or not _is_numeric(cells) or is_selected or request.name in cells:
        return False
    numeric = [name for name in unassigned if any(map(is_number, table_file.sample[name]))]
    has_observations = any(normalize_column_name(name) in OBSERVATION_COLUMN_NAMES for name in numeric)
    is_only_candidate = all(normalize_column_name(name) in OBSERVATION_COLUMN_NAMES for name in numeric)
    if role == "variable":  # parameter codes such as 167.128 are labels
        return not numeric
    if is_only_candidate or any(re.search(r"[.,]\d*[1-9]", cell) for cell in cells):
        return True
    # Integer labels repeat, and integer values vary.
    return role == "system" and (has_observations or len(set(cells)) > max(2, len(cells) / 2))


def _assign_roles(table_file: TableFile, names: list[str], request: ScanRequest) -> dict[str, str]:
    roles = infer_column_roles(names, request.source.coordinates)
    configured_columns = [find_column_name(name, names) for name in request.source.coordinates]
    configured_roles = [role for role, name in roles.items() if name in configured_columns]
    # A column named "level" or "run" is a variable if the recipe requests it.
    roles = {
        role: name
        for role, name in roles.items()
        if role in configured_roles or not _is_explicitly_requested(name, request)
    }
    unassigned = [name for name in names if name not in (*roles.values(), *configured_columns)]
    for role in ("system", "member", "variable"):
        if (
            role in roles
            and role not in configured_roles
            and _contains_values(role, roles[role], unassigned, table_file, request)
        ):
            del roles[role]
    if "clock" in roles and "clock" not in configured_roles:
        time_cells = table_file.sample[roles["time"]] if "time" in roles else []
        is_time_of_day = (
            sum(bool(TIME_OF_DAY_PATTERN.fullmatch(cell)) for cell in table_file.sample[roles["clock"]][:9])
            > 0
        )
        if (
            not is_time_of_day
            and "init" not in roles
            and "lead" in roles
            and normalize_column_name(roles["clock"]) == "time"
        ):
            roles["init"] = roles["clock"]
        if not is_time_of_day or any(re.search(r"[T ](?!00:00)\d\d?:|^\d{10}", cell) for cell in time_cells):
            del roles["clock"]
    if (
        "year" in roles
        and "time" in roles
        and all(map(TIME_OF_DAY_PATTERN.fullmatch, table_file.sample[roles["time"]][:9]))
    ):
        roles["clock"] = roles.pop("time")
    if "time" in roles or "init" in roles:
        roles = {role: name for role, name in roles.items() if role not in ("year", "month", "day")}
    if "time" in roles and "lead" in roles and "init" not in roles and "time" not in configured_roles:
        time, lead = normalize_column_name(roles["time"]), normalize_column_name(roles["lead"])
        if time == "time" and lead in LEAD_NAMES_IMPLYING_INIT:
            roles["init"] = roles.pop("time")
        elif not time.startswith(("valid", "obs")):
            raise InputError(
                f'with the lead column "{roles["lead"]}", the column "{roles["time"]}" can be the initial '
                f"or the valid time. Add  coordinates: {{{roles['time']}: init}}  or  "
                f"{{{roles['time']}: time}}  to the source."
            )
    return roles


def _infer_value_columns(numeric: list[str], is_long: bool, request: ScanRequest) -> dict[str, list[str]]:
    observed = [name for name in numeric if normalize_column_name(name) in OBSERVATION_COLUMN_NAMES]
    groups = _group_member_columns([name for name in numeric if name not in observed], request)
    system_column = find_column_name(request.name, groups)
    if request.is_truth:
        candidates = [observed[:1]] if observed else [[name] for name in numeric]
    else:
        candidates = [groups[system_column]] if system_column else list(groups.values())
    if not candidates:
        raise InputError("no column contains numbers to verify. Name one with  columns: {variable: column}.")
    if not (is_long or observed or (system_column and not request.is_truth)):
        return _split_truth_and_forecast_columns(
            {name: [name] for name in numeric} if request.is_truth else groups, request
        )

    # The remaining layouts have one variable in each row, and a column for each system.
    candidates = [
        names for names in candidates if normalize_column_name(names[0]) == LONG_FORMAT_VALUE
    ] or candidates
    requested = request.variables or [LONG_FORMAT_VALUE]
    variable = (
        requested[0]
        if not is_long and requested in (requested[:1], add_wind_components(requested[:1]))
        else LONG_FORMAT_VALUE
    )
    if len(candidates) > 1:
        raise InputError(
            f'any of the columns {format_list(names[0] for names in candidates)} could be "{request.name}". '
            f"Add  columns: {{{variable}: the column, or a list of the members'}}  to the source."
        )
    return {variable: candidates[0]}


def _group_member_columns(names: list[str], request: ScanRequest) -> dict[str, list[str]]:
    """Group columns that are numbered consecutively from 0 or 1 under their stem. Others stay single."""
    numbered = defaultdict(list)
    for name in names:
        if match := NUMBERED_COLUMN.fullmatch(name):
            numbered[match[1] or LONG_FORMAT_VALUE].append((int(match[2]), name))
    groups = {name: [name] for name in names}
    for stem, members in numbered.items():
        numbers, columns = zip(*sorted(members), strict=True)
        is_consecutive = numbers[0] <= 1 and numbers == tuple(range(numbers[0], numbers[0] + len(numbers)))
        if (
            len(numbers) > 1
            and is_consecutive
            and not any(_is_explicitly_requested(name, request) for name in columns)
        ):
            groups = {name: group for name, group in groups.items() if name not in columns}
            groups[f"{stem}_members" if stem in groups else stem] = list(columns)
    return groups


def _split_truth_and_forecast_columns(
    groups: dict[str, list[str]], request: ScanRequest
) -> dict[str, list[str]]:
    """Given the columns "t" (or "t_obs") and "t_fc", a truth reads the first and a forecast the second."""
    observations = {match[1]: name for name in groups if (match := OBSERVATION_COLUMN.fullmatch(name))}
    forecasts: dict[str, list[str]] = defaultdict(list)
    for name, columns in groups.items():
        numbered = NUMBERED_COLUMN.fullmatch(name)
        match = FORECAST_COLUMN.fullmatch(numbered[1] if numbered else name)
        if match and (match[1] in groups or match[1] in observations):
            forecasts[match[1]] += columns
    paired_columns = {
        name
        for variable in forecasts
        for name in (*forecasts[variable], observations.get(variable, variable))
    }
    values = {name: columns for name, columns in groups.items() if columns[0] not in paired_columns}
    for variable, columns in forecasts.items():
        values[variable] = [observations.get(variable, variable)] if request.is_truth else columns
    return values
