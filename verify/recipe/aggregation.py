"""The `overall` and `lead_ranges` keys: results that combine several cells."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from verify.core.errors import suggest_alternative
from verify.core.validators import OneOrMany
from verify.recipe.base import ConfigModel
from verify.recipe.durations import Lead, parse_lead
from verify.recipe.gates import MetricName
from verify.recipe.metrics import MetricKeys


def _validate_lead_range(leads: list[str]) -> list[str]:
    first, last = (parse_lead(lead).astype("m8[s]") for lead in leads)
    if first > last:
        raise ValueError(f"the first lead time, {leads[0]}, is after the last, {leads[1]}. Swap them.")
    return leads


LeadRange = Annotated[list[Lead], Field(min_length=2, max_length=2), AfterValidator(_validate_lead_range)]


class IndexComponentConfig(ConfigModel):
    """A set of cells in the overall index. An omitted selector, other than `metrics`, matches all cells."""

    variables: OneOrMany[str] | None = None
    levels: OneOrMany[float] | None = None
    regions: OneOrMany[str] | None = None
    leads: OneOrMany[Lead] | None = None
    truths: OneOrMany[str] | None = None
    metrics: OneOrMany[MetricName] | None = Field(None, description="Default: the accuracy metrics.")
    thresholds: OneOrMany[float] | None = None
    windows: OneOrMany[float] | None = None
    weight: float = Field(1, gt=0, allow_inf_nan=False, description="The relative weight of the whole set.")


class AggregationKeys(MetricKeys):
    overall: OneOrMany[IndexComponentConfig] = Field(
        [], description="The cells and weights of the overall index. Default: all accuracy scores."
    )
    lead_ranges: dict[str, LeadRange] = Field(
        {}, description="Named ranges of lead times to pool, each as [first, last]."
    )

    @model_validator(mode="after")
    def _check_index_metrics(self) -> Self:
        metrics = {request.scores[0].metric.name: request.scores[0].metric for request in self.requests}
        for name in (name for component in self.overall for name in component.metrics or ()):
            if name not in metrics:
                raise ValueError(
                    f'overall: "{name}" is not under metrics. {suggest_alternative(name, metrics)}'
                )
            if metrics[name].is_stepwise or not isinstance(metrics[name].better, str):
                raise ValueError(
                    f"overall: {name} has a target value, has no better direction or moves in steps, so the "
                    "ratio of two scores does not measure an improvement. Remove it from overall."
                )
        return self
