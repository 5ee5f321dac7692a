"""The `cyclones` key: the sample of storms, and the criteria with which gridded forecasts are tracked."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from verify.core.storms import CYCLONE_VARIABLE
from verify.metrics.cyclones import StormStatistic
from verify.recipe.base import ConfigModel
from verify.recipe.metrics import MetricKeys, parse_request

# These keys need fields on a grid or at stations.
FIELD_KEYS = (
    *(
        "truths",
        "analyses",
        "blends",
        "climatology",
        "model_climatology",
        "coverage",
        "centre",
        "probabilities",
        "window",
    ),
    *("height_correction", "tolerance", "levels", "conditions"),
)
FIELD_STUDIES = ("blending", "why", "dropped_modes", "experts")


class CycloneConfig(ConfigModel):
    stages: Literal["tropical", "all"] = Field(
        "tropical", description="tropical: the storm is tropical or subtropical at both times."
    )
    min_member_fraction: float = Field(
        0.4, gt=0, le=1, description="The fraction of an ensemble's members that must have a storm."
    )
    search_radius: float = Field(300, gt=0, le=2000, description="In km, around the expected position.")
    min_depth: float = Field(1, ge=0, description="In hPa: the rise in pressure around a centre.")
    min_wind: float = Field(8, ge=0, description="In m/s: the maximum wind near a centre.")


class CycloneKeys(MetricKeys):
    cyclones: CycloneConfig | None = Field(None, description="The sample of storms, and the tracker.")

    @property
    def scores_cyclones(self) -> bool:
        """Whether the metrics are cyclone metrics, in which case the truth is a best track."""
        return isinstance(parse_request(self.metrics[0]).scores[0].statistic, StormStatistic)

    @model_validator(mode="after")
    def _check_cyclone_keys(self) -> Self:
        specs, is_cyclone_run = [request.scores[0] for request in self.requests], self.scores_cyclones
        for spec in specs:
            if isinstance(spec.statistic, StormStatistic) != is_cyclone_run:
                raise ValueError(
                    f"metrics: {specs[0].metric.name} and {spec.metric.name} need different truths, a best "
                    "track and fields. Put the cyclone metrics in a separate recipe."
                )
        if not is_cyclone_run:
            if self.cyclones:
                raise ValueError("cyclones: no metric scores cyclones. Add  track_error  under metrics.")
            return self
        keys: dict[str, Any] = dict(self)
        unsupported = [key for key in FIELD_KEYS if keys.get(key)]
        defaults: dict[str, Any] = {"weights": ("area", "equal"), "variables": (None, [CYCLONE_VARIABLE])}
        defaults |= {"forecast_gaps": ("drop", {}), "maps": (None, False)}
        unsupported += [key for key, valid_values in defaults.items() if keys[key] not in valid_values]
        studies = dict(keys["studies"])
        unsupported += [f"studies: {name}" for name in FIELD_STUDIES if studies[name]]
        if unsupported:
            raise ValueError(f"{unsupported[0]}: the key does not apply to cyclone tracks. Remove it.")
        if keys["baseline"] not in (None, *keys["forecasts"]):
            raise ValueError(
                f"baseline: {keys['baseline']} is not defined for cyclone tracks. Name a forecast, such as "
                "the technique OCD5 of an a-deck."
            )
        # Errors alone would reward a system for losing the storms that are hard to forecast.
        if all(spec.metric.name != "detection_rate" for spec in specs):
            self.metrics.append("detection_rate")
        return self
