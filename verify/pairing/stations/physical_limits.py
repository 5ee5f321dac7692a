"""The range of values that a station can report for each common variable."""

import re
from dataclasses import dataclass, replace

import numpy as np

from verify.core.accumulation import is_calendar_period
from verify.core.case_index import NO_LEVEL
from verify.core.fields import Field
from verify.core.units import get_unit_conversion, parse_units
from verify.core.variable_names import ALIASES_BY_NAME, PRECIPITATION_PATTERN
from verify.pairing.time_steps import infer_time_step


@dataclass(frozen=True)
class Quantity:
    """A physical quantity, with the variable names and units that identify it and its valid range."""

    pattern: str  # matches the whole normalised name
    units: tuple[str, ...]  # the units of the limits, followed by other common units
    limits: tuple[float, float]
    upper_air_limits: tuple[float, float] | None = None
    # The departure above which a spike is rejected. It is 0 where real values can be that local.
    departure_limit: float = 0.0
    lapse_rate: float = 0.0  # the typical decrease for each metre of station elevation


TEMPERATURE_UNITS, WIND_UNITS = ("degC", "K", "degF"), ("m/s", "knot", "km/h")
PRESSURE_UNITS = ("hPa", "Pa", "kPa", "inHg")
# In mm. Interpolation and packing leave negative noise below the 0.1 mm resolution of a gauge.
MIN_PRECIPITATION = -0.09
PRECIPITATION_AMOUNT = Quantity(PRECIPITATION_PATTERN, ("mm", "m", "inch"), (MIN_PRECIPITATION, np.inf))
# The first quantity that matches a name and its units applies. All limits lie beyond the world records.
QUANTITIES = (
    Quantity(r"sst|(sea|water).*temp.*|wtmp", TEMPERATURE_UNITS, (-5, 45)),
    Quantity(r"skt|(skin|soil|ground|road|surface|grass).*temp.*|lst", TEMPERATURE_UNITS, (-105, 100)),
    Quantity(
        r".*dew.*|td|dpt|dwp[tcf]|d2m",
        TEMPERATURE_UNITS,
        (-105, 40),
        (-140, 40),
        departure_limit=15,
        lapse_rate=0.002,
    ),
    Quantity(
        r"(air|drybulb|wetbulb)?(t|ta|tas|tt+|tmp[cf]?|temp|temperatur|temperature)(air)?|t[xngm]|m[xn]2t|value",
        TEMPERATURE_UNITS,
        (-95, 62),
        (-120, 62),
        departure_limit=7,
        lapse_rate=0.0065,
    ),
    Quantity(
        r"msl|.*sealevelpress.*|press.*(msl|sealevel)|qnh|qff|alti",
        PRESSURE_UNITS,
        (850, 1100),
        departure_limit=20,
    ),
    Quantity(r"sp|ps|(station|surface|sfc)press?(ure)?", PRESSURE_UNITS, (300, 1150)),
    Quantity(r"p|(air)?press?(ure)?", PRESSURE_UNITS, (1, 1150)),
    Quantity(r"r|rh|hurs|relh|(rel|relative)?hum(idity)?", ("%", "1"), (0, 105), (0, 200)),
    Quantity(r"q|huss|specifichumidity", ("kg/kg", "g/kg"), (0, 0.06)),
    Quantity(r"wdir|winddir(ection)?|wd|dd|drct", ("degree",), (0, 360)),
    Quantity(r"[uv]|[uv]wind|wind[uv]|[uv]componentofwind", WIND_UNITS, (-120, 120), (-200, 200)),
    Quantity(
        r"ws|wspd|ff|fx|sknt|wind|windspeed|.*gusts?(speed)?|i?10fg|fg|gmax",
        WIND_UNITS,
        (0, 120),
        (0, 200),
        departure_limit=20,
    ),
    PRECIPITATION_AMOUNT,
    Quantity(PRECIPITATION_PATTERN, ("mm/h",), (0, 3000)),
    Quantity(
        r"tcc|cctot|(total|low|medium|high)?cloud(cover|fraction|amount)?", ("%", "1", "okta"), (0, 100)
    ),
    Quantity(r"vis|vsby|visibility(inair)?", ("km", "m"), (0, np.inf)),
    Quantity(r"sde?|snwd|snow(depth|fall)?", ("m", "cm", "mm"), (0, 30)),
    Quantity(r"swh|hs|wvht|(significant)?waveheight", ("m",), (0, 35)),
    # Pyranometers read slightly below zero at night.
    Quantity(r"ghi|dni|dhi|ssrd|rsds|(global|solar)(radiation|irradiance)", ("W m-2",), (-50, 2500)),
)
# Parts of a name that give a height, a window or a statistic, and do not change the quantity.
QUALIFIER = re.compile(
    r"\d+(?:m|h|hr|min|hpa)?|min(?:imum)?|max(?:imum)?|mean|avg|daily|hourly|obs(?:erved)?"
)
UNITS_SUFFIX = re.compile(r"[\W_](?:deg)?(?:[ckf]|hpa|pa|ms|kts?|kmh|pct|percent)$")
OTHER_QUANTITY = re.compile(r"anom|diff|depress|spread|tend|change|delta|bias|error|index|log|sqrt|prob|type")
# Without stated units, these names could mean anything.
AMBIGUOUS_NAME = re.compile(r".|value|sd|pr|ps|sp|hs")
# A convective gust can affect one station for one report.
GUST = re.compile(r".*gust.*|i?(10)?fg|fx|gmax")
PRESSURE_LEVEL = re.compile(r"(?<!\d)\d{2,3}0?(?:hpa)?$")
# In mm: the record totals from 1 minute to 1 year lie below this value times the square root of the hours.
RECORD_HOURLY_PRECIPITATION = 520


def find_quantity(field: Field, units: str | None) -> Quantity | None:
    """Return the quantity that the name of `field` and `units` identify, with the limits for its level."""
    name = field.variable.lower()
    if field.convention.is_difference or OTHER_QUANTITY.search(name):
        return None
    spellings = [
        re.sub(r"[\W_]", "", UNITS_SUFFIX.sub("", alias)) for alias in (name, *ALIASES_BY_NAME.get(name, ()))
    ]
    spellings += [QUALIFIER.sub("", spelling) for spelling in spellings]
    if units is None and AMBIGUOUS_NAME.fullmatch(name):
        return None
    for quantity in QUANTITIES:
        matches = any(re.fullmatch(quantity.pattern, spelling) for spelling in spellings)
        if matches and (units is None or _has_same_dimension(quantity, units)):
            if any(GUST.fullmatch(spelling) for spelling in spellings):
                return replace(quantity, departure_limit=0)
            if quantity is PRECIPITATION_AMOUNT:
                maximum = _get_precipitation_limit(field) if units else np.inf
                return replace(quantity, limits=(MIN_PRECIPITATION, maximum))
            if (field.levels != NO_LEVEL).any() or PRESSURE_LEVEL.search(name):
                return replace(quantity, limits=quantity.upper_air_limits or quantity.limits)
            return quantity
    return None


def _has_same_dimension(quantity: Quantity, units: str) -> bool:
    unit = parse_units(units)
    # Water is also measured by mass for each area.
    equivalents = {"mm": ["kg m-2"], "mm/h": ["kg m-2 s-1"]}.get(quantity.units[0], [])
    return unit is not None and any(map(unit.is_convertible, (quantity.units[0], *equivalents)))


def _get_precipitation_limit(field: Field) -> float:
    """Return the largest possible total in mm. A running total has none."""
    if field.accumulation_period is None and not field.period_variants:
        step = infer_time_step(field)
        hours = max(step / 3600, 24) if step else np.inf
    elif isinstance(field.accumulation_period, np.timedelta64) and not is_calendar_period(
        field.accumulation_period
    ):
        hours = float(field.accumulation_period / np.timedelta64(1, "h"))
    else:
        hours = np.inf
    return RECORD_HOURLY_PRECIPITATION * hours**0.5


def convert_limits(quantity: Quantity, units: str) -> tuple[float, float] | None:
    """Return the limits of `quantity` in `units`."""
    factors = get_unit_conversion(quantity.units[0], units)
    if factors is None:
        return None
    lower, upper = (limit * factors[0] + factors[1] for limit in quantity.limits)
    return lower, upper
