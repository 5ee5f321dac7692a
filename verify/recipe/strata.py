"""The `strata` key, which stratifies the sample by calendar period or by a table of time labels."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo

from verify.core.errors import suggest_alternative
from verify.core.validators import OneOrMany
from verify.recipe.base import ConfigModel, resolve_path

CALENDAR_STRATIFICATIONS = ("season", "month", "year", "year_month", "init_hour", "valid_hour")


def _validate_stratification(entry: Any, info: ValidationInfo) -> str | dict[str, str]:
    if isinstance(entry, Mapping) and all(isinstance(path, str | PathLike) for path in entry.values()):
        return {str(name): resolve_path(Path(path), info) for name, path in entry.items()}
    if entry not in CALENDAR_STRATIFICATIONS:
        raise ValueError(
            f'unknown stratification "{entry}". {suggest_alternative(str(entry), CALENDAR_STRATIFICATIONS)} '
            "For a table of labels, write  - regime: regimes.csv."
        )
    return entry


class StrataKeys(ConfigModel):
    strata: OneOrMany[Annotated[Any, AfterValidator(_validate_stratification)]] = Field(
        [], description=f"{', '.join(CALENDAR_STRATIFICATIONS)}, or a name with the path of a label table."
    )
