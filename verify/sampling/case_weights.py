"""Case weights, for test sets that were drawn by importance sampling."""

import numpy as np
import pandas as pd

from verify.core.case_index import find_indices, format_time
from verify.core.errors import InputError, format_list
from verify.core.text_tables import read_text_table


def load_case_weights(config: str | dict[str, float], inits: np.ndarray) -> np.ndarray:
    """Return the weight of each of `inits`, from a CSV path or a mapping from initial time to weight."""
    origin = config if isinstance(config, str) else "case_weights"
    labels, values = (
        _read_weight_table(config) if isinstance(config, str) else (list(config), list(config.values()))
    )
    cases = _parse_times(pd.Series(labels, dtype=str).str.strip(), origin)
    weights = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float)
    if len(invalid := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise InputError(
            f'{origin}: {labels[invalid[0]]} has the weight "{values[invalid[0]]}". '
            "Each weight must be a number of at least 0, with a point as the decimal separator."
        )
    indices = find_indices(cases, inits)
    if (indices < 0).any():
        missing_times = format_list(map(format_time, inits[indices < 0]), 3)
        raise InputError(
            f"{origin}: there is no weight for {missing_times}. "
            "Add a weight for each case; 0 excludes a case."
        )
    if len(conflicting := np.flatnonzero(weights != weights[find_indices(cases, cases)])):
        raise InputError(f"{origin}: {labels[conflicting[0]]} has two weights. Remove one.")
    if not weights[indices].any():
        raise InputError(f"{origin}: every case of this run has the weight 0. At least one must be positive.")
    return weights[indices]


def list_weighted_inits(config: str | dict[str, float]) -> np.ndarray:
    """Return the sorted initial times to which `config` gives a weight."""
    labels = _read_weight_table(config)[0] if isinstance(config, str) else list(config)
    origin = config if isinstance(config, str) else "case_weights"
    return np.unique(_parse_times(pd.Series(labels, dtype=str).str.strip(), origin))


def _read_weight_table(path: str) -> tuple[list[str], list[str]]:
    table = read_text_table(path, "cases and weights")
    case_column = next((name for name in ("init", "init_time", "time", "case") if name in table), None)
    if case_column is None or "weight" not in table:
        raise InputError(
            f"{path} has the columns {format_list(table.columns)}. "
            "The required columns are init (or case) and weight."
        )
    return table[case_column].tolist(), table["weight"].tolist()


def _parse_times(labels: pd.Series, origin: str) -> np.ndarray:
    # Numbered cases without dates are indexed as days since 1970-01-01.
    if labels.str.fullmatch(r"\d{1,7}").all():
        return labels.to_numpy(np.int64).astype("M8[D]").astype("M8[s]")
    times = pd.to_datetime(labels, format="ISO8601", utc=True, errors="coerce")
    if times.isna().any():
        raise InputError(
            f'{origin}: "{labels[times.isna()].iloc[0][:40]}" is not a time. '
            "Use ISO 8601, such as 2020-10-31 03:00."
        )
    return times.dt.tz_localize(None).to_numpy("M8[s]")
