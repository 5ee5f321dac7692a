"""Detect undeclared units, signs and accumulation periods by inspecting a small sample of values."""

import math
import re
from itertools import permutations

import numpy as np

from verify.core.case_index import NO_LEVEL, CaseIndex, format_duration
from verify.core.errors import InputError
from verify.core.fields import Field
from verify.core.units import get_unit_conversion
from verify.core.variable_names import is_precipitation_like
from verify.kernels.validity import MAX_VALID_MAGNITUDE
from verify.pairing.schedule import Schedule
from verify.pairing.time_steps import infer_time_step
from verify.pairing.unit_conversion import is_amount

SECONDS_PER_DAY = 86400  # seconds
MIN_FIELD_COUNT = 4
# Fewer wet points than this could show a pattern by chance.
MIN_VALUE_COUNT = 20
# The most fields that are read to collect enough values from a few stations.
MAX_FIELD_COUNT = 24
# Units in which files without units commonly are, besides decimal multiples of the assumed ones.
RAIN_UNITS = ("mm", "inch", "mm/h", "mm/day", "mm/s", "inch/h")
OTHER_UNITS = ("K", "degC", "degF", "0.1 degC", "0.1 degF", "m/s", "knot", "km/h", "mph", "m", "ft", "inch")
SIGNED_FLUX = re.compile(r"flux|evap|stress|omega|^(e|pev|w|wap)$", re.IGNORECASE)


def read_first_member(field: Field, cases: CaseIndex) -> np.ndarray:
    """Return the first member as (case, point). Cases are read singly, since all members are loaded."""
    batches = (field.reader.read(cases[index : index + 1]) for index in range(len(cases)))
    values = np.array([batch.values[batch.rows[0, 0]] for batch in batches], np.float64)
    return np.where(np.abs(values) < MAX_VALID_MAGNITUDE, values, np.nan)


def _has_unit_sized_difference(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether the samples differ more than any forecast error, as K and °C or Pa and hPa do."""
    smaller, larger = sorted(np.abs(values).max() for values in (first, second))
    gap = abs(first.mean() - second.mean())
    is_shifted = gap > 3 * (first.std() + second.std()) and gap > 100
    return bool(is_shifted or 0 < 50 * smaller < larger)


def _compute_distance(values: np.ndarray, reference: np.ndarray) -> float:
    """Return the Wasserstein distance between two samples of one size, relative to their magnitudes."""
    return np.abs(np.sort(values) - np.sort(reference)).sum() / (
        np.abs(values).sum() + np.abs(reference).sum()
    )


def _is_explained_by_other_units(values: np.ndarray, reference: np.ndarray, field: Field) -> bool:
    """Return whether another common unit brings `values` much closer to `reference` in distribution."""
    if len(values) < MIN_FIELD_COUNT or not np.ptp(values) or not np.ptp(reference):
        return False
    # A forecast of anomalies that has no skill is rightly damped towards zero.
    is_centred = all(abs(sample.mean()) < sample.std() and sample.min() < 0 for sample in (values, reference))
    if is_centred and np.corrcoef(values, reference)[0, 1] < 0.5:
        return False
    candidates = [(10.0**power, 0.0) for power in (-3, -2, -1, 1, 2, 3)]
    for units in RAIN_UNITS if is_precipitation_like(field.variable) else OTHER_UNITS:
        factors = get_unit_conversion(
            units, field.units or "", is_difference=bool(field.convention.is_difference)
        )
        # A factor below 1.5 cannot be told from a bias.
        if factors and not 1 / 1.5 < factors[0] < 1.5:
            candidates.append(factors)
    limit = (0.3 if len(values) >= MIN_VALUE_COUNT else 0.1) * _compute_distance(values, reference)
    log_ratio = np.log(values.std() / reference.std())
    return any(
        abs(log_ratio + np.log(scale)) < abs(log_ratio)
        and _compute_distance(values * scale + shift, reference) < limit
        for scale, shift in candidates
    )


def _read_sample_pairs(truth: Field, forecast: Field, schedule: Schedule) -> tuple[np.ndarray, np.ndarray]:
    """Return the jointly valid forecast and truth values of a few evenly spaced cases at one level."""
    case_indices = np.argwhere(schedule.is_paired & schedule.availability.get(forecast.source, True))
    case_indices = (
        case_indices[case_indices[:, 2] == case_indices[:1, 2]] if len(case_indices) else case_indices
    )
    field_count = math.ceil(2 * MIN_VALUE_COUNT / math.prod(truth.grid.shape))
    field_count = min(max(field_count, MIN_FIELD_COUNT), MAX_FIELD_COUNT, len(case_indices))
    sampled = np.linspace(0, len(case_indices) - 1, field_count, dtype=int)
    init, lead, level = case_indices[sampled].T
    cases = CaseIndex(schedule.inits[init], schedule.leads[lead], schedule.levels[level])
    cases = cases[forecast.reader.has_cases(cases)] if len(cases) else cases
    predicted, observed = read_first_member(forecast, cases), read_first_member(truth, cases.to_valid_time())
    is_valid = ~np.isnan(predicted + observed)
    return predicted[is_valid], observed[is_valid]


def _check_differences(truth: Field, forecast: Field, schedule: Schedule) -> None:
    """Refuse temperatures that were converted as differences, and so are 273 K apart."""
    factors = get_unit_conversion(truth.units or "", "K") if truth.convention.is_difference else None
    if factors is None:
        return
    predicted, observed = _read_sample_pairs(truth, forecast, schedule)
    if len(observed) and 230 < abs(np.median(predicted - observed)) * factors[0] < 320:
        raise InputError(
            f'{forecast.origin}: the name or attributes of "{truth.variable}" mark it as a temperature '
            f"difference, but it is about 273 K from {truth.source}. If both hold temperatures, give both "
            'the attribute  units_metadata = "temperature: on_scale".'
        )


def check_assumed_units(fields: list[Field], sources_without_units: list[str], schedule: Schedule) -> None:
    """Reject implausible values from `sources_without_units`. The first of `fields` is the truth."""
    truth, *forecasts = fields
    for forecast in forecasts:
        if truth.source not in sources_without_units and forecast.source not in sources_without_units:
            _check_differences(truth, forecast, schedule)
            continue
        predicted, observed = _read_sample_pairs(truth, forecast, schedule)
        if len(observed) < (MIN_VALUE_COUNT if truth.units is None else 1):
            continue
        samples = (observed, predicted) if truth.source in sources_without_units else (predicted, observed)
        if _has_unit_sized_difference(*samples) or _is_explained_by_other_units(*samples, truth):
            ranges = {
                f: f"{v.min():.4g} to {v.max():.4g}" for f, v in ((truth, observed), (forecast, predicted))
            }
            unitless, other = (
                (truth, forecast) if truth.source in sources_without_units else (forecast, truth)
            )
            raise InputError(
                f'{unitless.origin}: "{unitless.variable}" states no units, and '
                f"its values ({ranges[unitless]}) are far "
                f"from those of {other.source} ({ranges[other]} {other.units or 'with no units'}). "
                f"Add  units: {{{unitless.variable}: ...}}  under "
                f"{unitless.source if other.units else 'both'}."
            )


def check_unstated_direction(fields: list[Field], schedule: Schedule) -> None:
    """Refuse a flux that mirrors the truth, after the stated sign conventions have been applied."""
    truth, *forecasts = fields
    is_flux = SIGNED_FLUX.search(truth.variable) or any(field.convention.positive for field in fields)
    if not is_flux and not any(get_unit_conversion(truth.units or "", units) for units in ("W m-2", "J m-2")):
        return
    for forecast in forecasts:
        predicted, observed = _read_sample_pairs(truth, forecast, schedule)
        if len(observed) < MIN_VALUE_COUNT or not np.ptp(predicted) or not np.ptp(observed):
            continue
        is_mirrored = np.abs(predicted + observed).sum() < 0.5 * np.abs(predicted - observed).sum()
        if is_mirrored and np.corrcoef(predicted, observed)[0, 1] < 0:
            raise InputError(
                f'{forecast.origin}: "{truth.variable}" has the opposite sign to {truth.source}, so one sign '
                "convention is unstated or wrongly stated. Give each the attribute  "
                "positive  (up or down), or negate one by writing -1 before its units, like  "
                f"units: {{{truth.variable}: -1 W m-2}}  under {forecast.source}."
            )


def check_unstated_windows(fields: list[Field], schedule: Schedule) -> None:
    """Reject precipitation amounts with undeclared periods whose ratio is that of their time steps."""
    truth, *forecasts = fields
    if (
        truth.accumulation_period is not None
        or not is_amount(truth.units)
        or not is_precipitation_like(truth.variable)
    ):
        return
    for forecast in forecasts:
        forecast_seconds, truth_seconds = infer_time_step(forecast), infer_time_step(truth)
        if not forecast_seconds or not truth_seconds or forecast_seconds == truth_seconds:
            continue
        predicted, observed = _read_sample_pairs(truth, forecast, schedule)
        if min((predicted > 0).sum(), (observed > 0).sum()) < MIN_VALUE_COUNT:
            continue
        ratio = predicted.sum() / observed.sum()
        # Nearer to the ratio of the steps than to 1, and beyond a typical bias.
        if (ratio if forecast_seconds > truth_seconds else 1 / ratio) > max(
            1.8, np.sqrt(max(forecast_seconds, truth_seconds) / min(forecast_seconds, truth_seconds))
        ):
            step, truth_step = (
                format_duration(np.timedelta64(seconds, "s")) for seconds in (forecast_seconds, truth_seconds)
            )
            raise InputError(
                f'{forecast.origin}: "{truth.variable}" comes every {step} and the truth every {truth_step}. '
                f"Neither says what time its values cover, and the forecast is {ratio:.2g} times the truth. "
                f"Add  accumulation: {{{truth.variable}: {step}}}  under {forecast.source} and  "
                f"{{{truth.variable}: {truth_step}}}  under {truth.source}, or the times that they do cover."
            )


def check_unbounded_means(fields: list[Field]) -> None:
    """Reject a daily mean or extreme without time bounds that is paired with sub-daily values."""
    for field, other in permutations(fields, 2):
        if field.accumulation_period is not None or field.cell_method in (None, "sum", other.cell_method):
            continue
        step, other_step = infer_time_step(field), infer_time_step(other)
        if step and other_step and other_step < SECONDS_PER_DAY <= step:
            name, span = field.variable, format_duration(np.timedelta64(step, "s"))
            raise InputError(
                f'{field.origin}: "{name}" is a {field.cell_method} over a time that it does not state, but '
                f"{other.source} has several values a day. Add  accumulation: {{{name}: {span}}}  under "
                f"{field.source}, with  shift  if its timestamps are not at the end, and  "
                f"window: {{{name}: {span}}}  to the recipe."
            )


def check_not_running_total(forecast: Field, *, suspected: bool) -> None:
    """Reject a forecast with no declared period whose values never decrease with lead time.

    File conversion often drops the attribute that marks a running total. With `suspected`, variables of any
    name are checked, not only precipitation.
    """
    if not is_amount(forecast.units) or forecast.levels[0] != NO_LEVEL or len(forecast.leads) < 2:
        return
    if not suspected and not is_precipitation_like(forecast.variable):
        return
    # The first run may be dry.
    for init in np.unique(forecast.inits[[0, len(forecast.inits) // 2, -1]]):
        cases = CaseIndex.from_product(
            np.array([init]), forecast.leads[:MIN_FIELD_COUNT], forecast.levels[:1]
        )
        cases = cases[forecast.reader.has_cases(cases)]
        if len(cases) < 2:
            continue
        values = read_first_member(forecast, cases)
        changes, rounding = np.diff(values, axis=0), 0.01 * np.nan_to_num(values).max()
        if (changes < -rounding).any():
            return
        # Any rain rises from a dry first field, such as that of lead 0, and a uniform rise is no evidence.
        changes[0, ~(values[0] > rounding) | (changes[0] == changes[0, 0])] = 0
        if (changes > rounding).sum() >= MIN_VALUE_COUNT:
            raise InputError(
                f'{forecast.origin}: "{forecast.variable}" states no window, and never falls from one lead '
                f"to the next, like a running total. Under {forecast.source}, add  accumulation: "
                f"{{{forecast.variable}: since-init}}, or the time that each value covers, like 6h."
            )
