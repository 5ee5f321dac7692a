"""The configuration of a gate: the scorecard cells that it checks, and the limits that they must meet."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from verify.core.validators import OneOrMany
from verify.recipe.base import ConfigModel
from verify.recipe.durations import Lead

MetricName = Annotated[str, AfterValidator(str.lower)]
NUMBER_PATTERN = r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*"


def parse_limit(text: str, reference: Any) -> Any:
    """Return the limit as a number: a fraction of `reference` if `text` ends in %, else its plain value."""
    return float(text[:-1]) / 100 * reference if text.endswith("%") else float(text)


def _validate_margin(text: str) -> str:
    if not re.fullmatch(f"{NUMBER_PATTERN}%?", text):
        raise ValueError(f'"{text}" is not a margin. Write it like 2%, or like 0.05 in the score\'s units.')
    return text


def _validate_loss_limit(text: str) -> str:
    return text if text == "none" else _validate_margin(text)


def _validate_percentage(text: str) -> str:
    if not re.fullmatch(f"{NUMBER_PATTERN}%|0", text) or parse_limit(text, 1) > 1:
        raise ValueError(f'"{text}" is not a percentage from 0% to 100%. Write it like 1%.')
    return text


Percentage = Annotated[str, AfterValidator(_validate_percentage)]


class GateLimits(ConfigModel):
    """Limits that fail a cell whatever its confidence interval."""

    max_excess_loss: Annotated[str, AfterValidator(_validate_loss_limit)] = Field(
        "5%", description="How far the measured loss may exceed the margin, or none."
    )
    max_missing: Percentage = Field(
        "1%", description="The allowed missing fraction of the sample common to baseline and truth."
    )
    max_missing_members: Percentage = Field(
        "1%", description="The allowed missing fraction of the system's ensemble members."
    )
    max_infinite: Percentage = Field(
        "0%", description="The allowed fraction of the truth's points with an infinite forecast."
    )
    max_missing_truth: Percentage = Field(
        "1%", description="The allowed fraction of the cases in the configured period without a truth."
    )


class GateConfig(GateLimits):
    """A set of cells that must not get worse. An omitted selector matches all cells."""

    systems: OneOrMany[str] | None = None
    variables: OneOrMany[str] | None = None
    levels: OneOrMany[float] | None = None
    regions: OneOrMany[str] | None = None
    leads: OneOrMany[Lead] | None = None
    truths: OneOrMany[str] | None = None
    metrics: OneOrMany[MetricName] | None = None
    thresholds: OneOrMany[float] | None = None
    windows: OneOrMany[float] | None = None
    strata: OneOrMany[str] = ["all"]  # noqa: RUF012
    conditions: OneOrMany[str] = ["all"]  # noqa: RUF012
    margin: Annotated[str, AfterValidator(_validate_margin)] | None = None
    mode: Literal["regression", "non-inferiority"] | None = Field(
        None, description="The test applied to the confidence interval of the gain. Default: regression."
    )
    min_value: float | None = Field(None, description="The lowest score that passes.")
    max_value: float | None = Field(None, description="The highest score that passes.")
    min_times: int | None = Field(None, ge=1, description="The fewest initial times that pass.")

    @property
    def has_value_limit(self) -> bool:
        return self.min_value is not None or self.max_value is not None

    def compares_with_baseline(self, baseline: str | None) -> bool:
        """Return False for a gate on the value alone, or on the sample size alone if `baseline` is None."""
        if self.margin is not None or self.mode is not None:
            return True
        return not self.has_value_limit and (baseline is not None or self.min_times is None)

    @model_validator(mode="after")
    def _check_value_limits(self) -> Self:
        if self.has_value_limit and not self.metrics:
            raise ValueError("min_value and max_value are in one metric's units. Add  metrics  to the gate.")
        if self.min_value is not None and self.max_value is not None and self.min_value > self.max_value:
            raise ValueError(
                f"min_value {self.min_value:g} is above max_value {self.max_value:g}. Swap them."
            )
        return self
