"""The score table as a flat mapping, with names that experiment trackers accept."""

import re
from typing import Any

import numpy as np
import pandas as pd

from verify.metrics.base import format_setting
from verify.scoring.strata import ALL

# MLflow allows only letters, digits, spaces and _ - . / in a name.
UNSAFE_CHARACTERS = re.compile(r"[^\w.\- ]")


def _build_name(row: dict[Any, Any]) -> str:
    def join_columns(*columns: str) -> str:
        return "_".join(format_setting(row[column]) for column in columns if not pd.isna(row[column]))

    parts = [
        row["system"],
        join_columns("variable", "level"),
        row["region"],
        join_columns("metric", "threshold", "window", "options"),
        row["lead"],
        *(
            row[key]
            for key in ("truth", "stratum", "condition")
            if not pd.isna(row.get(key)) and row[key] != ALL
        ),
    ]
    return "/".join(UNSAFE_CHARACTERS.sub("_", str(part)) for part in parts)


def flatten_scores(scores: pd.DataFrame, overall: pd.DataFrame) -> dict[str, float]:
    values = {_build_name(row): row["value"] for row in scores.to_dict("records")}
    for row in overall.to_dict("records"):
        values[f"{UNSAFE_CHARACTERS.sub('_', row['system'])}/overall_improvement"] = row["improvement"]
    return {name: float(value) for name, value in values.items() if np.isfinite(value)}
