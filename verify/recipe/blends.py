"""The configuration of blends: systems that average other systems or pool their ensemble members."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError, model_validator

from verify.core.validators import OneOrMany
from verify.recipe.base import ConfigModel, is_config_mapping
from verify.recipe.periods import Period

EQUAL_WEIGHTS, OPTIMAL_WEIGHTS = "equal", "optimal"
# The tolerance admits three weights written as 0.33.
WEIGHT_SUM_TOLERANCE = 0.011


def _parse_weights(value: Any) -> str | list[float]:
    if isinstance(value, str) and value.strip().lower() in (EQUAL_WEIGHTS, OPTIMAL_WEIGHTS):
        return value.strip().lower()
    try:
        weights = TypeAdapter(OneOrMany[float]).validate_python(value)
    except ValidationError:
        raise ValueError(
            f"write equal, optimal or a list like [0.7, 0.3], but found {value!r:.80}."
        ) from None
    if not abs(sum(weights) - 1) <= WEIGHT_SUM_TOLERANCE:
        raise ValueError(f"the weights add up to {sum(weights):g}. Scale them so that their sum is 1.")
    return weights


class BlendConfig(ConfigModel):
    blend: OneOrMany[str] | None = Field(None, description="The systems to average.")
    pool: OneOrMany[str] | None = Field(None, description="The systems whose members make one ensemble.")
    weights: Annotated[Any, AfterValidator(_parse_weights)] = Field(
        EQUAL_WEIGHTS, description="equal, optimal, or one number for each system."
    )
    fit: Period | None = Field(None, description="The initial times that optimal weights are fitted on.")

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.blend is not None and self.pool is not None:
            raise ValueError("give  blend  or  pool, not both.")
        if len(set(self.parts)) < max(len(self.parts), 2):
            raise ValueError("name two or more systems, each once, like [a, b].")
        if self.pool and self.weights != EQUAL_WEIGHTS:
            raise ValueError(
                "pooled members have equal weights. Remove  weights, or use  blend  instead of  pool."
            )
        if isinstance(self.weights, list) and len(self.weights) != len(self.parts):
            raise ValueError(f"give one weight for each of the {len(self.parts)} systems.")
        if self.fit and self.weights != OPTIMAL_WEIGHTS:
            raise ValueError("fit  requires  weights: optimal. Set that, or remove  fit.")
        return self

    @property
    def parts(self) -> list[str]:
        """The names of the systems that are combined."""
        return self.blend or self.pool or []


def is_blend(entry: Any) -> bool:
    return is_config_mapping(entry) and ("blend" in entry or "pool" in entry)
