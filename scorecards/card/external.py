"""Complete the rows of published scores, so that a card can show them beside computed ones."""

import numpy as np
import pandas as pd

from scorecards.labels import typeset_units

EXTERNAL_SUFFIX = " (external)"
EXTERNAL_FOOTNOTE = (
    "External scores are published values. Their sample and method may differ, so they are not tested."
)
CELL_KEYS = ["variable", "truth", "level", "region", "lead_hours", "metric", "threshold", "window", "options"]
NUMERIC_COLUMNS = ["level", "lead_hours", "threshold", "window", "value", "members"]
# The columns that a card reads and that are empty in an external row, unless they are derived below.
EMPTY_COLUMNS = [
    *["baseline", "baseline_value", "difference", "gain", "shade", "verdict", "confidence", "detectable"],
    *["coverage", "region_share", "first_init", "last_init", "test", "confidence_levels", "note"],
    *["label", "variable_units", "stratified_by"],
]
# The sign of a gain per unit of the score. The column `better` gives it for other metrics.
SIGNS = {"lower": -1.0, "higher": 1.0}
BETTER_BY_METRIC = {
    **dict.fromkeys(("rmse", "mse", "mae", "stde", "vector_rmse", "crps", "brier", "rps", "seeps"), "lower"),
    **dict.fromkeys(("s1", "far", "pofd", "pooled_crps", "track_error", "intensity_error"), "lower"),
    **dict.fromkeys(("acc", "corr", "csi", "pod", "ets", "hss", "pss", "fss", "auc", "bss"), "higher"),
}


def complete_external_rows(scores: pd.DataFrame) -> pd.DataFrame:
    """Return `scores` with all columns of a card, and with the column `external` if it has such rows.

    A row is external if it has no `label`, which every computed row has.
    """
    if "label" in scores and scores["label"].notna().all():
        return scores
    is_external = scores.get("label", pd.Series(np.nan, scores.index)).isna()
    computed = scores[~is_external]
    if len(computed):
        # Concatenation with rows that lack the column has converted it to float.
        computed = computed.astype({"n_times": int})
    external = _parse_external_rows(scores[is_external], computed)
    if len(computed):
        external = _compare_with_baseline(_copy_labels(external, computed), computed)
    external = external.assign(label=external["label"].fillna(external["metric"].str.upper()), external=True)
    return pd.concat(
        [computed.assign(external=False), external] if len(computed) else [external]
    ).reset_index(drop=True)


def _parse_external_rows(rows: pd.DataFrame, computed: pd.DataFrame) -> pd.DataFrame:
    rows = rows.reindex(columns=["system", *CELL_KEYS, "value", "units", "members", "better"])
    for name in NUMERIC_COLUMNS:
        values = pd.to_numeric(rows[name], errors="coerce")
        if len(invalid := rows.loc[values.isna(), name].dropna()):
            raise ValueError(f'An external row has the {name} "{invalid.iloc[0]}". Give a number.')
        rows[name] = values.astype(float)
    for name in ("system", "variable", "metric", "lead_hours"):
        if rows[name].isna().any():
            raise ValueError(
                f"An external row has no {name}. Published scores need the columns system, variable, metric, "
                "lead_hours and value."
            )
    if rows["value"].isna().all():
        raise ValueError("No external row has a value. Put the published scores in the column value.")
    for name, default in (("region", "all"), ("truth", np.nan)):
        choices = computed[name].dropna().unique() if name in computed else []
        if len(choices) > 1 and rows[name].isna().any():
            raise ValueError(f"An external row has no {name}. Give one of {', '.join(map(str, choices))}.")
        rows[name] = rows[name].astype(object).fillna(choices[0] if len(choices) else default)
    metric = rows["metric"].astype(str).str.strip().str.lower()
    better = rows["better"].astype(object).fillna(metric.map(BETTER_BY_METRIC))
    if len(invalid := better[~better.isin(list(SIGNS))].dropna()):
        raise ValueError(f'An external row has better="{invalid.iloc[0]}". Valid values: lower, higher.')
    rows = rows.assign(**dict.fromkeys(EMPTY_COLUMNS, np.nan)).astype(
        dict.fromkeys(["label", "units", "verdict"], object)
    )
    return rows.assign(
        system=rows["system"].astype(str) + EXTERNAL_SUFFIX,
        metric=metric,
        better=better,
        members=rows["members"].fillna(0),
        n_times=0,
        stratum="all",
    )


def _find_matches(external: pd.DataFrame, computed: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the first computed row with the `keys` of each external row, or a row of NaN."""
    combined = pd.concat([table.reindex(columns=keys).astype(object) for table in (computed, external)])
    codes = combined.where(combined.notna()).groupby(keys, dropna=False, sort=False).ngroup().to_numpy()
    matches = computed.set_axis(codes[: len(computed)])
    return matches[~matches.index.duplicated()].reindex(codes[len(computed) :]).set_axis(external.index)


def _copy_labels(external: pd.DataFrame, computed: pd.DataFrame) -> pd.DataFrame:
    matches = _find_matches(external, computed, ["variable", "metric"])
    unit_pairs = pd.DataFrame({"external": external["units"], "computed": matches["units"]}).dropna()
    for external_units, computed_units in unit_pairs.drop_duplicates().itertuples(index=False):
        if typeset_units(external_units) != typeset_units(computed_units):
            raise ValueError(
                f'External scores have the units "{external_units}", but the computed ones have '
                f'"{computed_units}". Convert the values and write "{computed_units}".'
            )
    return external.assign(
        label=_find_matches(external, computed, ["metric"])["label"].astype(object),
        units=matches["units"].astype(object).fillna(external["units"]),
        variable_units=_find_matches(external, computed, ["variable"])["variable_units"],
    )


def _compare_with_baseline(external: pd.DataFrame, computed: pd.DataFrame) -> pd.DataFrame:
    compared = computed[computed["baseline"].notna()]
    if compared.empty:
        return external
    baseline = compared["baseline"].iloc[0]
    # A subset of the table can lack the baseline's own rows.
    references = pd.concat(
        [
            computed[computed["system"] == baseline],
            compared[compared["baseline"] == baseline].assign(value=lambda rows: rows["baseline_value"]),
        ]
    )
    reference = _find_matches(external, references[references["stratified_by"].isna()], CELL_KEYS)["value"]
    sign, difference = external["better"].map(SIGNS).astype(float), external["value"] - reference
    gain = sign * difference
    # As for computed rows, a gain is a percentage of the baseline's distance from a perfect score.
    percent = 100 * gain / (reference - (sign > 0)).abs()
    return external.assign(
        baseline=baseline,
        baseline_value=reference,
        difference=difference,
        gain=gain,
        shade=percent.mask(np.isinf(percent), 100 * np.sign(gain)).mask(gain == 0, 0),
        verdict=pd.Series("untested", external.index).where(gain.notna()),
    )
