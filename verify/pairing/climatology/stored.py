"""Read a climatology from files, by day of the year and hour (as in WeatherBench 2) or by month."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from verify.core.accumulation import format_accumulation_period, is_calendar_period
from verify.core.auxiliary import CLIMATOLOGY, AuxiliaryRequirement, MissingAuxiliaryError
from verify.core.case_index import NO_LEAD, CaseIndex, find_indices, format_time_range
from verify.core.conventions import get_relative_sign
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, format_list
from verify.core.field_batch import FieldBatch
from verify.core.fields import DerivedReader, Field, FieldReader
from verify.core.hashing import compute_digest, generate_unique_token
from verify.core.level_names import parse_level_name
from verify.core.variable_names import match_variable_names
from verify.pairing.climatology.cache import FIELD_CACHE
from verify.pairing.conventions import match_direction
from verify.pairing.selection import assign_missing_level
from verify.pairing.unit_conversion import convert_units
from verify.recipe.climatology import StoredClimatologyConfig
from verify.regridding.fields import regrid_field
from verify.sources.cf.climatology_calendar import DAILY_REFERENCE_YEAR, MONTHLY_REFERENCE_YEAR
from verify.sources.opening import OpenedSource, open_source

SUFFIXES = {
    "mean": "",
    "quantile": "_quantile",
    "dry fraction": "_seeps_dry_fraction",
    "heavy limit": "_seeps_threshold",
}
DAY = np.timedelta64(1, "D")

CLIMATOLOGY_UNITS_ASSUMED = DiagnosticType(
    "climatology_units_assumed", "converted", "the climatology states no units; taken as the truth's {units}"
)


@dataclass(frozen=True, eq=False)
class ClimatologyCalendar:
    """Maps any time to the timestamp of the climatology that represents it."""

    timestamps: np.ndarray

    @cached_property
    def _kind(self) -> str:
        dates = np.unique(self.timestamps.astype("M8[D]"))
        year = dates[0].astype("M8[Y]")
        if year == DAILY_REFERENCE_YEAR:
            return "day of the year"
        if len(dates) == 1 and year != MONTHLY_REFERENCE_YEAR:
            return "constant"
        return "month" if len(np.unique(dates.astype("M8[M]"))) == len(dates) else "date"

    @property
    def is_daily(self) -> bool:
        return self._kind in ("day of the year", "date")

    def compute_calendar_keys(self, times: np.ndarray) -> np.ndarray:
        """Return integer keys that are equal for the same calendar position in any year."""
        day, month, year = (times.astype(f"M8[{unit}]") for unit in "DMY")
        months = (month - year).astype(np.int64)
        days = {
            "day of the year": (day - year) // DAY,
            "date": 31 * months + (day - month) // DAY,
            "month": months,
            "constant": 0 * months,
        }[self._kind]
        has_hours = len(np.unique(self.timestamps.astype("M8[D]"))) < len(self.timestamps)
        return days * 86400 + (times - day).astype(np.int64) * has_hours

    @cached_property
    def stored_keys(self) -> np.ndarray:
        return self.compute_calendar_keys(self.timestamps)

    def __call__(self, cases: CaseIndex) -> CaseIndex:
        keys = self.compute_calendar_keys(cases.init)
        # Where the climatology has no leap day, the previous day is used.
        leap_day = {"day of the year": 365, "date": 31 + 28}.get(self._kind, -1)
        keys -= 86400 * ((keys // 86400 == leap_day) & ~np.isin(keys, self.stored_keys))
        indices = find_indices(self.stored_keys, keys)
        return replace(cases, init=np.where(indices >= 0, self.timestamps[indices], self.timestamps[0] - 1))


@dataclass(frozen=True, eq=False)
class AnnualMeanReader:
    """Returns the mean of a fraction over all timestamps of a climatology, for any case."""

    source: Field
    token: str = field(default_factory=generate_unique_token)

    @cached_property
    def _cases(self) -> CaseIndex:
        cases = CaseIndex.from_product(self.source.inits, NO_LEAD, self.source.levels[:1])
        return cases[self.source.reader.has_cases(cases)]

    @cached_property
    def _fingerprint(self) -> int:
        return compute_digest(self.source.reader.get_fingerprints(self._cases))

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return np.ones(len(cases), bool)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        return np.full(len(cases), self._fingerprint, np.uint64)

    def read(self, cases: CaseIndex) -> FieldBatch:
        return FieldBatch(
            FIELD_CACHE.get_or_compute((self.token,), self._compute_mean)[None],
            np.zeros((len(cases), 1), np.int64),
        )

    def _compute_mean(self) -> np.ndarray:
        total, count = np.zeros((2, math.prod(self.source.grid.shape)))
        for start in range(0, len(self._cases), 16):
            values = self.source.reader.read(self._cases[start : start + 16]).to_dense()[:, 0]
            total += np.where(values <= 1, values, 0).sum(axis=0)
            count += (values <= 1).sum(axis=0)
        return total / np.where(count > 0, count, np.nan)


def _list_quantile_labels(probability: float) -> list[str]:
    """Return `probability` and, if it is a rounded third or sixth, the other roundings of that fraction."""
    label, fraction = f"{probability:.9g}", round(6 * probability) / 6
    roundings = [f"{round(fraction, digits):.9g}" for digits in (9, 5, 4, 3, 2)]
    roundings += [f"{math.floor(fraction * 10**digits) / 10**digits:.9g}" for digits in (3, 2)]
    is_rounded = label in roundings or abs(probability - fraction) < 1e-4
    return list(dict.fromkeys([label, *roundings])) if is_rounded else [label]


def _open_variable(source: StoredClimatologyConfig, name: str) -> Field:
    opened = open_source(CLIMATOLOGY, source, [name], is_truth=True)
    if name in opened.errors:
        raise opened.errors[name]
    return opened.fields[name]


@dataclass(frozen=True, eq=False)
class ClimatologyFiles:
    """A stored climatology whose variables are opened on demand."""

    source: StoredClimatologyConfig

    @cached_property
    def _listing(self) -> OpenedSource:
        return open_source(CLIMATOLOGY, self.source, [], is_truth=True)

    def _find_stored_name(self, variable: str, suffix: str) -> str | None:
        """Return the name in the files of `variable` with `suffix`, or None."""
        listing = self._listing
        if parse_level_name(variable):  # a name such as z500 exists only if it is requested
            listing = open_source(CLIMATOLOGY, self.source, [variable], is_truth=True)
        stems = {name.removesuffix(suffix): name for name in listing.variable_names if name.endswith(suffix)}
        stems = {self.source.rename.get(stem, stem): name for stem, name in stems.items()}
        return stems.get(match_variable_names([variable], list(stems))[0].get(variable, variable))

    def _open_quantile(self, name: str, probability: float) -> Field:
        """Open the stored quantile that equals `probability`, or else one that equals it within rounding."""
        errors = []
        for label in _list_quantile_labels(probability):
            try:
                select = self.source.select | {"quantile": [label]}
                return _open_variable(self.source.model_copy(update={"select": select}), name)
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def open_field(self, variable: str, requirement: AuxiliaryRequirement) -> Field:
        name = self._find_stored_name(variable, SUFFIXES[requirement.kind])
        if name is None:
            raise MissingAuxiliaryError(
                f'the climatology ({self._listing.label}) has no "{variable}{SUFFIXES[requirement.kind]}", '
                f"only {format_list(self._listing.variable_names, 6)}"
            )
        if requirement.kind == "quantile":
            stored = self._open_quantile(name, requirement.value)
        else:
            stored = _open_variable(self.source, name)
        climatology = replace(stored, variable=variable)
        if climatology.member_count > 1:
            raise InputError(
                f'{climatology.origin}: "{name}" has members. Add  members: ...  under climatology.'
            )
        if requirement.kind in ("quantile", "heavy limit") and self._find_stored_name(variable, ""):
            # The units and the accumulation period default to those of the mean.
            mean = self.open_field(variable, AuxiliaryRequirement("mean"))
            return replace(
                climatology,
                units=climatology.units or mean.units,
                accumulation_period=climatology.accumulation_period or mean.accumulation_period,
            )
        return climatology


def _build_valid_time_reader(climatology: Field, truth: Field) -> FieldReader:
    calendar = ClimatologyCalendar(climatology.inits)
    if len(np.unique(calendar.stored_keys)) < len(climatology.inits):
        raise InputError(
            f"{climatology.origin}: the times run from {format_time_range(climatology.inits)}, "
            "so this is a time series "
            "and not a climatology. Make it part of the truth, and write  "
            "climatology: {years: [first, last]}."
        )
    if is_calendar_period(truth.accumulation_period) and calendar.is_daily:
        raise MissingAuxiliaryError(
            f"the truth's values are monthly, and those of the climatology ({climatology.origin}) daily"
        )
    return DerivedReader(((climatology.reader, calendar),))


def build_stored_climatology(
    files: ClimatologyFiles, requirement: AuxiliaryRequirement, truth: Field, stored: Field
) -> Field:
    """Return the climatology aligned with `truth`. `stored` is the same truth before pairing."""
    climatology = files.open_field(truth.variable, requirement)
    stored_period = (
        climatology.accumulation_period if files.source.accumulation else stored.accumulation_period
    )
    if (
        not is_calendar_period(truth.accumulation_period)
        and (stored_period or truth.accumulation_period)
        and format_accumulation_period(stored_period) != format_accumulation_period(truth.accumulation_period)
    ):
        is_accumulated = (
            stored.accumulation_period is not None
            or bool(stored.period_variants)
            or bool(files.source.accumulation)
        )
        # Averaging over a window keeps the mean, but narrows the distribution.
        if is_accumulated or requirement.kind != "mean":
            subject = "climatology" if requirement.kind == "mean" else f"climatology's {requirement.kind}"
            period = format_accumulation_period(truth.accumulation_period)
            raise MissingAuxiliaryError(
                f"the variable is scored over {period}, which the {subject} "
                f"({climatology.origin}) is not known to "
                f"cover. If it does, add  accumulation: {{{truth.variable}: {period}}}  under climatology; "
                "or build one with  years"
            )
    climatology = replace(
        climatology,
        accumulation_period=truth.accumulation_period,
        cell_method=climatology.cell_method or truth.cell_method,
        period_variants=(),
    )
    if requirement.kind == "dry fraction":
        climatology = replace(climatology, reader=AnnualMeanReader(climatology))
    else:
        if climatology.units is None and stored.units:
            CLIMATOLOGY_UNITS_ASSUMED.record_diagnostic(truth.variable, units=stored.units)
        climatology = replace(
            climatology,
            units=climatology.units or stored.units,
            reader=_build_valid_time_reader(climatology, truth),
        )
        if truth.convention.is_difference:
            climatology = replace(climatology, convention=replace(climatology.convention, is_difference=True))
        if requirement.kind != "mean" and get_relative_sign(climatology.convention, truth.convention) != 1:
            raise MissingAuxiliaryError(
                f"the quantiles in {climatology.origin} have the opposite sign convention to the truth"
            )
        climatology = match_direction(convert_units(climatology, truth.units), truth)
    return regrid_field(assign_missing_level([climatology, truth])[0], truth.grid)
