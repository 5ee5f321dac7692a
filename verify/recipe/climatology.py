"""The keys `climatology` (stored fields, or years of the truth) and `model_climatology`."""

from collections.abc import Mapping
from typing import Annotated, Any, Final, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from verify.core.validators import OneOrMany
from verify.recipe.base import ConfigModel
from verify.recipe.sources import SourceConfig, SourceOrPath, coerce_source_config

VERIFIED: Final = "verified"


class StoredClimatologyConfig(SourceConfig):
    """A source whose times are days of the year and hours, or months."""


def _validate_odd_day_count(days: int) -> int:
    if days % 2 == 0:
        raise ValueError(
            f"the window is centred on each date, so it needs an odd number of days, like 31, not {days}."
        )
    return days


def _validate_year_range(years: list[int]) -> list[int]:
    if len(years) > 2 or not 0 <= years[-1] - years[0] < 1000:
        raise ValueError("write the first and then the last year, like [1991, 2020].")
    return years


def _validate_excluded_year(value: Any) -> Any:
    if isinstance(value, str) and not (value := value.strip().lower()).isdigit() and value != VERIFIED:
        raise ValueError(f'expected a year or the word {VERIFIED}, but found "{value}".')
    return value


YearRange = Annotated[
    OneOrMany[Annotated[int, Field(ge=1, le=9999)]], Field(min_length=1), AfterValidator(_validate_year_range)
]
DayCount = Annotated[
    int,
    Field(ge=1, le=365, description="The length in days of the window centred on each date."),
    AfterValidator(_validate_odd_day_count),
]


class ComputedClimatologyConfig(ConfigModel):
    years: YearRange = Field(description="The first and the last year.")
    without: OneOrMany[Annotated[int | Literal["verified"], BeforeValidator(_validate_excluded_year)]] = (
        Field([], description="Years to exclude. With verified, each forecast's own year is excluded.")
    )
    days: DayCount = 31

    @property
    def used_years(self) -> list[int]:
        return [year for year in range(self.years[0], self.years[-1] + 1) if year not in self.without]

    @property
    def excludes_verified_year(self) -> bool:
        return VERIFIED in self.without

    @model_validator(mode="after")
    def _check_excluded_years(self) -> Self:
        excluded_years = [year for year in self.without if isinstance(year, int)]
        if not self.used_years or not all(self.years[0] <= year <= self.years[-1] for year in excluded_years):
            raise ValueError(
                f"without: name some, but not all, of the years {self.years[0]} to {self.years[-1]}."
            )
        return self


class ModelClimatologyConfig(ConfigModel):
    """A forecast system's climatology by lead time, which never includes the verified year."""

    reforecasts: SourceOrPath | None = Field(None, description="Default: the system's own forecasts.")
    years: YearRange | None = Field(None, description="The first and the last year. Default: all.")
    days: DayCount = 31
    remove_bias: bool | OneOrMany[str] = Field(
        False, description="Whether, or from which variables, the mean error is subtracted."
    )

    def removes_bias(self, variable: str) -> bool:
        return self.remove_bias if isinstance(self.remove_bias, bool) else variable in self.remove_bias


def _parse_climatology(value: Any, info: ValidationInfo) -> Any:
    """Select the model before validation, so that errors refer to that model and not to the whole union."""
    value = coerce_source_config(value)
    is_computed = isinstance(value, Mapping) and not ComputedClimatologyConfig.model_fields.keys().isdisjoint(
        value
    )
    return (ComputedClimatologyConfig if is_computed else StoredClimatologyConfig).model_validate(
        value, context=info.context
    )


ClimatologyConfig = Annotated[
    StoredClimatologyConfig | ComputedClimatologyConfig, BeforeValidator(_parse_climatology)
]
