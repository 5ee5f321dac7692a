"""Parsing and conversion of units, including meteorological equivalences such as mm and kg m-2 of water."""

from functools import cache

import cf_units
import numpy as np

from verify.core.unit_spellings import has_ambiguous_factor, normalize_spelling, split_scale_factor

WATER_DENSITY = cf_units.Unit("1000 kg m-3")
GRAVITY = cf_units.Unit("9.80665 m s-2")
METRES_PER_UNIT = {
    "m": 1.0,
    "meter": 1.0,
    "metre": 1.0,
    "km": 1000.0,
    "kilometer": 1000.0,
    "kilometre": 1000.0,
}


@cache
def parse_units(text: str) -> cf_units.Unit | None:
    """Return the unit that `text` denotes, or None if it is unknown or ambiguous."""
    if has_ambiguous_factor(text):
        return None
    spelling = normalize_spelling(text)
    factor, symbol = split_scale_factor(spelling)
    try:
        with cf_units.suppress_errors():
            unit = cf_units.Unit(symbol)
            if symbol != spelling and unit.is_convertible("K"):
                # UDUNITS drops the offset of a scaled unit: it reads 0.1 degC as 0.1 K.
                step = cf_units.Unit(factor).convert(1.0, "1") * (unit * cf_units.Unit("m")).convert(
                    1.0, "K m"
                )
                unit = cf_units.Unit(f"({step!r} K) @ {unit.convert(0.0, 'K') / step!r}")
            else:
                unit = cf_units.Unit(spelling)
    except (ValueError, ZeroDivisionError):
        return None
    return unit if unit.is_udunits() else None


@cache
def integrate_rate_units(units: str | None) -> str | None:
    """Return the units of the time integral if `units` are those of a rate or flux, and else `units`."""
    unit = parse_units(units) if units else None
    integrals = {"kg m-2 s-1": "kg m-2", "m s-1": "m", "W m-2": "J m-2", "N m-2": "N m-2 s", "K s-1": "K"}
    return next(
        (amount for rate, amount in integrals.items() if unit is not None and unit == cf_units.Unit(rate)),
        units,
    )


def get_unit_conversion(
    source: str,
    target: str,
    accumulation_period: np.timedelta64 | None = None,
    *,
    is_difference: bool = False,
) -> tuple[float, float] | None:
    """Return (scale, shift) such that target = source × scale + shift, or None if there is no conversion.

    Water depth converts to mass per area, and geopotential to height. Given `accumulation_period`, a rate
    converts to an amount. With `is_difference`, the offset between temperature scales does not apply.
    """
    if source == target or (is_reflectivity(source) and is_reflectivity(target)):
        return 1.0, 0.0
    source_unit, target_unit = parse_units(source), parse_units(target)
    if source_unit is None or target_unit is None or is_reflectivity(source) or is_reflectivity(target):
        return None
    if source_unit.is_convertible(target_unit):
        # A large step avoids the cancellation in the difference of two temperatures near 273 K.
        shift = source_unit.convert(0.0, target_unit)
        return (source_unit.convert(1e6, target_unit) - shift) / 1e6, 0.0 if is_difference else shift
    equivalents = [source_unit * WATER_DENSITY, source_unit / WATER_DENSITY]
    if accumulation_period is not None:
        duration = cf_units.Unit(f"{accumulation_period / np.timedelta64(1, 's')} s")
        equivalents += [unit * duration**power for unit in (source_unit, *equivalents) for power in (1, -1)]
    if source_unit.is_convertible("m2 s-2") or target_unit.is_convertible("m2 s-2"):
        equivalents += [source_unit / GRAVITY, source_unit * GRAVITY]
    return next(
        ((unit.convert(1.0, target_unit), 0.0) for unit in equivalents if unit.is_convertible(target_unit)),
        None,
    )


def is_reflectivity(units: str | None) -> bool:
    return (units or "").strip().lower() in ("dbz", "db")


def get_metres_per_unit(units: str) -> float | None:
    return METRES_PER_UNIT.get(units.lower().removesuffix("s"))
