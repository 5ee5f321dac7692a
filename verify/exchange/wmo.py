"""Writes the monthly scores of WMO's exchange of deterministic verification. See docs/how-to/exchange.md."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from verify.core.case_index import NO_LEVEL, CaseIndex
from verify.core.errors import InputError, format_list, suggest_alternative
from verify.core.output_directory import OutputDirectory
from verify.core.units import get_unit_conversion
from verify.core.variable_names import is_related
from verify.metrics.anomalies import AnomalyMoments, AnomalyProducts, acc, forecast_activity
from verify.metrics.base import SAMPLE_KEY, Array, Statistic, Sums
from verify.metrics.continuous import PointErrors, bias, mae, rmse
from verify.metrics.gradients import GradientErrors, s1
from verify.metrics.moments import JointMoments
from verify.metrics.wind import VectorErrors, vector_rmse
from verify.recipe.periods import ALL_TIMES, VALID_PREFIX
from verify.scoring.sum_loading import iter_level_subsets
from verify.store.archive import open_store
from verify.store.manifest import StoredVariable
from verify.store.reader import Store, VariableSums

# WMO's label for each built-in region that is one of its domains.
DOMAINS = {
    "n.hem": "nhem",
    "s.hem": "shem",
    "tropics": "tropics",
    "wmo-namer": "namer",
    "wmo-eurnafr": "eurnafr",
    "wmo-asia": "asia",
    "wmo-austnz": "austnz",
    "arctic": "npol",
    "antarctic": "spol",
}
# WMO's parameter code and units for each quantity.
PARAMETERS = {
    "mean_sea_level_pressure": ("mslp", "hPa"),
    "geopotential_height": ("z", "m"),
    "temperature": ("t", "K"),
    "wind_speed": ("w", "m s-1"),
    "relative_humidity": ("r", "1"),
}
GRID_SUFFIX = "latitude-longitude grid at 1.5°"
UNKNOWN_CENTRE = "na"
RECORD_KEYS = ["centre", "model", "d", "ref", "par", "sc", "dom", "t", "s"]
# Fisher's z of a perfect correlation is infinite.
MAX_CORRELATION = 1 - 1e-12
REMEDY = "Run recipes/wmo.yaml, which has WMO's grid, weights, domains and scores."


@dataclass(frozen=True)
class Averaging:
    """A monthly mean is inverse(mean(transform(daily scores)))."""

    transform: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


LINEAR = Averaging(np.asarray, np.asarray)
SQUARED = Averaging(np.square, np.sqrt)
FISHER_Z = Averaging(lambda values: np.arctanh(values.clip(-MAX_CORRELATION, MAX_CORRELATION)), np.tanh)


@dataclass(frozen=True)
class ExchangeScore:
    """One value of the key `sc`, and how to compute it from the sums of a single case."""

    code: str
    statistic: Statistic
    compute: Callable[[Any], Array]
    averaging: Averaging
    has_units: bool = True


def _compute_truth_activity(anomalies: Sums) -> Array:
    return np.sqrt(anomalies.truth / anomalies.weight)


def _compute_forecast_deviation(moments: Sums) -> Array:
    return np.sqrt(moments.within[..., 0] / moments.weight)


def _compute_truth_deviation(moments: Sums) -> Array:
    return np.sqrt(moments.within[..., 1] / moments.weight)


MEAN_ERROR = ExchangeScore("me", PointErrors(), bias, LINEAR)
WIND_SCORES = (MEAN_ERROR, ExchangeScore("rmse", VectorErrors(), vector_rmse, SQUARED))
ERROR_SCORES = (
    MEAN_ERROR,
    ExchangeScore("rmse", PointErrors(), rmse, SQUARED),
    ExchangeScore("mae", PointErrors(), mae, LINEAR),
)
FORECAST_DEVIATION = ExchangeScore("sd", JointMoments(), _compute_forecast_deviation, SQUARED)
# The analysis is exchanged as step 0.
TRUTH_DEVIATION = ExchangeScore("sd", JointMoments(), _compute_truth_deviation, SQUARED)
ANALYSIS_SCORES = (
    ExchangeScore("ccaf", AnomalyProducts(centred=True), acc, FISHER_Z, has_units=False),
    ExchangeScore("rmsaf", AnomalyMoments(), forecast_activity, SQUARED),
    ExchangeScore("rmsav", AnomalyMoments(), _compute_truth_activity, SQUARED),
    TRUTH_DEVIATION,
    FORECAST_DEVIATION,
)
S1_SCORE = ExchangeScore("s1", GradientErrors(), s1, LINEAR, has_units=False)


@dataclass(frozen=True)
class WmoExport:
    """What `export_wmo` wrote.

    Attributes:
        paths: The files, one for each valid month.
        records: The records, with a column for each key and `time_count`, the number of averaged times.
        notes: A sentence for each variable or score that was omitted, and for each incomplete month.
    """

    paths: list[Path]
    records: pd.DataFrame
    notes: list[str]


def export_wmo(
    directory: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    centre: str = UNKNOWN_CENTRE,
    month: str | None = None,
    system: str | None = None,
) -> WmoExport:
    """Write the monthly scores of WMO's exchange of deterministic verification from stored sums.

    Args:
        directory: The output directory of runs of a recipe like recipes/wmo.yaml. It is only read.
        out: The directory that receives a file YYYYMM_CENTRE_monthly.rec2 for each valid month.
        centre: The four-letter WMO identifier of the originating centre, such as "ecmf".
        month: One valid month, such as "2024-01". The default is every stored month.
        system: One system. The default is every forecast.

    Returns:
        The paths, the records and the notes on omissions.

    Raises:
        InputError: An argument is invalid, or no stored sums have WMO's parameters, grid and domains.

    Example:
        verify.export_wmo("scores", "exchange", centre="ecmf", month="2024-01")
    """
    centre = centre.strip().lower()
    if centre != UNKNOWN_CENTRE and not re.fullmatch("[a-z]{4}", centre):
        raise InputError(f'centre: "{centre}" is not a WMO identifier. Give four letters, such as ecmf.')
    if month is not None and not re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])", month):
        raise InputError(f'month: "{month}" is not a month. Write it like 2024-01.')
    store = open_store(Path(directory), period=VALID_PREFIX + month if month else ALL_TIMES)
    systems = list(store.manifest.recipe["forecasts"])
    if system is not None and system not in systems:
        raise InputError(f'{directory} has no system "{system}". {suggest_alternative(system, systems)}')
    records, notes = _build_records(store, [system] if system else systems)
    if records.empty:
        raise InputError(f"{directory} has no sums for WMO's exchange. {' '.join(notes[:4])} {REMEDY}")
    records = records.assign(centre=centre)[[*RECORD_KEYS, "n", "v", "time_count"]]
    if (is_repeated := records.duplicated(RECORD_KEYS)).any():
        row = records[is_repeated].iloc[0]
        raise InputError(
            f"{directory}: several variables, truths or systems give the records model={row['model']},"
            f"ref={row['ref']},par={row['par']}. Verify only one of them in the recipe, or choose a system."
        )
    output_directory = OutputDirectory(Path(out))
    months = {f"{label}_{centre}_monthly.rec2": rows for label, rows in records.groupby("d")}
    output_directory.check_overwrite(months)
    for name, rows in months.items():
        output_directory.write(name, "".join(map(_format_record, rows.to_dict("records"))))
        day_count = pd.Period(str(rows["d"].iloc[0]), "M").days_in_month
        if (fewest := rows["time_count"].min()) < day_count:
            notes.append(f"{name} is incomplete: some means have only {fewest} of {day_count} days.")
    return WmoExport([Path(out) / name for name in months], records, notes)


def _format_record(record: dict[Any, Any]) -> str:
    pairs = [f"{key}={record[key]}" for key in RECORD_KEYS]
    if record["ref"] == "ob":
        pairs.append(f"n={record['n']:.0f}")
    value = np.format_float_positional(record["v"], 6, unique=False, fractional=False, trim="-")
    return f"{','.join(pairs)},v={value}\n"


def _build_records(store: Store, systems: list[str]) -> tuple[pd.DataFrame, list[str]]:
    frames: list[pd.DataFrame] = []
    notes, config = [], store.manifest.recipe
    # A region that the recipe defines itself is a mapping, and may differ from the built-in one of its name.
    domains = {name: DOMAINS[name] for name in config["regions"] if isinstance(name, str) and name in DOMAINS}
    for variable in store.manifest.variables:
        if reason := _find_omission_reason(variable, domains, config["weights"]):
            notes.append(f"{variable.name} is omitted, because {reason}.")
            continue
        scores = _list_scores(variable)
        if missing := [score.code for score in scores if score.statistic.key not in variable.statistics]:
            notes.append(f"{variable.name} has no sums for {format_list(dict.fromkeys(missing))}.")
        for stored in iter_level_subsets(store, variable, systems):
            frames += _iter_monthly_means(stored, scores, domains)
    if not frames:
        return pd.DataFrame(), notes
    # Records are inherited: a key that a record omits has its previous value. Those with `n` come last.
    records = pd.concat(frames).sort_values(["ref", *RECORD_KEYS[1:3], *RECORD_KEYS[4:]])
    return records.reset_index(drop=True), list(dict.fromkeys(notes))


def _find_parameter(variable: StoredVariable) -> tuple[str, str] | None:
    """Return WMO's code and units. Every parameter but mslp must be on pressure levels."""
    for name, (code, units) in PARAMETERS.items():
        if is_related(name, variable.name) and (code == "mslp") == (variable.levels == [NO_LEVEL]):
            return code, units
    return None


def _is_at_stations(variable: StoredVariable) -> bool:
    if variable.definition is None:
        return variable.grid.startswith(("list of", "single point"))
    return "stations" in variable.definition.content


def _find_omission_reason(variable: StoredVariable, domains: dict[str, str], weights: Any) -> str | None:
    if (parameter := _find_parameter(variable)) is None or variable.lead_unit != "s":
        return "it is not a parameter of the exchange"
    if not variable.units or get_unit_conversion(variable.units, parameter[1]) is None:
        return f"its units ({variable.units}) cannot be converted to {parameter[1]}"
    if not _is_at_stations(variable) and not variable.grid.endswith(GRID_SUFFIX):
        return f"it was verified on a {variable.grid}, not at 1.5°"
    if weights not in ("area", "equal" if _is_at_stations(variable) else "cos-lat"):
        return "its weights are not those of the exchange"
    if not _select_domains(variable, domains):
        return f"it has no sums for the whole of any of the regions {format_list(DOMAINS)}"
    return None


def _select_domains(variable: StoredVariable, domains: dict[str, str]) -> dict[int, str]:
    """Return WMO's label by region index. A grid must cover the whole domain."""
    return {
        index: domains[name]
        for index, (name, share) in enumerate(variable.regions.items())
        if name in domains and (share > 0.995 or _is_at_stations(variable))
    }


def _list_scores(variable: StoredVariable) -> tuple[ExchangeScore, ...]:
    code = (_find_parameter(variable) or ("", ""))[0]
    if code == "w":
        return WIND_SCORES
    if _is_at_stations(variable):
        return ERROR_SCORES
    return (*ERROR_SCORES, *ANALYSIS_SCORES, *([S1_SCORE] if code == "mslp" else []))


def _iter_monthly_means(
    stored: VariableSums, scores: tuple[ExchangeScore, ...], domains: dict[str, str]
) -> Iterator[pd.DataFrame]:
    """Yield the records of each system, score, lead time, valid month and valid hour."""
    variable = stored.variable
    code, units = _find_parameter(variable) or ("", "")
    scale = (get_unit_conversion(str(variable.units), units) or (1, 0))[0]
    labels = _select_domains(variable, domains)
    groups = list(_iter_time_groups(variable))
    parameters = np.array([code if code == "mslp" else f"{code}{level:g}hpa" for level in variable.levels])
    for system in variable.availability:
        for score in (score for score in scores if (system, score.statistic.key) in stored.sums):
            with np.errstate(divide="ignore", invalid="ignore"):
                daily = score.compute(stored.sums[system, score.statistic.key])[..., list(labels)]
                weight = stored.sums[system, SAMPLE_KEY].weight[..., list(labels)] * np.isfinite(daily)
                terms = np.where(weight > 0, score.averaging.transform(daily), 0) * weight
                # Each of these is (group, level, domain).
                totals, weights, counts = (
                    np.array([values[inits, lead].sum(axis=0) for inits, lead, *_ in groups])
                    for values in (terms, weight, weight > 0)
                )
                means = score.averaging.inverse(totals / weights) * (scale if score.has_units else 1)
            group, level, domain = np.nonzero(counts)
            frame = pd.DataFrame([item[2:] for item in groups], columns=["d", "t", "s"]).iloc[group]
            frame = frame.assign(
                model=re.sub(r"[\s,=#|]+", "_", system.lower()),
                ref="ob" if _is_at_stations(variable) else "an",
                par=parameters[level],
                sc=score.code,
                dom=np.array(list(labels.values()))[domain],
                n=(weights / np.maximum(counts, 1))[counts > 0] if _is_at_stations(variable) else np.nan,
                v=means[counts > 0],
                time_count=counts[counts > 0],
            )
            if score is TRUTH_DEVIATION:
                # The lead time with the most valid times describes the month's analyses best.
                frame = frame.sort_values("time_count", ascending=False, kind="stable").assign(s=0)
                yield frame.drop_duplicates(["d", "t", "par", "dom"])
            else:
                yield frame[frame["s"] > 0] if score is FORECAST_DEVIATION else frame


def _iter_time_groups(variable: StoredVariable) -> Iterator[tuple[np.ndarray, int, str, int, int]]:
    """Yield the indices of the initial times and lead time, the month, the valid hour and the step."""
    cases = CaseIndex.from_product(variable.init_times, variable.lead_times, np.zeros(1))
    for lead, valid in enumerate(cases.valid_time.reshape(variable.shape[:2]).T):
        step, remainder = divmod(variable.leads[lead], 3600)
        times = pd.DatetimeIndex(valid)
        table = pd.DataFrame({"month": times.strftime("%Y%m"), "hour": times.hour, "minute": times.minute})
        for (month, hour, minute), inits in table.groupby(list(table)).indices.items():
            if not remainder and not minute:
                yield inits, lead, month, hour, step
