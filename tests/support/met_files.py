"""Writes synthetic lines in the format of MET's .stat files, from plain NumPy means."""

import numpy as np
import pandas as pd

from verify.scoring.overrides import apply_recipe_overrides
from verify.scoring.results import compute_scores
from verify.store.archive import open_store

HEADER = {
    "VERSION": "V11.1.0", "MODEL": "new", "DESC": "NA", "FCST_LEAD": None, "FCST_VALID_BEG": None,
    "FCST_VALID_END": None, "OBS_LEAD": "000000", "OBS_VALID_BEG": None, "OBS_VALID_END": None,
    "FCST_VAR": "TMP", "FCST_UNITS": "K", "FCST_LEV": "P850", "OBS_VAR": "TMP", "OBS_UNITS": "K",
    "OBS_LEV": "P850", "OBTYPE": "ANALYS", "VX_MASK": "FULL", "INTERP_MTHD": "NEAREST", "INTERP_PNTS": 1,
    "FCST_THRESH": "NA", "OBS_THRESH": "NA", "COV_THRESH": "NA", "ALPHA": "NA", "LINE_TYPE": None,
}  # fmt: skip


def format_line(line_type, values, day=0, lead_hours=24, threshold="NA", decimals=12, **columns):
    """Return the line of the forecast that starts `day` days after 1 January 2020."""
    valid = f"{pd.Timestamp('2020-01-01') + pd.Timedelta(days=day, hours=lead_hours):%Y%m%d_%H%M%S}"
    header = HEADER | {name: valid for name in HEADER if "VALID" in name}
    header |= {"FCST_LEAD": f"{lead_hours:02}0000", "LINE_TYPE": line_type}
    header |= {"FCST_THRESH": threshold, "OBS_THRESH": threshold} | columns
    numbers = [value if isinstance(value, int | str) else f"{value:.{decimals}f}" for value in values]
    return "  ".join(map(str, [*header.values(), *numbers]))


def compute_scalar_means(forecast, truth):
    """Return the values of an SL1L2 line, or with anomalies those of an SAL1L2 line."""
    f, y = np.asarray(forecast, float), np.asarray(truth, float)
    return [f.size, *(values.mean() for values in (f, y, f * y, f * f, y * y, abs(f - y)))]


def compute_counts(is_forecast, is_observed):
    """Return the values of a CTC line."""
    cells = [int((f & y).sum()) for f in (is_forecast, ~is_forecast) for y in (is_observed, ~is_observed)]
    return [is_forecast.size, *cells, 0.5]


def write_stat_file(path, lines):
    path.write_text("\n".join([" ".join(HEADER), *lines, ""]))
    return path


def score_directory(directory):
    """Score the stored sums without writing the outputs."""
    store = open_store(directory)
    return compute_scores(store, apply_recipe_overrides(store.manifest, directory, {}))
