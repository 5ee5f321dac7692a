"""What all systems of an evaluator share: the recipe, the opened truths and the region masks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from verify.core.auxiliary import CLIMATOLOGY, FRAME_HISTORY
from verify.core.case_index import is_monthly
from verify.core.errors import InputError
from verify.engine.online.prefetching import BackgroundThread
from verify.engine.resources import parse_size
from verify.metrics.events import PERCENTILE_PATTERN
from verify.recipe.blends import is_blend
from verify.recipe.climatology import ComputedClimatologyConfig
from verify.recipe.durations import parse_lead
from verify.recipe.loading import make_recipe
from verify.recipe.pairing import LEAD_ZERO, PERSISTENCE, TRUTH
from verify.recipe.python_values import convert_python_values
from verify.recipe.schema import Recipe
from verify.recipe.sources import SourceConfig
from verify.recipe.timing import parse_leads
from verify.sampling.region_masks import RegionMaskBuilder
from verify.sources.discovery import find_source_paths
from verify.sources.opening import OpenedSource, open_source

REFERENCE_SYSTEMS = (PERSISTENCE, CLIMATOLOGY)
# A recipe must have a forecast, but an evaluator learns its systems from the updates.
PLACEHOLDER_SYSTEM = "(any system)"
KEYS_BY_SYSTEM = ("analyses", "probabilities", "model_climatology")
OFFLINE_REMEDY = "Save the forecasts and use verify.compare"


@dataclass(frozen=True, eq=False)
class EvaluatorSetup:
    recipe: Recipe  # its forecasts are the systems that any key names
    has_truth_source: bool
    ensemble_size: int | Mapping[str, int] | None
    steps: np.ndarray | None  # all lead times that the models produce
    buffer_bytes: int

    @classmethod
    def from_keys(
        cls,
        keys: Mapping[str, Any],
        ensemble_size: int | Mapping[str, int] | None,
        steps: Any,
        memory: str | int,
    ) -> "EvaluatorSetup":
        config = convert_python_values({key: value for key, value in keys.items() if value is not None})
        has_truth_source = _has_data(config.get("truth")) or "truths" in config
        if not has_truth_source:
            config["truth"] = {**config.get("truth", {}), "path": xr.Dataset()}
        config["forecasts"] = _build_forecast_configs(config)
        recipe = make_recipe(config, Path.cwd())
        _refuse_second_pass(recipe, has_truth_source)
        for size in ensemble_size.values() if isinstance(ensemble_size, Mapping) else [ensemble_size]:
            if size is not None and not (isinstance(size, int | np.integer) and size > 0):
                raise InputError(f"ensemble_size: {size!r} is not a positive whole number of members.")
        setup = cls(
            recipe,
            has_truth_source,
            ensemble_size,
            None if steps is None else parse_steps(steps),
            parse_size(int(memory) if isinstance(memory, float) else memory),
        )
        # A wrong path must not be discovered only after the model has run.
        for name, source in recipe.sources.items():
            for path in (path for path in source.path if isinstance(path, str) and "://" not in path):
                find_source_paths(path, name, any_file=source.function is not None)
        return setup

    @property
    def reference_system(self) -> str | None:
        """The baseline, if it is derived from the truth."""
        return self.recipe.baseline if self.recipe.baseline in REFERENCE_SYSTEMS else None

    @cached_property
    def mask_builder(self) -> RegionMaskBuilder:
        return RegionMaskBuilder(self.recipe)

    @cached_property
    def prefetch_thread(self) -> BackgroundThread:
        return BackgroundThread("wxverify-truth")

    @cached_property
    def _opened_sources(self) -> dict[tuple[str, str], OpenedSource]:
        return {}

    def open_source_once(
        self, name: str, source: SourceConfig, requested: list[str] | None, *, is_truth: bool
    ) -> OpenedSource:
        key = name, repr(requested)
        if key not in self._opened_sources:
            self._opened_sources[key] = open_source(name, source, requested, is_truth=is_truth)
        return self._opened_sources[key]

    def declare_axes(self, ensemble_size: int | None, steps: np.ndarray | None) -> "EvaluatorSetup":
        """Return the setup of a system that announces its axes. It shares this one's sources and thread."""
        setup = replace(
            self,
            ensemble_size=self.ensemble_size or ensemble_size,
            steps=parse_steps(steps) if self.steps is None and steps is not None else self.steps,
        )
        vars(setup).update(
            mask_builder=self.mask_builder,
            prefetch_thread=self.prefetch_thread,
            _opened_sources=self._opened_sources,
        )
        return setup

    def list_scored_steps(self) -> np.ndarray:
        """Return the lead times that a complete forecast is scored at."""
        if self.steps is None and self.recipe.leads is None:
            raise InputError(
                "The lead times of a complete forecast are unknown. Pass them as  leads, or give the "
                "Evaluator  "
                'steps="6h to 10d every 6h".'
            )
        if self.steps is None:
            return parse_steps(self.recipe.leads)
        is_selected = np.full(len(self.steps), self.recipe.leads is None)
        for first, last, step in map(parse_leads, self.recipe.leads or []):
            is_on_step = True if step is None else ((self.steps - first) % step).astype(int) == 0
            is_selected |= (self.steps >= first) & (self.steps <= last) & is_on_step
        return self.steps[is_selected]

    def get_source_config(self, system: str) -> SourceConfig:
        return self.recipe.forecasts.get(system) or self.recipe.forecasts[PLACEHOLDER_SYSTEM]

    def get_ensemble_size(self, system: str, *, has_members: bool) -> int | None:
        if members := self.get_source_config(system).members:
            return len(members)
        if isinstance(self.ensemble_size, Mapping):
            return self.ensemble_size.get(system)
        return self.ensemble_size if has_members else None

    def _select_system_keys(self, systems: list[str]) -> dict[str, Any]:
        return {
            key: {name: item for name, item in getattr(self.recipe, key).items() if name in systems}
            for key in KEYS_BY_SYSTEM
        }

    def build_system_recipe(self, system: str) -> Recipe:
        """Return the recipe of a run that has only `system` and a baseline that is derived from the truth."""
        recipe = self.recipe
        if not isinstance(system, str) or system in ("", TRUTH, *REFERENCE_SYSTEMS, *recipe.truths):
            raise InputError(f"{system!r} cannot name a system. Pass another name as the first argument.")
        return recipe.model_copy(
            update={
                "forecasts": {system: self.get_source_config(system)},
                "baseline": self.reference_system,
                **self._select_system_keys([system]),
            }
        )

    def restrict_recipe(self, systems: Sequence[str], variables: Sequence[str]) -> Recipe:
        """Return the recipe of a result, without the keys of systems that have no sums yet."""
        recipe = self.recipe
        forecasts = {name: self.get_source_config(name) for name in systems if name not in REFERENCE_SYSTEMS}
        changes = {
            "forecasts": forecasts,
            "baseline": recipe.baseline if recipe.baseline in systems else None,
            "gates": recipe.gates if recipe.baseline in systems else [],
            "variables": list(dict.fromkeys(variables)),
            **self._select_system_keys(list(forecasts)),
        }
        return recipe.model_copy(update=changes)


def _has_data(source: Any) -> bool:
    if isinstance(source, dict):
        return "path" in source or "function" in source
    return source is not None


def _build_forecast_configs(config: Mapping[str, Any]) -> dict[str, Any]:
    declared = config.get("forecasts", {})
    if not isinstance(declared, dict):
        raise InputError(
            'forecasts: expected source keys by system, like {"model": {"units": {"t2m": "K"}}}.'
        )
    for name, source in declared.items():
        if is_blend(source):
            raise InputError(f"forecasts: {name}: a blend needs all its parts at once. {OFFLINE_REMEDY}.")
        if _has_data(source):
            raise InputError(
                f"forecasts: {name}: an Evaluator gets its forecasts from update(), so give only keys such "
                "as  units  here. To compare with files, score them with verify.compare into the same  out."
            )
    names = [*declared, *(name for key in KEYS_BY_SYSTEM for name in config.get(key, ()))]
    if isinstance(baseline := config.get("baseline"), str) and baseline not in REFERENCE_SYSTEMS:
        names.append(baseline)
    return {
        name: {**(declared.get(name) or {}), "path": xr.Dataset()} for name in (*names, PLACEHOLDER_SYSTEM)
    }


def _refuse_second_pass(recipe: Recipe, has_truth_source: bool) -> None:
    """Raise InputError for any key that needs a field again after it has been scored."""
    for spec in (spec for request in recipe.requests for spec in request.scores):
        if recipe.scores_cyclones or FRAME_HISTORY in spec.statistic.auxiliary_requirements:
            raise InputError(
                f"metrics: {spec.metric.name} follows features through whole forecasts, which needs a second "
                f"pass. Remove it. Otherwise: {OFFLINE_REMEDY}."
            )
        settings = vars(spec.statistic)
        for threshold in (settings.get("threshold"), *(settings.get("edges") or ())):
            if PERCENTILE_PATTERN.fullmatch(str(threshold)) and "climate" not in str(threshold):
                raise InputError(
                    f'metrics: {spec.metric.name}: the threshold "{threshold}" is a percentile of all '
                    "verified "
                    "fields, which needs two passes. Give a number, or a percentile of the climatology "
                    f"such as  p95 climate. Otherwise: {OFFLINE_REMEDY}."
                )
    needs_fields = {
        "figures: cases": "cases" in recipe.requested_figures,
        "model_climatology without reforecasts": any(
            item.reforecasts is None for item in recipe.model_climatology.values()
        ),
        "studies: experts": recipe.studies.experts,
        "studies: blending": recipe.studies.blending,
        f"analyses: {LEAD_ZERO}": LEAD_ZERO in recipe.analyses.values(),
    }
    for key in (key for key, is_requested in needs_fields.items() if is_requested):
        raise InputError(
            f"{key}: this reads fields in a second pass, and an Evaluator keeps none. Remove it. "
            f"Otherwise: {OFFLINE_REMEDY}."
        )
    needs_truth = {
        f"baseline: {PERSISTENCE}": recipe.baseline == PERSISTENCE,
        "model_climatology": bool(recipe.model_climatology),
        "climatology: years": isinstance(recipe.climatology, ComputedClimatologyConfig),
    }
    for key in (key for key, is_requested in needs_truth.items() if is_requested and not has_truth_source):
        raise InputError(
            f"{key}: this reads the truth at other times than a batch's. Give  truth  as a source."
        )


def parse_steps(steps: Any) -> np.ndarray:
    """Return the sorted lead times of any value that the key `leads` takes."""
    texts, leads = convert_python_values({"leads": steps})["leads"], []
    try:
        for text in [texts] if isinstance(texts, str) else texts:
            first, last, step = parse_leads(text)
            if step is None and first != last:
                raise ValueError(f'"{text}" has no step. Write it like 6h to 10d every 6h.')
            leads.append(np.array([parse_lead(text)]) if step is None else np.arange(first, last + 1, step))
        result = np.unique(np.concatenate(leads))
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"steps: {error}") from None
    return result if is_monthly(result) else result.astype("m8[s]")
