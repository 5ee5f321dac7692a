"""The `regrid` and `height_correction` keys, for sources on different grids or at stations."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from verify.core.validators import OneOrMany
from verify.recipe.base import ConfigModel, PathText

RegridMethod = Literal["conservative", "bilinear", "nearest"]
COARSEST = "coarsest"


def _normalize_letter_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


CaseInsensitiveMethod = Annotated[RegridMethod, BeforeValidator(_normalize_letter_case)]


class RegridConfig(ConfigModel):
    method: CaseInsensitiveMethod | None = Field(
        None, description="Default: conservative between grids, and bilinear to stations."
    )
    variables: dict[str, CaseInsensitiveMethod] = Field(
        {}, description="Overrides of the method, by variable."
    )
    to: str = Field(COARSEST, description="coarsest, truth, a forecast's name, or a spacing in degrees.")

    def get_method(self, variable: str) -> RegridMethod | None:
        return self.variables.get(variable, self.method)


class HeightCorrectionConfig(ConfigModel):
    variables: OneOrMany[str] = Field(min_length=1, description="The temperatures to correct.")
    lapse_rate: float = Field(6.5, gt=-100, lt=100, description="The cooling with height, in K/km.")
    orography: dict[str, PathText] = Field(
        {}, description="For each gridded forecast, a file with its orography."
    )


def _coerce_regrid_config(value: Any) -> Any:
    return {"method": value} if isinstance(value, str) else value


class RegriddingKeys(ConfigModel):
    regrid: Annotated[RegridConfig, BeforeValidator(_coerce_regrid_config)] = Field(
        default={}, validate_default=True, description="The regridding method and the target grid."
    )
    height_correction: HeightCorrectionConfig | None = Field(
        None, description="Adjust forecast temperatures from model orography to station elevation."
    )
