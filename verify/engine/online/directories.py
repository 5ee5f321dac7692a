"""Saves an evaluator's sums to an output directory, and finds the cases that the directory already has."""

import time
from pathlib import Path

import numpy as np

from verify.core.atomic_io import write_atomically
from verify.core.output_directory import OUTPUT_FILES, OutputDirectory
from verify.engine.online.exports import iter_exports
from verify.engine.online.setup import EvaluatorSetup
from verify.engine.online.state import EvaluatorState
from verify.engine.online.sum_tables import SAVED
from verify.recipe.schema import Recipe
from verify.store.appending import append_sums
from verify.store.definitions import BASE_SETTING_KEYS
from verify.store.grid_serialization import serialize_grid
from verify.store.index_entries import list_entry_files
from verify.store.manifest import SUMS_DIRECTORY
from verify.store.tile_layout import get_tile_filename, get_tile_key
from verify.store.variable_union import CaseMasks
from verify.store.writer import PART_BYTES

# Each save writes new files. The interval is a quarter of the elapsed time, within these bounds.
SAVE_INTERVAL_SECONDS = (10.0, 600.0)
# A stored case is scored again if it was computed with other values of these keys.
SUMS_KEYS = (
    *BASE_SETTING_KEYS,
    *("metrics", "regions", "terrain", "conditions", "units", "window", "maps"),
    *("climatology", "model_climatology"),
)


class SumsDirectory:
    """An output directory, which other evaluators may be writing to at the same time."""

    def __init__(self, path: Path, setup: EvaluatorSetup) -> None:
        OutputDirectory(path).check_overwrite(OUTPUT_FILES)
        self.path, self._setup = path, setup
        self._tile_fingerprints: dict[str, list[int]] = {}  # written, but not yet in the index
        self._start_time = self._last_save_time = time.monotonic()

    def read_saved_cases(self) -> EvaluatorState:
        """Return a state with no sums, in which the stored cases are marked as saved."""
        state, config = EvaluatorState(), self._setup.recipe.model_dump(mode="json")
        # An older manifest lacks the keys that were added later.
        defaults = Recipe.model_construct().model_dump(mode="json", include=set(SUMS_KEYS), warnings=False)
        for file in list_entry_files(self.path / SUMS_DIRECTORY):
            manifest = file.read().manifest
            if any(manifest.recipe.get(key, defaults[key]) != config[key] for key in SUMS_KEYS):
                continue
            for variable in manifest.variables:
                if variable.inventory is None or not variable.inits:
                    continue
                masks = CaseMasks.from_inventories([variable.inventory])
                cases = masks.list_cases(variable.lead_unit)
                for system, mask in masks.systems.items():
                    # A run sums only the cases that all its systems have.
                    is_scored = mask & (masks.paired if file.kind == "run" else masks.truth)
                    table = state.get_table((variable.name, variable.truth, system))
                    table.set_states(cases[is_scored.ravel()], SAVED)
                    table.is_accumulated |= variable.window is not None
                    if file.kind != "run":
                        table.mark_unobserved(cases[(mask & ~masks.truth).ravel()])
        return state

    def list_systems(self) -> list[str]:
        entries = (file.read() for file in list_entry_files(self.path / SUMS_DIRECTORY))
        return [name for entry in entries for item in entry.manifest.variables for name in item.availability]

    def is_save_due(self, state: EvaluatorState) -> bool:
        interval = np.clip((self._last_save_time - self._start_time) / 4, *SAVE_INTERVAL_SECONDS)
        byte_count = sum(table.nbytes for table in state.tables.values())
        return byte_count > PART_BYTES or time.monotonic() - self._last_save_time > interval

    def write_tiles(self, state: EvaluatorState) -> None:
        """Move the tiles of `state` to files, which the next save lists in the index."""
        sums_directory = self.path / SUMS_DIRECTORY
        while state.tiles:
            tile, key = state.tiles[0], get_tile_key(state.tiles[0].variable_key)
            if not (sums_directory / tile.grid_file).exists():
                with write_atomically(sums_directory / tile.grid_file) as file:
                    serialize_grid(tile.grid)[1].to_netcdf(file, engine="netcdf4")
            with write_atomically(sums_directory / get_tile_filename(key, tile.fingerprint)) as file:
                file.write_bytes(tile.content)
            self._tile_fingerprints.setdefault(key, []).append(tile.fingerprint)
            del state.tiles[0]

    def save_sums(self, state: EvaluatorState) -> None:
        """Append the rows of `state` to the store, and release their memory."""
        if exports := list(iter_exports(state)):
            systems = list(dict.fromkeys(name for variable, _ in exports for name in variable.availability))
            recipe = self._setup.restrict_recipe(systems, [variable.name for variable, _ in exports])
            self.write_tiles(state)
            append_sums(self.path, recipe, exports, self._tile_fingerprints)
            self._tile_fingerprints = {}
            for table in state.tables.values():
                table.mark_rows_saved()
        self._last_save_time = time.monotonic()
