"""The keys that define the compared data: truths, forecasts, analyses, baseline, variables and units."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidationInfo,
    field_serializer,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from verify.core.auxiliary import CLIMATOLOGY
from verify.core.errors import suggest_alternative
from verify.core.validators import OneOrMany, deduplicate_items
from verify.recipe.base import ConfigModel, format_validation_error
from verify.recipe.blends import BlendConfig, is_blend
from verify.recipe.climatology import ClimatologyConfig, ModelClimatologyConfig
from verify.recipe.conditions import ConditionKeys
from verify.recipe.derived import DerivedVariableConfig
from verify.recipe.quality_control import QualityControlKeys
from verify.recipe.regridding import RegriddingKeys
from verify.recipe.sampling import SamplingKeys
from verify.recipe.sources import SourceConfig, SourceOrPath, coerce_source_config
from verify.recipe.timing import TimingKeys

TRUTH = "truth"
PERSISTENCE = "persistence"
LEAD_ZERO = "lead 0"


def format_analysis_name(system: str) -> str:
    return f"the analysis of {system}"


def format_reforecast_name(system: str) -> str:
    return f"the reforecasts of {system}"


def _parse_analysis(value: Any, info: ValidationInfo) -> SourceConfig | str:
    if isinstance(value, str) and value.strip().lower() == LEAD_ZERO:
        return LEAD_ZERO
    return SourceConfig.model_validate(coerce_source_config(value), context=info.context)


class ZRRelation(ConfigModel):
    """Z = a × R^b, with reflectivity Z in mm⁶/m³ and rain rate R in mm/h."""

    a: float = Field(gt=0)
    b: float = Field(gt=0)


class PairingKeys(ConditionKeys, QualityControlKeys, SamplingKeys, TimingKeys, RegriddingKeys):
    truth: SourceOrPath
    forecasts: dict[str, SourceOrPath] = Field(min_length=1)
    # Blends are written under `forecasts`, but are stored separately because they have no files.
    blends: SkipJsonSchema[dict[str, BlendConfig]] = Field({}, exclude=True)
    baseline: str | None = Field(
        None, description="A forecast's name, persistence or climatology. Default: no comparison."
    )
    variables: Annotated[OneOrMany[str], AfterValidator(deduplicate_items)] | None = Field(
        None, description="Default: the fields that the truth shares with any forecast."
    )
    units: dict[str, str] = Field(
        {}, description="The units of results and thresholds. Default: the truth's."
    )
    derived: dict[str, DerivedVariableConfig] = Field(
        {}, description="By name: a variable that a Python function computes from others."
    )
    z_r: ZRRelation | None = Field(None, description="The Z-R relation that converts dBZ to a rain rate.")
    truths: dict[str, SourceOrPath] = Field({}, description="Several truths by name, instead of truth.")
    analyses: dict[str, Annotated[SourceConfig | str, BeforeValidator(_parse_analysis)]] = Field(
        {}, description="By forecast: a source that it is scored against instead of the truth, or lead 0."
    )
    climatology: ClimatologyConfig | None = Field(None, description="A source, or years of the truth.")
    model_climatology: dict[
        str, Annotated[ModelClimatologyConfig, BeforeValidator(lambda value: {} if value is None else value)]
    ] = Field({}, description="By forecast: its climatology by lead time, for its bias and own quantiles.")

    @model_validator(mode="before")
    @classmethod
    def _set_primary_truth(cls, value: Any) -> Any:
        if (
            not isinstance(value, Mapping)
            or not isinstance(value.get("truths"), Mapping)
            or not value["truths"]
        ):
            return value
        if value.get("truth") is not None:
            raise ValueError("give  truth  or  truths, not both. Move the value of  truth  under  truths.")
        return {**value, "truth": next(iter(value["truths"].values()))}

    @model_validator(mode="before")
    @classmethod
    def _extract_blends(cls, value: Any) -> Any:
        if not isinstance(value, Mapping) or not isinstance(value.get("forecasts"), Mapping):
            return value
        if "blends" in value:
            raise ValueError("blends: define each blend under forecasts, as in  mix: {blend: [a, b]}.")
        forecasts, blends = dict(value["forecasts"]), {}
        for name in [name for name in forecasts if is_blend(forecasts[name])]:
            try:
                blends[name] = BlendConfig.model_validate(forecasts.pop(name))
            except ValidationError as error:
                raise ValueError(f"forecasts: {name}: {format_validation_error(error)}") from None
        return {**value, "forecasts": forecasts, "blends": blends} if blends else value

    @field_serializer("forecasts", mode="wrap")
    def _serialize_forecasts(
        self, forecasts: dict[str, SourceConfig], serialize: SerializerFunctionWrapHandler
    ) -> Any:
        return serialize(forecasts) | {
            name: blend.model_dump(exclude_none=True) for name, blend in self.blends.items()
        }

    @field_serializer("truth", mode="wrap")
    def _serialize_truth(self, truth: SourceConfig, serialize: SerializerFunctionWrapHandler) -> Any:
        return None if self.truths else serialize(truth)

    @model_validator(mode="after")
    def _check_truth_only_keys(self) -> Self:
        for name, source in self.sources.items():
            if name not in (self.truths or [TRUTH]) and (source.variables or source.flags):
                key = "variables" if source.variables else "flags"
                raise ValueError(f"{name}: the key  {key}  applies only to a truth. Remove it.")
        return self

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for name in (TRUTH, *self.truths, *map(format_analysis_name, self.analyses)):
            if name in self.forecasts or name in self.blends:
                raise ValueError(f'forecasts: "{name}" names the truth. Give this forecast another name.')
        for name in (TRUTH, PERSISTENCE, CLIMATOLOGY):
            # Only the first truth may be named "truth".
            if name in (list(self.truths)[1:] if name == TRUTH else self.truths):
                raise ValueError(f'truths: "{name}" is a reserved name. Choose another name.')
        for name in self.analyses:
            if name not in self.forecasts:
                raise ValueError(
                    f'analyses: "{name}" is not a forecast. {suggest_alternative(name, self.forecasts)}'
                )
        for name, config in self.model_climatology.items():
            if name not in self.forecasts:
                raise ValueError(
                    f'model_climatology: "{name}" is not a forecast. '
                    f"{suggest_alternative(name, self.forecasts)}"
                )
            if name in self.probabilities or (config.remove_bias and name in self.analyses):
                key = "probabilities" if name in self.probabilities else "analyses"
                raise ValueError(
                    f'model_climatology: "{name}" is also under  {key}. Remove one of the entries.'
                )
        for name in self.derived:
            if name not in (*(self.variables or ()), *self.condition_variables):
                raise ValueError(f'derived: "{name}" is not verified. Add it to  variables.')
        blendable = [name for name in self.systems if name not in self.blends]
        for name, blend in self.blends.items():
            if name in (PERSISTENCE, CLIMATOLOGY):
                raise ValueError(f'forecasts: "{name}" is a reserved name. Choose another name.')
            for part in blend.parts:
                if part in (PERSISTENCE, CLIMATOLOGY) and part not in blendable:
                    raise ValueError(f"forecasts: {name}: {part} can be blended only if it is the baseline.")
                if part not in blendable:
                    raise ValueError(
                        f'forecasts: {name}: "{part}" is not a blendable system. '
                        f"{suggest_alternative(part, blendable)}"
                    )
        valid_baselines = [*self.forecasts, *self.blends, PERSISTENCE, CLIMATOLOGY]
        if self.baseline is not None and self.baseline not in valid_baselines:
            raise ValueError(
                f'baseline: "{self.baseline}" is not a forecast. '
                f"{suggest_alternative(self.baseline, valid_baselines)}"
            )
        return self

    @property
    def sources(self) -> dict[str, SourceConfig]:
        """The truths, forecasts, reforecasts and the analyses that have separate files, by name."""
        analyses = {
            format_analysis_name(name): source
            for name, source in self.analyses.items()
            if isinstance(source, SourceConfig)
        }
        return (self.truths or {TRUTH: self.truth}) | self.forecasts | analyses | self._reforecast_sources

    @property
    def _reforecast_sources(self) -> dict[str, SourceConfig]:
        return {
            format_reforecast_name(name): config.reforecasts
            for name, config in self.model_climatology.items()
            if config.reforecasts is not None
        }

    @property
    def truth_sources(self) -> dict[str, SourceConfig]:
        """The sources that are indexed by valid time: the truths and the analyses."""
        forecasts = self.forecasts | self._reforecast_sources
        return {name: source for name, source in self.sources.items() if name not in forecasts}

    @property
    def paths(self) -> list[Any]:
        """The paths of all sources, including a stored climatology."""
        sources = (*self.sources.values(), self.climatology)
        return [path for source in sources if isinstance(source, SourceConfig) for path in source.path]

    @property
    def systems(self) -> list[str]:
        """The names of all scored systems, in the order of the results."""
        return deduplicate_items([*self.forecasts, *self.blends, *([self.baseline] if self.baseline else [])])
