"""Hashes the recipe settings that determine a system's sums. Readers hash the data of each case."""

import glob
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from regions.grids import Grid
from regions.partition import Partition, find_spans
from verify.core.hashing import compute_digest, get_file_state
from verify.metrics.base import Statistic
from verify.pairing.pairs import PairedFields
from verify.recipe.metrics import MetricKeys
from verify.recipe.outputs import CardKeys
from verify.recipe.regions import RegionKeys
from verify.recipe.schema import Recipe
from verify.recipe.sources import SourceConfig
from verify.regridding.stations import is_station_list
from verify.sampling.rules import SamplingRules
from verify.store.definitions import BASE_SETTING_KEYS, build_definition
from verify.store.manifest import StoredVariable, VariableDefinition

# All other keys are hashed, so a key that is missing here causes recomputation, never a wrong result.
UNHASHED_KEYS = {
    *CardKeys.model_fields,
    *MetricKeys.model_fields,  # a statistic's key already contains its parameters
    *RegionKeys.model_fields,  # the resulting masks and weights are hashed instead
    # These select which sums are computed, or how they are scored.
    *("baseline", "variables", "period", "init_hours", "levels"),
    *("significance", "gates", "strata", "crossings", "figures", "maps", "studies", "monitor"),
    "conditions",  # each has its own statistics, and `condition_rows` tracks its values
    "derived",  # its reader fingerprints the function and the inputs
    "quality_control",  # the rejected reports of each case are fingerprinted instead
    *("overall", "lead_ranges"),
    # These are hashed for each variable or system.
    *("forecasts", "blends", "units", "model_climatology"),
}
# The files of these keys are fingerprinted per case, so adding files does not invalidate stored sums.
SOURCE_KEYS = ("truth", "truths", "analyses", "climatology")
# A variable's definition describes these keys for that variable alone, or they only select its cases.
PER_VARIABLE_KEYS = (*SOURCE_KEYS, *BASE_SETTING_KEYS, "window", "probabilities", "leads")


class RecipeFingerprints:
    def __init__(self, recipe: Recipe) -> None:
        config = {
            key: _strip_paths(value) if key in SOURCE_KEYS else value
            for key, value in recipe
            if key not in UNHASHED_KEYS
        }
        self._recipe, self._shared = recipe, _hash_with_files(config)
        self._extra_keys = [key for key in config if key not in PER_VARIABLE_KEYS]
        self._extra_files = _list_file_states([config[key] for key in self._extra_keys])
        self._grid_digests: dict[Partition, tuple[dict[str, str], dict[str, str]]] = {}
        self._systems = {
            name: _hash_with_files(_strip_paths(source)) for name, source in recipe.forecasts.items()
        }
        # A model climatology's files, years and days are fingerprinted per case.
        for name, model in recipe.model_climatology.items():
            if model.reforecasts is not None and name in self._systems:
                self._systems[name] = _hash_with_files(
                    {"system": self._systems[name], **_strip_paths(model.reforecasts)}
                )
        # A blend's weights are fingerprinted per case.
        for name, blend in recipe.blends.items():
            self._systems[name] = compute_digest(
                bool(blend.pool), [(part, self._systems.get(part)) for part in blend.parts]
            )

    @property
    def combined(self) -> int:
        """The digest of all settings that affect the values of any source."""
        return compute_digest(self._shared, self._systems)

    def build_definition(
        self,
        variable: StoredVariable,
        pair: PairedFields,
        partition: Partition,
        statistics: list[Statistic],
        sampling: SamplingRules,
    ) -> VariableDefinition:
        """Return the variable's definition, with the content of its grid, regions and fitted thresholds."""
        definition = build_definition(self._recipe, variable, statistics, self._extra_keys)
        versions = dict(definition.statistics)
        for statistic in statistics:
            threshold = str(getattr(statistic, "threshold", ""))
            if fitted := {
                key: batch.values for key, batch in sampling.percentiles.items() if key[0] == threshold
            }:
                versions[statistic.key] += f"fitted {compute_digest(fitted):016x}"
        if is_station_list(pair.truth.grid):
            # The list of stations changes with the files. A case's identity covers the stations that it has.
            return definition.model_copy(update={"content": {"stations": ""}, "statistics": versions})
        if partition not in self._grid_digests:
            self._grid_digests[partition] = _hash_grid(pair.truth.grid, partition)
        content, masks = self._grid_digests[partition]
        regions = {name: entry + masks.get(name, "") for name, entry in definition.regions.items()}
        return definition.model_copy(update={"content": content, "regions": regions, "statistics": versions})

    def compute_content_digests(self, pair: PairedFields, definition: VariableDefinition) -> dict[str, int]:
        """Return each system's digest of all that determines its sums, except for the values of fields."""
        # The definitions of station regions have no masks, so the files that define them are hashed.
        # The stations themselves are hashed for each case, in `verify.engine.station_fingerprints`.
        spatial = (
            _list_file_states([getattr(self._recipe, key) for key in RegionKeys.model_fields])
            if "stations" in definition.content
            else definition.content
        )
        shared = compute_digest(
            pair.variable, pair.truth.source, definition.settings, spatial, self._extra_files
        )
        return {name: compute_digest(shared, name, definition.systems[name]) for name in pair.systems}

    def compute_by_system(self, pair: PairedFields, content_digests: dict[str, int]) -> dict[str, int]:
        """Return each system's digest of `content_digests` and of the settings with which fields are read."""
        truth = pair.truth
        shared = compute_digest(
            self._shared, truth.source, truth.variable, truth.units, truth.accumulation_period
        )
        return {
            name: compute_digest(
                shared,
                content_digests[name],
                self._systems.get(name),
                field.accumulation_period,
                field.cell_method,
            )
            for name, field in pair.systems.items()
        }


def _hash_grid(grid: Grid, partition: Partition) -> tuple[dict[str, str], dict[str, str]]:
    """Return `VariableDefinition.content`, and the digest of each region's points."""
    # Area weights come from trigonometric functions, whose last bits differ between machines.
    weights = (partition.weights / partition.weights.max(initial=1e-300)).astype(np.float32)
    content = {"grid coordinates": compute_digest(grid), "weights": compute_digest(weights)}
    masks = {
        name: f"{compute_digest(find_spans(partition.get_region_mask(index))):016x}"
        for index, name in enumerate(partition.names)
    }
    return {name: f"{digest:016x}" for name, digest in content.items()}, masks


def _strip_paths(value: Any) -> Any:
    """Return the settings of a source, or of a mapping of sources, without the paths."""
    if isinstance(value, SourceConfig):
        return {key: setting for key, setting in value if key != "path"}
    return {name: _strip_paths(item) for name, item in value.items()} if isinstance(value, dict) else value


def _hash_with_files(config: dict[str, Any]) -> int:
    """Hash `config` and the state of every file that it names, such as masks, weights and code."""
    return compute_digest(config, _list_file_states(config))


def _list_file_states(config: Any) -> list[tuple[str, str]]:
    return [
        (path, get_file_state(path)) for text in _iter_strings(config) for path in _list_named_files(text)
    ]


def _iter_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        yield os.fspath(value)
    elif isinstance(value, list | tuple | BaseModel):
        for item in value:
            yield from _iter_strings(item)
    elif isinstance(value, Mapping) and not hasattr(value, "data_vars"):
        yield from _iter_strings(list(value.values()))


def _list_named_files(text: str) -> list[str]:
    if not os.path.isabs(text) or text == os.sep:  # noqa: PTH117
        return []
    # A shapefile has sidecar files with the same stem, and code is named as file.py:function.
    stem = glob.escape(str(Path(text).with_suffix("")))
    patterns = [glob.escape(text), text, glob.escape(text.rpartition(":")[0])]
    if text.lower().endswith(".shp"):
        patterns.append(f"{stem}.*")
    matches = {path for pattern in patterns for path in glob.glob(pattern, recursive=True)}  # noqa: PTH207
    nested_files = {
        f"{directory}/{name}" for path in matches for directory, _, names in os.walk(path) for name in names
    }
    return sorted(nested_files | {path for path in matches if not Path(path).is_dir()})
