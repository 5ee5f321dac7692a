"""The `quality_control` key, which configures the checks of station truths."""

import os
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveFloat, ValidationInfo, field_validator

from verify.core.validators import OneOrMany, as_list
from verify.recipe.base import ConfigModel, resolve_path


class BlocklistEntry(ConfigModel):
    station: str
    start: Annotated[str, BeforeValidator(str)] = Field("", description="The first time. Default: no limit.")
    end: Annotated[str, BeforeValidator(str)] = Field("", description="The last time, day, month or year.")
    variables: OneOrMany[str] = Field([], description="Default: all variables.")
    reason: str = ""


class QualityControlConfig(ConfigModel):
    blocklist: str | list[BlocklistEntry] = Field(
        default=[],
        description="A CSV file, or a list of stations or of {station, start, end, variables, reason}.",
    )
    stuck_values: bool = Field(
        default=True, description="Reject long runs of one value while the neighbours vary."
    )
    departures: bool = Field(
        default=True, description="Reject reports that every system and the neighbouring stations contradict."
    )
    departure_limits: dict[str, PositiveFloat] = Field(
        default={}, description="By variable: the departure limit of a spike, in the units of the results."
    )

    @field_validator("blocklist", mode="before")
    @classmethod
    def _resolve_blocklist(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str | os.PathLike):
            return resolve_path(value, info)
        return [
            BlocklistEntry.model_validate(
                entry if isinstance(entry, Mapping | BlocklistEntry) else {"station": entry}
            )
            for entry in as_list(value)
        ]


def _expand_boolean(value: Any) -> Any:
    return {"stuck_values": value, "departures": value} if isinstance(value, bool) else value


class QualityControlKeys(ConfigModel):
    quality_control: Annotated[QualityControlConfig, BeforeValidator(_expand_boolean)] = Field(
        default_factory=QualityControlConfig,
        description="The checks of station truths. With false, only the physical limits apply.",
    )
