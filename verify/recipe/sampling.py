"""The keys that select the points and cases of the sample, and assign weights to cases."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pandas as pd
import xarray as xr
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from verify.core.validators import OneOrMany
from verify.metrics.neighborhoods import NeighborhoodSize
from verify.recipe.base import ConfigModel, resolve_if_path, wrap_path
from verify.recipe.regions import Location

GapRule = Literal["drop", "dry"]


class CoverageConfig(ConfigModel):
    path: Location
    variable: str | None = Field(None, description="Default: the file's only field.")


def _validate_gap_rule(value: Any) -> Any:
    rules = value.values() if isinstance(value, Mapping) else [value]
    if any(rule not in ("drop", "dry") for rule in rules):
        raise ValueError(f"write drop, dry or {{VARIABLE: dry}}, but found {value!r:.80}.")
    return value


class SamplingKeys(ConfigModel):
    coverage: Annotated[CoverageConfig, BeforeValidator(wrap_path)] | None = Field(
        None, description="A field that is above 0 where the truth is valid."
    )
    centre: Annotated[OneOrMany[NeighborhoodSize], Field(min_length=1, max_length=2)] | None = Field(
        None, description="Score only this many rows and columns, or km, in the middle of the grid."
    )
    case_weights: str | dict[str, float] | None = Field(
        None, description="A weight for each initial time or case: a CSV file, or a mapping."
    )
    forecast_gaps: Annotated[GapRule | dict[str, GapRule], BeforeValidator(_validate_gap_rule)] = Field(
        "drop", description="drop: a missing value is excluded for all systems. dry: it counts as 0."
    )
    probabilities: dict[str, dict[str, float]] = Field(
        {},
        description="By system and variable: the threshold of which the values are exceedance probabilities.",
    )

    @property
    def sample_remarks(self) -> list[str]:
        """Notes for the scorecard on sampling rules that differ from the defaults."""
        gap_rules = (
            self.forecast_gaps.values() if isinstance(self.forecast_gaps, dict) else [self.forecast_gaps]
        )
        is_applicable = {
            "Gaps in the forecasts count as dry.": "dry" in gap_rules,
            "Only the centre of the grid is scored.": self.centre is not None,
            "Cases are weighted.": self.case_weights is not None,
        }
        return [note for note in is_applicable if is_applicable[note]]

    @field_validator("case_weights", mode="before")
    @classmethod
    def _resolve_weights(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, xr.DataArray) and value.ndim == 1:
            value = value.to_series()
        if isinstance(value, pd.Series) and not value.index.is_unique:
            raise ValueError("the index has duplicate cases. Give each case one weight.")
        if isinstance(value, Mapping | pd.Series) and not isinstance(value, xr.Dataset):
            try:
                return {str(case): float(weight) for case, weight in value.items()}
            except (TypeError, ValueError):
                raise ValueError("every weight must be a number.") from None
        return resolve_if_path(value, info)
