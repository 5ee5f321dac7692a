"""The user's list of stations whose reports are rejected, for all times or between two dates."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regions.point_index import PointIndex
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, format_list, suggest_alternative
from verify.core.fields import Field
from verify.core.hashing import compute_digest
from verify.core.text_tables import read_text_table
from verify.core.variable_names import is_related
from verify.core.wind_names import add_wind_components
from verify.recipe.quality_control import BlocklistEntry
from verify.sources.coordinate_names import NameScope, get_names_by_role

COLUMN_ALIASES = {"variable": "variables", "from": "start", "to": "end", "comment": "reason"}
ISO_DATE = re.compile(r"\d{4}(-\d\d){0,2}")
EARLIEST_TIME, LATEST_TIME = np.datetime64("0001-01-01", "s"), np.datetime64("9999-01-01", "s")

UNKNOWN_BLOCKED_STATIONS = DiagnosticType(
    "unknown_blocked_stations", "skipped", "the blocklist names stations that {source} lacks: {stations}"
)
UNKNOWN_BLOCKED_VARIABLES = DiagnosticType(
    "unknown_blocked_variables", "skipped", "the blocklist names variables that no truth has: {variables}"
)


@dataclass(frozen=True)
class BlockedPeriod:
    """A period, including both ends, in which the reports at one point are rejected."""

    point: int
    start: np.datetime64
    end: np.datetime64
    detail: str

    def contains_times(self, times: np.ndarray) -> np.ndarray:
        return (times >= self.start) & (times <= self.end)

    @property
    def fingerprint(self) -> np.uint64:
        return np.uint64(compute_digest("blocked", self.point))


class Blocklist:
    """The entries of the recipe's `blocklist`, which is a list or the path of a CSV file."""

    def __init__(self, config: str | list[BlocklistEntry]) -> None:
        label = config if isinstance(config, str) else "quality_control: blocklist"
        self.entries = _read_entries(config) if isinstance(config, str) else config
        self.periods = [_parse_period(entry, label) for entry in self.entries]

    def find_periods(self, truth: Field) -> tuple[BlockedPeriod, ...]:
        """Return the blocked periods of `truth`. An entry for a wind also blocks its components."""
        if not self.entries:
            return ()
        point_index, periods, unknown_stations = PointIndex(truth.grid), [], []
        has_names = getattr(truth.grid, "names", None) is not None
        for entry, (start, end) in zip(self.entries, self.periods, strict=True):
            names = add_wind_components(entry.variables)
            if not names or any(is_related(name, truth.variable) for name in names):
                points = point_index.find_station(entry.station) if has_names else []
                periods += [BlockedPeriod(point, start, end, entry.reason or "listed") for point in points]
                if not points:
                    unknown_stations.append(entry.station)
        if unknown_stations:
            UNKNOWN_BLOCKED_STATIONS.record_diagnostic(
                "", source=truth.source, stations=format_list(dict.fromkeys(unknown_stations), 5)
            )
        return tuple(periods)

    def report_unknown_variables(self, available: list[str]) -> None:
        unknown = [
            variable
            for variable in dict.fromkeys(name for entry in self.entries for name in entry.variables)
            if not any(
                is_related(name, other) for name in add_wind_components([variable]) for other in available
            )
        ]
        if unknown:
            UNKNOWN_BLOCKED_VARIABLES.record_diagnostic("", variables=format_list(unknown))


def _read_entries(path: str) -> list[BlocklistEntry]:
    table = read_text_table(path, "the columns station, start, end, variables and reason")
    aliases = dict.fromkeys(get_names_by_role(NameScope.TABLES)["station"], "station") | COLUMN_ALIASES
    table = table.rename(columns=aliases)
    # An ignored column of dates would block its stations for all times.
    for name in table:
        if name not in BlocklistEntry.model_fields:
            raise InputError(
                f'{path}: unknown column "{name}". {suggest_alternative(name, BlocklistEntry.model_fields)}'
            )
    if "station" not in table or table.columns.has_duplicates:
        raise InputError(f"{path}: the blocklist needs one column named station. Correct its header.")
    return [
        BlocklistEntry.model_validate(row | {"variables": re.findall(r"[^\s,;]+", row.get("variables", ""))})
        for row in table.to_dict("records")
    ]


def _parse_period(entry: BlocklistEntry, label: str) -> tuple[np.datetime64, np.datetime64]:
    """Return the first and last second of `entry`. An end without a time includes its day, month or year."""
    times = []
    for text, default in ((entry.start, EARLIEST_TIME), (entry.end, LATEST_TIME)):
        time = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
        if text and pd.isna(time):
            raise InputError(
                f'{label}: station {entry.station}: "{text}" is not a time. Write it like 2020-01-31 or '
                "2020-01-31T12:00."
            )
        times.append(np.datetime64(time.tz_localize(None), "s") if text else default)
    end_text = str(times[1].astype("M8[D]")) if re.fullmatch(r"\d{8}", entry.end) else entry.end
    if ISO_DATE.fullmatch(end_text):
        times[1] = (np.datetime64(end_text) + 1).astype("M8[s]") - 1
    if times[1] < times[0]:
        raise InputError(
            f"{label}: station {entry.station}: end={entry.end} is before start={entry.start}. Swap them."
        )
    return times[0], times[1]
