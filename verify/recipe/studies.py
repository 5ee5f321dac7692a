"""The `studies` key: the configuration of each optional analysis beyond the score table."""

import itertools
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from verify.core.errors import suggest_alternative
from verify.core.plugins import is_reference, resolve_reference
from verify.core.validators import OneOrMany, as_list
from verify.recipe.base import ConfigModel, PathText, get_recipe_directory, resolve_path
from verify.recipe.durations import Lead
from verify.recipe.figures import CASE_SELECTORS, normalize_case_label
from verify.recipe.gates import GateLimits, MetricName
from verify.recipe.periods import Period
from verify.recipe.regions import ALL_COUNTRIES, BUILT_IN_REGIONS, RegionDefinition, RegionKeys
from verify.recipe.significance import SignificanceMethod

INTERSECTION_SEPARATOR = " & "


class StudyScope(ConfigModel):
    """The scorecard cells that a study analyses. An omitted key matches all cells."""

    variables: OneOrMany[str] | None = None
    levels: OneOrMany[float] | None = None
    leads: OneOrMany[Lead] | None = None


class RobustnessConfig(StudyScope):
    metrics: OneOrMany[MetricName] | None = None
    tests: OneOrMany[SignificanceMethod] = Field(
        ["ar2", "circular-bootstrap"], description="Tests to compare with the recipe's test."
    )
    cases: int = Field(
        3, ge=1, le=100, description="The number of most influential initial times to exclude."
    )


def _parse_grouping(value: Any, info: ValidationInfo) -> list[str] | str:
    """Return a list of region names, or the path of a table that assigns regions to groups."""
    if isinstance(value, str | PathLike):
        return resolve_path(Path(value), info)
    if (
        not isinstance(value, list | tuple)
        or len(value) < 2
        or any(isinstance(name, Mapping) for name in value)
    ):
        raise ValueError("give two or more names of regions, like [land, sea], or the path of a table.")
    return list(dict.fromkeys(str(name).strip() for name in value))


class GroupsConfig(GateLimits, StudyScope):
    metrics: OneOrMany[MetricName] | None = None
    by: dict[str, Annotated[Any, AfterValidator(_parse_grouping)]] = Field(
        {}, description="Groupings of regions, by name. Default: the recipe's regions."
    )
    limit: float = Field(0.8, gt=0, le=1, description="A disparity ratio below this is flagged.")
    gate: bool = Field(
        False, description="Exit with 3 where a ratio is below the limit, or data are missing."
    )

    def get_additional_regions(
        self, regions: Mapping[str, RegionDefinition | None]
    ) -> dict[str, RegionDefinition | None]:
        """Return the regions that the study needs and that are not in `regions`.

        These are the built-in regions named under `by`, and the intersections of regions from two
        groupings.
        """
        multi_region_names = [
            name
            for name, definition in regions.items()
            if (definition.each if definition else name.lower() == ALL_COUNTRIES)
        ]
        region_lists = []
        for names in (grouping for grouping in self.by.values() if isinstance(grouping, list)):
            region_lists.append(
                [name for name in names if name in regions or name.lower() in BUILT_IN_REGIONS]
            )
            # Region names that come from a polygon file are known only after the file is read.
            if not multi_region_names and (
                unknown := [name for name in names if name not in region_lists[-1]]
            ):
                suggestion = suggest_alternative(unknown[0], (*regions, *BUILT_IN_REGIONS))
                raise ValueError(f'studies: groups: by: "{unknown[0]}" is not under regions. {suggestion}')
        required_regions: dict[str, RegionDefinition | None] = dict.fromkeys(
            name for names in region_lists for name in names
        )
        for first_names, second_names in itertools.combinations(region_lists, 2):
            for name_pair in itertools.product(first_names, second_names):
                required_regions[INTERSECTION_SEPARATOR.join(name_pair)] = RegionDefinition.model_validate(
                    {"intersection": name_pair}
                )
        return {name: definition for name, definition in required_regions.items() if name not in regions}


MAX_EXPERT_CASES = 60


class DroppedModesConfig(StudyScope):
    region: str | None = Field(None, description="Default: the first region.")
    features: str | None = Field(None, description="file.py:function, from a field to its embedding.")
    wet: float | None = Field(None, description="The threshold of the wet area. Default: 0.1, for rain.")
    members: int = Field(4, ge=1, le=100, description="How many of an ensemble's members are sampled.")
    method: Literal["tilting", "likelihood"] = "tilting"
    moments: Literal["kernel", "mean"] = "kernel"
    witnesses: int = Field(
        16, ge=1, le=1024, description="The number of kernel witness points; at most a tenth of the cases."
    )

    @field_validator("features")
    @classmethod
    def _resolve_feature_function(cls, text: str, info: ValidationInfo) -> str:
        if not is_reference(text):
            raise ValueError(
                f'"{text}" is not a code reference. Write  file.py:function  or  module:function.'
            )
        return resolve_reference(text, get_recipe_directory(info))


def _parse_expert_cases(value: Any) -> int | list[str]:
    if isinstance(value, int | str) and str(value).isdigit():
        count, cases = int(value), None
    else:
        cases = list(dict.fromkeys(map(normalize_case_label, as_list(value))))
        count = len(cases)
    if not 0 < count <= MAX_EXPERT_CASES or set(cases or ()) & set(CASE_SELECTORS):
        raise ValueError(f"give a number from 1 to {MAX_EXPERT_CASES}, or a list of that many initial times.")
    return cases or count


class ExpertsConfig(ConfigModel):
    variable: str | None = Field(None, description="Default: the first.")
    level: float | None = Field(None, description="In hPa. Default: the first.")
    leads: OneOrMany[Lead] = Field([], max_length=6, description="Default: three, evenly spaced.")
    systems: OneOrMany[str] = Field([], max_length=6, description="Default: the first five and the baseline.")
    cases: Annotated[Any, AfterValidator(_parse_expert_cases)] = Field(
        12, description="The number of cases, or their initial times."
    )
    task: Literal["rank", "rate"] = "rank"
    question: str = "Which forecast would have served you best?"
    answers: OneOrMany[PathText] = Field(
        [], description="The answer files. Default: those in the output subdirectory answers."
    )


class ModelCardConfig(ConfigModel):
    system: str | None = Field(None, description="Default: the first that is not the baseline.")
    details: str | None = None
    intended_use: str | None = None
    training_data: str | None = None
    training_period: Period | None = None
    ethical_considerations: str | None = None
    caveats: str | None = None
    responsible: str | None = Field(
        None, description="The party responsible for the model and its evaluation."
    )


class StudiesConfig(ConfigModel):
    """The configuration of each study. A study that is omitted does not run."""

    blending: StudyScope | None = Field(None, description="How errors correlate, and what blending can gain.")
    why: StudyScope | None = Field(
        None, description="The parts of the error, and where a difference comes from."
    )
    robustness: RobustnessConfig | None = Field(
        None, description="Whether verdicts hold under other choices."
    )
    groups: GroupsConfig | None = Field(None, description="Disparities in scores between groups of regions.")
    dropped_modes: DroppedModesConfig | None = Field(
        None, description="The weather that a system never produces."
    )
    experts: ExpertsConfig | None = Field(
        None, description="A blinded page for forecasters, and their answers."
    )
    # The model card runs last, because it quotes the results of the other studies.
    model_card: ModelCardConfig | None = Field(None, description="A model card, with a checklist.")

    @property
    def requested(self) -> dict[str, Any]:
        return {name: config for name, config in self if config is not None}


def _coerce_studies_config(value: Any) -> Any:
    """Convert a list or mapping of study names, with or without settings, to a mapping of settings."""
    if isinstance(value, StudiesConfig):
        return value
    configs: dict[str, Any] = {}
    for entry in as_list(value):
        configs |= entry if isinstance(entry, Mapping) else {str(entry): None}
    return {
        name: {} if config is None or config is True else config
        for name, config in configs.items()
        if config is not False
    }


class StudyKeys(RegionKeys):
    studies: Annotated[StudiesConfig, BeforeValidator(_coerce_studies_config)] = Field(
        default_factory=StudiesConfig.model_construct,
        description="Analyses beyond the score table, by name.",
    )

    @model_validator(mode="after")
    def _add_group_regions(self) -> Self:
        if self.studies.groups:
            self.regions.update(self.studies.groups.get_additional_regions(self.regions))
        return self

    @field_serializer("studies")
    def _serialize_studies(self, studies: StudiesConfig) -> dict[str, Any]:
        return {name: config.model_dump(mode="json") for name, config in studies.requested.items()}
