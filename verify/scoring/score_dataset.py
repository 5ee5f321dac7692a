"""Conversion of the score table to an xarray Dataset, in the layout of scores.nc."""

import numpy as np
import pandas as pd
import xarray as xr

NUMERIC_COLUMNS = [
    *["value", "lower", "upper", "n_times", "coverage", "baseline_value", "difference"],
    *["gain", "gain_lower", "gain_upper", "improvement", "p_value", "q_value", "confidence"],
    *["n_effective", "detectable", "skill", "skill_lower", "skill_upper", "win_count"],
]
VERDICT_CODES = {"worse": -1, "unclear": 0, "better": 1, "untested": 2}
# The other dimensions keep the order of the recipe.
SORTED_DIMENSIONS = ("level", "lead_hours", "lead_months")


def build_score_dataset(scores: pd.DataFrame, curves: xr.Dataset) -> xr.Dataset:
    """Return the numeric columns of `scores` on named dimensions, together with `curves`."""
    indices, coordinates = {}, {}
    for dimension, labels in _build_dimension_labels(scores).items():
        indices[dimension], unique_labels = pd.factorize(
            labels, sort=dimension in SORTED_DIMENSIONS, use_na_sentinel=False
        )
        coordinates[dimension] = np.array(unique_labels.tolist())
    dimensions, shape = tuple(coordinates), tuple(map(len, coordinates.values()))
    flat_indices = np.ravel_multi_index(tuple(indices.values()), shape)

    def unstack_column(column: pd.Series) -> np.ndarray:
        values = np.full(shape, np.nan)
        values.flat[flat_indices] = column.to_numpy(float, na_value=np.nan)
        return values

    units = np.full((len(coordinates["variable"]), len(coordinates["score"])), "", object)
    units[indices["variable"], indices["score"]] = scores["units"].to_numpy(object, na_value="")
    dataset = xr.Dataset(
        {name: (dimensions, unstack_column(scores[name])) for name in NUMERIC_COLUMNS},
        {**coordinates, "units": (("variable", "score"), units)},
    )
    dataset["level"].attrs["units"] = "hPa"
    flags = {"flag_values": list(VERDICT_CODES.values()), "flag_meanings": " ".join(VERDICT_CODES)}
    dataset["verdict"] = (dimensions, unstack_column(scores["verdict"].map(VERDICT_CODES)), flags)
    aligned = curves.reindex({name: coordinates[name] for name in dimensions if name in curves.dims})
    return dataset.assign(
        {name: curve for name, curve in aligned.variables.items() if name not in dimensions}
    )


def _build_dimension_labels(scores: pd.DataFrame) -> dict[str, pd.Series]:
    """Return each row's label along each dimension. Optional dimensions exist only if the run uses them."""
    names = ["system", "variable"]
    if scores["truth"].notna().any():
        names.append("truth")
    if scores["stratum"].nunique() > 1:
        names.append("stratum")
    if "condition" in scores:
        names.append("condition")
    labels = {name: scores[name] for name in (*names, "level", "region")}
    if scores["lead_hours"].isna().all():
        labels["lead_months"] = scores["lead"].str.removesuffix("mo").astype(float)
    else:
        labels["lead_hours"] = scores["lead_hours"]
    parameters = scores[["metric", "threshold", "window", "options"]]
    score_indices = parameters.groupby(list(parameters), dropna=False, sort=False).ngroup().to_numpy()
    score_labels = [_format_score_label(*row) for row in parameters.drop_duplicates().itertuples(index=False)]
    return labels | {"score": pd.Series(score_labels).take(score_indices)}


def _format_score_label(metric: str, threshold: float, window: float, options: str) -> str:
    parts = [metric]
    for name, value in (("threshold", threshold), ("window", window)):
        if pd.notna(value):
            parts.append(f"{name}={value:.15g}")
    if pd.notna(options):
        parts.append(options)
    return " ".join(parts)
