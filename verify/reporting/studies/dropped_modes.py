"""The report section of the `dropped_modes` study."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from scorecards.labels import format_number
from scorecards.plots.study_plots import WeightedSamples, plot_dropped_modes
from scorecards.sections import Picture, Table
from verify.reporting.studies.base import Study
from verify.scoring.results import ScoringResult
from verify.studies.dropped_modes.comparison import LOW_WEIGHT, SIGNIFICANCE_LEVEL, SystemComparison
from verify.studies.dropped_modes.study import DroppedModesFindings
from verify.studies.scope import MAX_FIELDS_SHOWN

# A stratum is named below this ratio of shares, and a feature from this many standard deviations.
MAX_SHARE_RATIO, MIN_SHIFT = 0.8, 0.1
CHANCE_CAVEAT = "Without a low p-value, a low weight may be chance."
TABLES = (
    (
        "dropped modes",
        "The divergence is the size of the reweighting, in nats.",
        SystemComparison.build_summary,
    ),
    (
        "dropped cases",
        f"Observed cases with a weight under {LOW_WEIGHT:g}. {CHANCE_CAVEAT}",
        SystemComparison.list_dropped_cases,
    ),
    (
        "unrealistic samples",
        f"Forecast fields with a weight under {LOW_WEIGHT:g}. {CHANCE_CAVEAT}",
        SystemComparison.list_unrealistic_samples,
    ),
    (
        "label shares",
        "Each stratum's share of the observed cases, and of the system's.",
        SystemComparison.compare_label_shares,
    ),
    (
        "features",
        "Mean features. The shift is in the truth's standard deviations.",
        SystemComparison.compare_feature_means,
    ),
)


def describe_dropped_modes(findings: DroppedModesFindings, result: ScoringResult) -> Study:
    comparisons = findings.comparisons
    sentences = [*map(str, findings.diagnostics), *map(_describe_comparison, comparisons)]
    tables = [
        Table(name, caption, pd.concat(frames, ignore_index=True))
        for name, caption, build_rows in TABLES
        if (frames := [rows for rows in map(build_rows, comparisons) if len(rows)])
    ]
    return Study("Dropped modes", sentences, tables, partial(_iter_pictures, comparisons))


def _describe_low_weights(comparison: SystemComparison) -> list[str]:
    templates = (
        (comparison.truth_weights, "it seldom or never produces fields like {} observed cases"),
        (comparison.fits.model_weights, "{} of its own fields are unlike the observed"),
    )
    phrases = [
        template.format(f"{np.sum(weights < LOW_WEIGHT):,} of {np.isfinite(weights).sum():,}")
        for weights, template in templates
        if np.any(weights < LOW_WEIGHT)
    ]
    return phrases or ["no single case has a low weight"]


def _describe_comparison(comparison: SystemComparison) -> str:
    fits, prefix = comparison.fits, f"{comparison.field}, {comparison.system}: "
    if fits.p_value >= SIGNIFICANCE_LEVEL:
        return f"{prefix}its fields cannot be told from the observed as a sample (p = {fits.p_value:.2f})."
    phrases, caveats = [], []
    if np.isfinite(fits.p_value):
        phrases.append(f"its fields differ from the observed (p = {fits.p_value:.2g})")
    else:
        caveats.append("There are too few independent cases for a test, so this could be chance.")
    if fits.one.weights is None:
        phrases.append(f"no weighting of the observed cases alone gives its moments ({fits.one.status})")
        caveats.append("Try fewer  witnesses,  or  moments: mean  with fewer features.")
    if fits.two.weights is None:
        phrases.append("nor does any weighting of both samples")
    else:
        phrases += _describe_low_weights(comparison)
    if len(shares := comparison.compare_label_shares()) and shares["ratio"].min() < MAX_SHARE_RATIO:
        rarest = shares.iloc[shares["ratio"].argmin()]
        phrases.append(
            f"{rarest['label']} makes up {rarest['observed_share']:.0%} of the observed cases "
            f"and {rarest['model_share']:.0%} of its own"
        )
    if np.nanmax(np.abs(shifts := comparison.shifts), initial=0) >= MIN_SHIFT:
        index = np.nanargmax(np.abs(shifts))
        direction = "high" if shifts[index] > 0 else "low"
        phrases.append(
            f'the feature furthest off is "{comparison.feature_names[index]}", '
            f"{format_number(abs(shifts[index]))} standard deviations too {direction}"
        )
    return " ".join([f"{prefix}{'; '.join(phrases)}.", *caveats])


def _to_weighted_samples(comparison: SystemComparison) -> WeightedSamples:
    weights = [comparison.truth_weights, comparison.fits.model_weights]
    if comparison.fits.p_value >= SIGNIFICANCE_LEVEL:
        weights = [np.ones_like(values) for values in weights]
    return WeightedSamples(
        comparison.system,
        comparison.feature_names,
        comparison.truth,
        comparison.model,
        comparison.shifts,
        *weights,
    )


def _iter_pictures(comparisons: list[SystemComparison]) -> Iterator[Picture]:
    for field in list(dict.fromkeys(comparison.field for comparison in comparisons))[:MAX_FIELDS_SHOWN]:
        samples = [
            _to_weighted_samples(comparison) for comparison in comparisons if comparison.field == field
        ]
        caption = (
            f"{field}: each field by two of its features, of which the second has the largest shift. "
            f"Filled markers have a weight under {LOW_WEIGHT:g}, unless the test finds no difference."
        )
        figure = plot_dropped_modes(samples, f"Dropped modes: {field}", LOW_WEIGHT)
        yield Picture(f"dropped modes {field}", caption, figure)
