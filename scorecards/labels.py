"""Format numbers and names, and derive the labels of a card from the table of scores."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

# A region is labelled "(part)" if the grid covers a smaller fraction of it.
MIN_WHOLE_REGION_SHARE = 0.9
MAX_ESTIMATED_TIMES = 100_000
# A percentile in the `options` column: "p90" and the bare words that follow it, up to the setting "below".
# The valid modifiers are not listed here, so that the recipe's validation is their only definition.
PERCENTILE_PATTERN = r"(?<!\S)p[\d.]+(?: (?!below\b)[a-z]+)*(?!\S)"
POOLED_LABEL, WHOLE_DOMAIN_LABEL = "all cases", "whole domain"
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "+")
# An integer exponent after ** or ^, or directly after a unit symbol as in UDUNITS. The latter excludes
# the exponent of a number such as 1e-3, and the digits of a name such as CO2.
EXPONENT_PATTERN = re.compile(
    r"(?:\*\*|\^|(?<=[A-Za-z)])(?<![\d.][eE])(?<![A-Z]{2}))(?:([+-]?\d+)|(?<=[*^])\(([+-]?\d+)\))(?!\w|\.\d)"
)
DEGREE_PATTERN = re.compile(r"\bdeg(?:rees?)?[_ ]?([CF])(?:elsius|ahrenheit)?(?![A-Za-z])")


def format_window(window: float) -> str:
    """Format the side of a square neighbourhood or pooling window, which is in grid points."""
    return f"{window:g}×{window:g} window"


def format_number(value: float) -> str:
    """Format `value` with a Unicode minus and three significant digits, or all digits from 1e3 to 1e6."""
    text = f"{value:.0f}" if 999.5 <= abs(value) < 1e6 else f"{value:#.3g}".rstrip(".") if value else "0"
    return text.replace("e-0", "e-").replace("e+0", "e").replace("-", "−")


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, with a plural s unless `count` is 1."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_count_range(minimum: int, maximum: int) -> str:
    return f"{maximum:,}" if minimum == maximum else f"{minimum:,} to {maximum:,}"


def format_signed_percent(percent: float) -> str:
    """Round `percent` to an integer of at most three characters."""
    if abs(percent) >= 99.5:
        return ">99" if percent > 0 else "−99"
    return "0" if abs(percent) <= 0.5 else f"{percent:+.0f}".replace("-", "−")


def format_fraction(part: int, whole: int) -> str:
    """Format `part / whole` as a percentage that is never rounded to 0% or 100%."""
    percent = 100 * part / max(whole, 1)
    return f"{percent:.0f}%" if part in (0, whole) else f"{min(max(percent, 0.1), 99.9):.1f}%"


def to_single_line(name: Any) -> str:
    """Replace control characters and runs of whitespace in `name` with single spaces."""
    return " ".join("".join(character if character.isprintable() else " " for character in str(name)).split())


def join_with_and(words: list[str]) -> str:
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


def make_labels_unique(names: Iterable[str]) -> list[str]:
    """Append a number to each name that repeats an earlier one."""
    use_counts: Counter[str] = Counter()
    unique_names = []
    for name in names:
        candidate = name
        while candidate in use_counts:
            use_counts[name] += 1
            candidate = f"{name} ({use_counts[name]})"
        use_counts[candidate] = 1
        unique_names.append(candidate)
    return unique_names


def _label_combinations(
    keys: pd.DataFrame, format_label: Callable[..., str], *, sort: bool = False
) -> pd.Categorical:
    """Label each row by its combination of `keys`. Categories are in table order, or by key if `sort`."""
    codes = keys.groupby(list(keys), dropna=False, sort=sort).ngroup().to_numpy()
    first_rows = keys.iloc[np.unique(codes, return_index=True)[1]]
    names = make_labels_unique(
        to_single_line(format_label(*row)) for row in first_rows.itertuples(index=False)
    )
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))


def has_units(units: Any) -> bool:
    return bool(pd.notna(units)) and str(units) not in ("1", "1.0", "")


def typeset_units(units: Any) -> str:
    """Return `units` with superscripts and degree signs, or an empty string if they are dimensionless.

    Example:
        >>> typeset_units("m**2 s**-2"), typeset_units("kg m-2"), typeset_units("degC")
        ('m² s⁻²', 'kg m⁻²', '°C')
    """
    if not has_units(units):
        return ""
    text = DEGREE_PATTERN.sub(r"°\1", to_single_line(units))
    return EXPONENT_PATTERN.sub(lambda match: (match[1] or match[2]).translate(SUPERSCRIPTS), text)


def format_squared_units(units: str) -> str:
    text = typeset_units(units)
    return f"{text}²" if text.isalpha() else f"({text})²"


def _format_score_label(
    _metric: str, label: str, threshold: float, window: float, options: str, units: str
) -> str:
    words, settings = [str(label)], f" {options} " if pd.notna(options) else ""
    # An import from MET stores "above x" as "at or above x + 1e-12·|x|", and "above 0" with 1e-300.
    rounded = float(f"{threshold:.9g}") if pd.notna(threshold) and not 0 < threshold < 1e-299 else 0.0
    is_strict = pd.notna(threshold) and (
        0 < threshold < 1e-299 or 5e-13 * abs(rounded) < threshold - rounded < 2e-12 * abs(rounded)
    )
    signs, threshold = ("≤>", rounded) if is_strict else ("<≥", threshold)
    threshold_text = f"{threshold:.6g} {typeset_units(units)}".strip() if pd.notna(threshold) else ""
    if percentile := re.search(PERCENTILE_PATTERN, settings):
        threshold_text, settings, signs = percentile[0], settings.replace(percentile[0], ""), "<≥"
    if threshold_text:
        words.append(f"{signs[0] if ' below ' in settings else signs[1]} {threshold_text}")
        settings = settings.replace(" below ", " ")
    if pd.notna(window):
        words[-1] += f", {format_window(window)}"
    if settings.strip():
        words.append(f"({settings.strip()})")
    return " ".join(words)


def _select_score_keys(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that identify a score. A percentile counts as one threshold on all levels."""
    percentile_options = [
        text for text in scores["options"].dropna().unique() if re.search(PERCENTILE_PATTERN, text)
    ]
    threshold = scores["threshold"].mask(scores["options"].isin(percentile_options))
    keys = scores[["metric", "label", "threshold", "window", "options"]]
    return keys.assign(threshold=threshold, units=scores["variable_units"].where(threshold.notna()))


def _format_region_label(name: str, share: float) -> str:
    return (
        WHOLE_DOMAIN_LABEL if name == "all" else f"{name} (part)" if share < MIN_WHOLE_REGION_SHARE else name
    )


def _convert_leads(scores: pd.DataFrame) -> tuple[pd.Series, str]:
    """Return the lead times in the largest unit in which they are integers, and that unit."""
    hours = scores["lead_hours"]
    if hours.isna().any():
        return scores["lead"].str.removesuffix("mo").astype(float), "months"
    for hours_per_unit, unit in ((24, "days"), (1, "hours")):
        if not (hours.unique() % hours_per_unit).any():
            return hours / hours_per_unit, unit
    return hours * 60, "minutes"


def get_lead_unit(scores: pd.DataFrame) -> str:
    return _convert_leads(scores)[1]


def _format_variable_label(variable: str, truth: str, has_own_analysis: bool) -> str:
    name = f"{variable} against {truth}" if truth else str(variable)
    return f"{name} (own analysis)" if has_own_analysis else name


def _format_stratum_label(stratum: str, stratified_by: Any, condition: Any = "all") -> str:
    if pd.isna(stratified_by):
        return POOLED_LABEL
    if pd.isna(condition) or condition == "all":
        return stratum
    return str(condition) if stratified_by == "condition" else f"{stratum}, {condition}"


def build_facets(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the label of each score along every axis of a card, as categoricals in display order."""
    has_several_truths = "truth" in scores and scores["truth"].nunique() > 1
    variables = scores[["variable"]].assign(truth=scores["truth"] if has_several_truths else "")
    # The label of a row is shared by its systems, of which any may have its own analysis.
    has_own_analysis = scores.get("own_analysis", pd.Series(False, scores.index)).eq(True)
    if has_own_analysis.any():
        keys = [variables["variable"], variables["truth"]]
        has_own_analysis = has_own_analysis.groupby(keys, dropna=False).transform("any")
    variables = variables.assign(has_own_analysis=has_own_analysis)
    regions = scores[["region"]].assign(share=scores.groupby("region")["region_share"].transform("min"))
    return pd.DataFrame(
        {
            "system": _label_combinations(scores[["system"]], str),
            "variable": _label_combinations(variables, _format_variable_label),
            "level": _label_combinations(
                scores[["level"]], lambda hpa: f"{hpa:g} hPa" if pd.notna(hpa) else "", sort=True
            ),
            "score": _label_combinations(_select_score_keys(scores), _format_score_label),
            "region": _label_combinations(regions, _format_region_label),
            "stratum": _label_combinations(
                scores.filter(["stratum", "stratified_by", "condition"]), _format_stratum_label
            ),
            "lead": _label_combinations(
                _convert_leads(scores)[0].to_frame(), lambda lead: f"{lead:g}", sort=True
            ),
        }
    )


def get_confidence_levels(scores: pd.DataFrame) -> list[float]:
    """Return the confidence levels of the significance tests in ascending order."""
    configured = scores["confidence_levels"].dropna().unique()
    levels = {float(level) for text in configured for level in str(text).split()}
    return sorted(levels | set(scores["confidence"].dropna().unique().tolist())) or [95.0]


def format_ensemble_size(members: int) -> str:
    return f"{members:g} members" if members > 1 else "single run" if members == 1 else ""


def _format_system_label(system: str, members: int) -> str:
    has_size = members > 1 or (members and system not in ("climatology", "persistence"))
    name = to_single_line(system)
    return f"{name} ({format_ensemble_size(members)})" if has_size else name


def format_headings(scores: pd.DataFrame) -> list[str]:
    """Return a heading for each system that names it, its baseline and their ensemble sizes."""
    systems = scores.groupby("system", sort=False).agg({"members": "max", "baseline": "first"})
    members = systems["members"]
    return [
        _format_system_label(str(system), members[system])
        + (
            f" against {_format_system_label(baseline, members.get(baseline, 0))}"
            if pd.notna(baseline)
            else ""
        )
        for system, baseline in systems["baseline"].items()
    ]


def describe_sample(scores: pd.DataFrame) -> str:
    """Describe the number and range of initial times, from the unstratified rows if there are any."""
    is_pooled = scores["stratified_by"].isna()
    sampled = scores.loc[
        (scores["n_times"] > 0) & (is_pooled | (not is_pooled.any())), ["n_times", "first_init", "last_init"]
    ]
    if sampled.empty:
        return "No point was valid in the truth and every system."
    times = (min(sampled["first_init"].dropna().unique()), max(sampled["last_init"].dropna().unique()))
    first, last = (str(time).removesuffix("Z").replace("T", " ") for time in times)
    min_count, max_count = sampled["n_times"].min(), sampled["n_times"].max()
    noun = "initial times" if max_count > 1 else "initial time"
    period = first if first == last else f"{first} to {last}"
    return f"{format_count_range(min_count, max_count)} {noun}, {period} UTC"


def _describe_required_sample(scores: pd.DataFrame) -> list[str]:
    """If no cell is significant, estimate the sample at which the median cell's gain becomes detectable."""
    unclear = scores[(scores["verdict"] == "unclear") & scores["stratified_by"].isna()]
    if unclear.empty or scores["verdict"].isin(["better", "worse"]).any():
        return []
    # The detectable gain falls with the square root of the number of initial times.
    growth = ((unclear["detectable"] / unclear["gain"]) ** 2).fillna(np.inf)
    time_count = (unclear["n_times"] * growth).quantile(0.5, interpolation="lower")
    if time_count > MAX_ESTIMATED_TIMES:
        return [
            f"No cell is significant. Differences this small need over {MAX_ESTIMATED_TIMES:,} initial times."
        ]
    rounded = float(f"{max(time_count, 1.5 * unclear['n_times'].median()):.2g}")
    return [
        f"No cell is significant. If the differences are real, about {rounded:,.0f} initial times would "
        "decide half of the cells."
    ]


def build_footnotes(scores: pd.DataFrame) -> list[str]:
    """Return the sentences that explain the symbols and colours of a card."""
    if scores["baseline"].isna().all():
        return []
    tests = " or ".join(scores["test"].dropna().unique())
    footnotes = [
        f"Test: {tests}; two-sided, paired by initial time."
        if tests
        else "No cell has enough initial times or events to be tested. Most metrics need 10.",
        *_describe_required_sample(scores),
    ]
    if (scores["metric"] == "bias").any():
        footnotes.append("Bias is coloured by its gain as a share of the baseline's RMSE.")
    return footnotes
