"""The `title`, `card` and `maps` keys, which configure the scorecard, the report and the score maps."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from verify.core.validators import OneOrMany
from verify.recipe.base import ConfigModel, PathText
from verify.recipe.durations import Lead


class CardConfig(ConfigModel):
    layout: Literal["operational", "heatmap", "league"] | None = Field(
        default=None, description="Default: selected from the shape of the score table."
    )
    across: str | None = Field(
        default=None,
        description="The dimension of the column groups: region, stratum, or a stratification like season.",
    )
    formats: OneOrMany[Literal["png", "pdf", "svg", "md", "tex"]] = Field(
        default=[], description="Additional formats of the card. The PNG is always written."
    )
    width: float | None = Field(
        default=None, ge=3.2, le=30, description="The width of a page in inches, such as 3.4 for one column."
    )
    pages: PositiveInt = Field(
        default=6, description="The maximum number of PNG or SVG pages. A PDF has all pages."
    )
    published: OneOrMany[PathText] = Field(
        default=[],
        description="CSV files of published scores, which the card shows as external and untested.",
    )


class CardKeys(ConfigModel):
    title: str | None = Field(default=None, description="A heading for the card and the report.")
    card: CardConfig = Field(default_factory=CardConfig, description="The card's layout and formats.")


class MapsConfig(ConfigModel):
    variables: OneOrMany[str] = Field([], description="Default: the first four variables.")
    levels: OneOrMany[float] = Field([], description="In hPa. Default: the one nearest to 500.")
    leads: OneOrMany[Lead] = Field([], max_length=12, description="Default: three, evenly spaced.")
    sections: bool = Field(True, description="Zonal means, for variables with several levels.")


def _coerce_maps_config(value: Any) -> Any:
    if isinstance(value, bool):
        return {} if value else None
    return value if isinstance(value, Mapping | MapsConfig | None) else {"variables": value}


class MapKeys(ConfigModel):
    maps: Annotated[MapsConfig | None, BeforeValidator(_coerce_maps_config)] = Field(
        None, description="Bias, RMSE and improvement at each point: true, variables or a mapping."
    )
