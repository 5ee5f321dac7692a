"""The `figures` key: which figures are drawn, and for which variables, lead times, thresholds and cases."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from verify.core.errors import format_list, suggest_alternative
from verify.core.validators import OneOrMany, as_list, deduplicate_items
from verify.metrics.events import Threshold
from verify.metrics.multicategory import ConfusionMatrix
from verify.recipe.base import ConfigModel, make_text_validator
from verify.recipe.bins import BinEdges, get_default_edges
from verify.recipe.durations import parse_lead
from verify.recipe.metrics import MetricKeys
from verify.recipe.periods import strip_utc_suffix

# In the order of the report.
FIGURE_NAMES = (
    "scores",
    "spectra",
    "fss",
    "pooled_crps",
    "performance",
    "reliability",
    "roc",
    "precision_recall",
    "value",
    "rank_histogram",
    "confusion",
    "diurnal",
    "qq",
    "joint_histogram",
    "cases",
)
# Their sums are large, so `all` includes them only for the variables that have `bins`.
BINNED_FIGURES = ("qq", "joint_histogram")
# These metrics summarize a diagram, which is therefore drawn by default.
DIAGRAM_BY_METRIC = {
    "brier_reliability": "reliability",
    "auc": "roc",
    "average_precision": "precision_recall",
    "economic_value": "value",
    "rank_histogram": "rank_histogram",
}
CASE_SELECTORS = ("heaviest", "best", "worst")


def _parse_figure_names(value: Any) -> Any:
    if isinstance(value, bool):
        return ["all"] if value else []
    names = [str(name).strip().lower() for name in as_list(value)]
    for name in names:
        if name not in (valid_values := ("all", "none", *FIGURE_NAMES)):
            raise ValueError(f'unknown figure "{name}". {suggest_alternative(name, valid_values)}')
    return [name for name in names if name != "none"]


def normalize_case_label(value: Any) -> str:
    """Validate a case selector, an initial time or a case number, and return it as normalized text."""
    text = strip_utc_suffix(value)
    if text.lower() in CASE_SELECTORS:
        return text.lower()
    if not re.fullmatch(r"\d{1,7}|\d{4}-\d\d-\d\d([T ]\d\d(:\d\d){0,2})?", text):
        raise ValueError(
            f'"{value}" is not a case. Write {", ".join(CASE_SELECTORS)}, an initial time in UTC such as '
            "2020-10-31 05:00, or a case's number."
        )
    parse_case_time(text)
    return text


def parse_case_time(text: str) -> np.datetime64:
    """Return the initial time of a case. A numbered case without a date is stored as days since 1970."""
    return (np.datetime64(int(text), "D") if text.isdigit() else np.datetime64(text)).astype("M8[s]")


def _normalize_format(value: Any) -> str:
    return str(value).strip().lstrip(".").lower()


class FiguresConfig(ConfigModel):
    draw: Annotated[list[str], BeforeValidator(_parse_figure_names)] | None = Field(
        default=None, description="all, none or names. Default: the diagrams that the metrics summarize."
    )
    variables: OneOrMany[str] = Field(default=[], description="Default: the first four fields.")
    levels: OneOrMany[float] = Field(default=[], description="In hPa.")
    regions: OneOrMany[str] = Field(default=[], description="Default: the first region.")
    systems: OneOrMany[str] = Field(
        default=[], max_length=9, description="Default: the first five and the baseline."
    )
    leads: OneOrMany[Annotated[str, make_text_validator(parse_lead)]] = Field(
        default=[], max_length=6, description="Default: three, evenly spaced."
    )
    thresholds: OneOrMany[Threshold] = Field(
        default=[], max_length=6, description="Default: the metrics' first three."
    )
    cases: OneOrMany[Annotated[str, BeforeValidator(normalize_case_label)]] = Field(
        default=[],
        max_length=12,
        description="Initial times, or heaviest, best and worst, which are the default.",
    )
    bins: dict[str, BinEdges] = Field(
        default={}, description="By variable: the bin edges of qq and joint_histogram, or min, max and step."
    )
    formats: OneOrMany[Annotated[Literal["png", "pdf", "svg"], BeforeValidator(_normalize_format)]] = Field(
        default=[], description="File formats of the card and of every figure. PNG is always written."
    )
    dpi: int | None = Field(
        default=None,
        ge=50,
        le=600,
        description="Resolution of the files. Default: 130, and 160 for the card.",
    )

    def get_bin_edges(self, variable: str, units: str | None) -> list[float] | None:
        return self.bins.get(variable) or get_default_edges(variable, units)

    @property
    def vector_formats(self) -> list[str]:
        return [name for name in ("pdf", "svg") if name in self.formats]


def coerce_figures_config(value: Any) -> Any:
    return value if isinstance(value, Mapping | FiguresConfig) else {"draw": value}


class FigureKeys(MetricKeys):
    figures: Annotated[FiguresConfig, BeforeValidator(coerce_figures_config)] = Field(
        default_factory=FiguresConfig, description="Diagrams and case studies: all, none, names or a mapping."
    )

    @model_validator(mode="after")
    def _check_figure_thresholds(self) -> Self:
        for threshold in self.figures.thresholds:
            metric_thresholds = [
                vars(spec.statistic).get("threshold") for request in self.requests for spec in request.scores
            ]
            if threshold not in metric_thresholds:
                valid_values = (
                    format_list(
                        str(value) for value in deduplicate_items(metric_thresholds) if value is not None
                    )
                    or "none"
                )
                raise ValueError(
                    f"figures: no metric has the threshold {threshold}. Valid values: {valid_values}."
                )
        return self

    @property
    def requested_figures(self) -> list[str]:
        """The figures that the recipe names explicitly, without the default diagrams of its metrics."""
        draw = self.figures.draw
        if draw is None:
            return [
                *(BINNED_FIGURES if self.figures.bins else ()),
                *(["cases"] if self.figures.cases else ()),
            ]
        return [name for name in FIGURE_NAMES if name in draw or "all" in draw]

    def list_figures(self, variable: str) -> list[str]:
        """Return the names of the figures to draw for `variable`, in report order."""
        if self.figures.variables and variable not in self.figures.variables:
            return []
        selected = set(self.requested_figures)
        if variable not in self.figures.bins:
            selected -= set(BINNED_FIGURES) - set(self.figures.draw or ())
        for spec in self.list_metric_specs(variable) if self.figures.draw is None else ():
            is_multicategory = isinstance(spec.statistic, ConfusionMatrix)
            selected.add("confusion" if is_multicategory else DIAGRAM_BY_METRIC.get(spec.metric.name, ""))
        return [name for name in FIGURE_NAMES if name in selected]
