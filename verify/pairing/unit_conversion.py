"""Classify units as amounts or rates, and convert fields to the units of the results."""

import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from verify.core.accumulation import (
    SINCE_INIT,
    AccumulationPeriod,
    format_accumulation_period,
    is_calendar_period,
)
from verify.core.case_index import CaseIndex
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, format_list
from verify.core.field_batch import FieldBatch, Precision
from verify.core.fields import Field, FieldReader
from verify.core.unit_spellings import has_ambiguous_factor
from verify.core.units import get_unit_conversion, is_reflectivity, parse_units
from verify.kernels.elementwise import rescale_values
from verify.kernels.validity import MAX_VALID_MAGNITUDE, find_infinite
from verify.pairing.time_steps import count_calendar_months
from verify.recipe.pairing import ZRRelation
from verify.sources.cf.packing import NO_ECHO_DBZ

SECOND = np.timedelta64(1, "s")
PER_MONTH = re.compile(r"(/ ?(month|mon)| (month|mon)(\^|\*\*)?-1)$")

UNITS_ASSUMED = DiagnosticType("units_assumed", "converted", "{source} states no units; taken as {units}")
UNITS_CONVERTED = DiagnosticType(
    "units_converted", "converted", "{source} converted from {units} to {target}"
)
REFLECTIVITY_CONVERTED = DiagnosticType(
    "reflectivity_converted", "converted", "{source} converted from dBZ to mm/h by Z = {a:g} R^{b:g}"
)


def _is_convertible(units: str | None, *reference_units: str) -> bool:
    unit = parse_units(units) if units else None
    return unit is not None and any(unit.is_convertible(reference) for reference in reference_units)


def is_rate(units: str | None) -> bool:
    return _is_convertible(units, "m s-1", "kg m-2 s-1", "W m-2")


def is_amount(units: str | None) -> bool:
    """Return whether values are additive over time: water, energy, sunshine, or unknown units."""
    return units is None or _is_convertible(units, "m", "kg m-2", "J m-2", "s")


def get_millimetre_in_field_units(field: Field) -> float | None:
    """Return 1 mm of water per accumulation period (by default, per day) in the units of `field`."""
    period = field.accumulation_period
    if not isinstance(period, np.timedelta64) or is_calendar_period(period):
        period = np.timedelta64(1, "D")
    factors = get_unit_conversion("mm", field.units, period) if field.units else None
    return factors[0] if factors else None


def choose_result_units(fields: list[Field], requested: str | None) -> str | None:
    """Return `requested`, or else the first declared units. dBZ comes last: it has no dry value."""
    return requested or min(
        (field.units for field in fields if field.units), key=is_reflectivity, default=None
    )


def fill_missing_units(fields: list[Field], target: str | None) -> list[Field]:
    """Assign `target` to the fields without units, provided that all other fields agree on it."""
    if target is None:
        return fields
    choices = [
        target,
        *(f.units for f in fields if f.units and get_unit_conversion(f.units, target) != (1, 0)),
    ]
    for field in fields:
        if field.units is None and len(choices) > 1:
            raise InputError(
                f'{field.origin}: "{field.variable}" states no units, and could be in any of '
                f"{format_list(dict.fromkeys(choices))}. "
                f"Add  units: {{{field.variable}: ...}}  under {field.source}."
            )
        if field.units is None:
            UNITS_ASSUMED.record_diagnostic(field.variable, source=field.source, units=target)
    return [replace(field, units=field.units or target) for field in fields]


def _convert_to_rain_rate(relation: ZRRelation, batch: FieldBatch) -> FieldBatch:
    """Convert dBZ to mm/h by inverting Z = a R^b."""
    # No echo is dry, not a trace of rain.
    conditions = [
        batch.values <= NO_ECHO_DBZ,
        batch.values < MAX_VALID_MAGNITUDE,
        find_infinite(batch.values),
    ]
    decibels = np.select(conditions, [-np.inf, batch.values, np.inf], np.nan)
    rate = np.exp((decibels * (np.log(10) / 10) - np.log(relation.a)) / relation.b, dtype=np.float64)
    return replace(batch, values=rate, precision=Precision(max(10 * batch.precision.relative, 1e-14)))


def convert_reflectivity(field: Field, target: str | None, relation: ZRRelation | None) -> Field:
    """Convert reflectivity to a rain rate, unless `target` is also dBZ."""
    if is_reflectivity(field.units) == is_reflectivity(target):
        return field
    if is_reflectivity(target):
        raise InputError(
            f'{field.origin}: "{field.variable}" is in {field.units}, and dry points have no value in dBZ. '
            f"Verify it as rain:  units: {{{field.variable}: mm/h}}."
        )
    if relation is None:
        raise InputError(
            f'{field.origin}: "{field.variable}" is in dBZ, which becomes {target} only by a Z–R law. '
            "Add one to the recipe, such as Marshall and Palmer's:  z_r: {a: 200, b: 1.6}."
        )
    REFLECTIVITY_CONVERTED.record_diagnostic(field.variable, source=field.source, a=relation.a, b=relation.b)
    return replace(field.map_batches(partial(_convert_to_rain_rate, relation)), units="mm/h")


def _rescale_batch(scale: float, shift: float, batch: FieldBatch) -> FieldBatch:
    values = rescale_values(batch.values, scale, shift)
    return replace(batch, values=values, precision=batch.precision.convert_units(scale, shift))


@dataclass(frozen=True, eq=False)
class VaryingPeriodReader:
    """Converts amounts to rates (`power` −1) or back (1) over a period whose length varies by case."""

    reader: FieldReader
    accumulation_period: AccumulationPeriod
    scale: float
    power: int

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return self.reader.has_cases(cases)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        return self.reader.get_fingerprints(cases)

    def read(self, cases: CaseIndex) -> FieldBatch:
        length = cases.time_since_init
        if is_calendar_period(self.accumulation_period):
            start = cases.valid_time.astype(
                "M8[M]" if count_calendar_months(self.accumulation_period) == 1 else "M8[Y]"
            )
            length = (start + 1).astype("M8[s]") - start
        batch = self.reader.read(cases)
        values = batch.to_dense()
        is_invalid = ~(np.abs(values) < MAX_VALID_MAGNITUDE)
        values[is_invalid] = np.where(find_infinite(values[is_invalid]), np.inf, np.nan)
        values *= (self.scale * (length / SECOND) ** self.power)[:, None, None]
        return replace(
            FieldBatch.from_array(values, Precision(max(batch.precision.relative, 1e-14))),
            member_indices=batch.member_indices,
        )


def convert_units(field: Field, target: str | None) -> Field:
    if target is None or field.units is None:
        return field
    source_units, target_units, period = field.units, target, field.accumulation_period
    is_declared_total = field.cell_method == "sum" or not is_amount(source_units)
    if is_calendar_period(period):
        # UDUNITS knows only the average month.
        source_units, target_units = PER_MONTH.sub("", source_units), PER_MONTH.sub("", target_units)
    has_varying_length = period == SINCE_INIT or (is_calendar_period(period) and is_declared_total)
    fixed_length = period if isinstance(period, np.timedelta64) and not is_calendar_period(period) else None
    is_difference = bool(field.convention.is_difference)
    factors = get_unit_conversion(
        source_units,
        target_units,
        SECOND if has_varying_length else fixed_length,
        is_difference=is_difference,
    )
    if factors is None:
        raise _build_conversion_error(field, target)
    needs_period_length = get_unit_conversion(source_units, target_units) is None
    if np.allclose(factors, (1, 0), rtol=1e-13, atol=0) and not needs_period_length:
        return replace(field, units=target)
    description = (
        f"{field.units} ({format_accumulation_period(period)})" if needs_period_length else field.units
    )
    UNITS_CONVERTED.record_diagnostic(field.variable, source=field.source, units=description, target=target)
    if has_varying_length and needs_period_length:
        power = -1 if is_amount(source_units) else 1
        return replace(
            field, units=target, reader=VaryingPeriodReader(field.reader, period, factors[0], power)
        )
    return replace(field.map_batches(partial(_rescale_batch, *factors)), units=target)


def _build_conversion_error(field: Field, target: str) -> InputError:
    name = field.variable
    remedy = f"If the file is wrong, add  units: {{{name}: ...}}  under {field.source}."
    if ambiguous := next(filter(has_ambiguous_factor, (field.units or "", target)), None):
        remedy = (
            f'The factor in "{ambiguous}" may multiply the unit or the values. Under its source, state the '
            f"size of one unit, like  units: {{{name}: 0.1 degC}}  for tenths of a degree."
        )
    elif get_unit_conversion(field.units or "", target, SECOND):
        remedy = (
            f"State their time, like  units: {{{name}: m/day}}  or  mm/month  under {field.source}."
            if is_calendar_period(field.accumulation_period)
            else f"Add  accumulation: {{{name}: 6h}}  under {field.source}: the time that each covers."
        )
    return InputError(
        f'{field.origin}: "{name}" is in {field.units}, which cannot be converted to {target}. {remedy}'
    )
