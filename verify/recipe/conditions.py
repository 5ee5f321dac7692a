"""The `conditions` key: subsets of points that are selected by the value of a variable of the truth."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from verify.core.validators import OneOrMany, deduplicate_items
from verify.metrics.conditions import COMPARISONS, WHOLE_SAMPLE, Condition
from verify.recipe.base import ConfigModel

MAX_CONDITIONS = 64


class ConditionConfig(ConfigModel):
    variable: str = Field(description="A variable of the truth, which need not be verified.")
    min: float | None = Field(None, description="The inclusive lower limit, in the units of the results.")
    max: float | None = Field(None, description="The inclusive upper limit.")
    above: float | None = Field(None, description="The exclusive lower limit, instead of min.")
    below: float | None = Field(None, description="The exclusive upper limit, instead of max.")
    level: float | None = Field(None, gt=0, description="In hPa. Default: the level that is verified.")
    applies_to: OneOrMany[str] | None = Field(
        None, description="The verified variables that are scored under the condition. Default: all."
    )

    @property
    def limits(self) -> dict[str, float]:
        return {key: value for key in COMPARISONS if (value := getattr(self, key)) is not None}

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        limits = self.limits
        if not limits:
            raise ValueError("the condition has no limit. Add  min,  max,  above  or  below.")
        for first, second in (("min", "above"), ("max", "below")):
            if first in limits and second in limits:
                raise ValueError(f"give  {first}  or  {second}, not both.")
        if len(limits) == 2:
            (lower_key, lower), (upper_key, upper) = limits.items()
            if lower > upper or (lower == upper and (lower_key, upper_key) != ("min", "max")):
                raise ValueError(
                    f"no value satisfies {lower_key} {lower:g} and {upper_key} {upper:g}. Widen the range."
                )
        return self


class ConditionKeys(ConfigModel):
    conditions: dict[str, ConditionConfig] = Field(
        {},
        max_length=MAX_CONDITIONS,
        description="By name: a range of a variable of the truth, whose points are also scored separately.",
    )

    @field_validator("conditions")
    @classmethod
    def _check_condition_names(cls, conditions: dict[str, ConditionConfig]) -> dict[str, ConditionConfig]:
        for name in conditions:
            if name in ("", WHOLE_SAMPLE) or not name.isprintable():
                raise ValueError(
                    f'{name!r} cannot name a condition. Choose a printable name other than "{WHOLE_SAMPLE}".'
                )
        return conditions

    @property
    def condition_variables(self) -> list[str]:
        return deduplicate_items([config.variable for config in self.conditions.values()])

    def list_conditions(self, variable: str) -> list[Condition]:
        """Return the conditions under which the verified `variable` is scored."""
        return [
            Condition(name, config.variable, config.level, tuple(config.limits.items()))
            for name, config in self.conditions.items()
            if variable in (config.applies_to or [variable])
        ]
