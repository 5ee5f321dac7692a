"""Adds sums to a store without a run. Any number of processes can append at once, with no lock."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from verify.core.atomic_io import flush_file
from verify.core.errors import InputError
from verify.core.hashing import compute_digest
from verify.core.inventory import Inventory
from verify.recipe.schema import Recipe
from verify.store.definitions import build_definition, iter_definition_differences
from verify.store.identities import compute_content_fingerprints
from verify.store.index_entries import IndexEntry, get_next_time, list_entry_files
from verify.store.manifest import SUMS_DIRECTORY, Manifest, StoredVariable
from verify.store.parts import SumsBatch
from verify.store.variable_union import unite_variables
from verify.store.writer import PartWriter


def append_sums(
    output_directory: Path,
    recipe: Recipe,
    batches: Iterable[tuple[StoredVariable, SumsBatch]],
    tiles: Mapping[str, list[int]] | None = None,
) -> None:
    """Store `batches`, so that a report of the directory includes them.

    The parts are written before the index entry, so a killed process adds all of the batches or none.

    Args:
        output_directory: The directory, which is created if necessary.
        recipe: The recipe under which the sums are reported. Its sources are not opened.
        batches: The sums, each with a variable that describes at least its cases and systems. A batch
            needs `identities` for each system. Its fingerprints, regions and versions are ignored.
        tiles: The fingerprints of map tiles of these cases that are already written, by tile key.

    Raises:
        InputError: A variable's definition differs from that of the sums that were last appended.
    """
    sums_directory = output_directory / SUMS_DIRECTORY
    writer = PartWriter(sums_directory)
    variables: dict[str, list[StoredVariable]] = {}
    fingerprints: dict[str, list[np.ndarray]] = {}
    for variable, batch in batches:
        definition = variable.definition or build_definition(recipe, variable)
        # The caller decides what belongs to a system, so the paths of its sources are not compared.
        definition = definition.model_copy(update={"sources": {}})
        inventory = variable.inventory or _build_inventory(variable, batch)
        variables.setdefault(variable.key, []).append(
            variable.model_copy(update={"definition": definition, "inventory": inventory})
        )
        shared = compute_digest(variable.key, definition.settings, definition.content)
        by_system = {
            name: compute_content_fingerprints(compute_digest(shared, name), batch.cases, identities)
            for name, identities in batch.identities.items()
        }
        fingerprints.setdefault(variable.key, []).extend(by_system.values())
        labels = {"regions": definition.regions, "versions": definition.statistics, "input_fingerprints": {}}
        writer.add_sums(replace(batch, fingerprints=by_system, **labels))  # type: ignore[arg-type]
    if not variables:
        return
    united = [_unite_batch_variables(group) for group in variables.values()]
    _check_definitions(sums_directory, united)
    writer.flush_parts()
    for path in writer.written_paths:
        flush_file(path)
    config = recipe.model_dump(mode="json") | {"variables": list(dict.fromkeys(item.name for item in united))}
    manifest = Manifest(
        recipe=config,
        variables=united,
        plan="",
        shards=1,
        total_bytes=0,
        started=get_next_time(sums_directory),
    )
    distinct = {key: np.unique(np.concatenate(arrays)) for key, arrays in fingerprints.items()}
    distinct |= {key: np.unique(np.array(values, np.uint64)) for key, values in (tiles or {}).items()}
    IndexEntry.from_fingerprints("added", manifest, distinct).write(sums_directory)


def _unite_batch_variables(variables: list[StoredVariable]) -> StoredVariable:
    definitions = [variable.get_definition() for variable in variables]
    changes = {
        field: {key: value for definition in definitions for key, value in getattr(definition, field).items()}
        for field in ("regions", "statistics", "systems")
    }
    united = {
        field: {key: value for variable in variables for key, value in getattr(variable, field).items()}
        for field in ("regions", "statistics")
    }
    definition = definitions[-1].model_copy(update=changes)
    return unite_variables(variables).model_copy(update=united | {"definition": definition})


def _build_inventory(variable: StoredVariable, batch: SumsBatch) -> Inventory:
    mask = np.zeros(variable.shape, bool)
    mask[variable.locate_cases(batch.cases)[1]] = True
    axes = (variable.init_times, variable.lead_times, np.array(variable.levels))
    return Inventory.from_masks(axes, batch.cases.valid_time, mask, dict.fromkeys(batch.identities, mask))


def _check_definitions(sums_directory: Path, variables: list[StoredVariable]) -> None:
    for file in list_entry_files(sums_directory)[-1:]:
        stored = {variable.key: variable for variable in file.read(fingerprints=False).manifest.variables}
        for variable in (variable for variable in variables if variable.key in stored):
            for difference in iter_definition_differences(stored[variable.key], variable):
                raise InputError(
                    f'{sums_directory.parent}: the new sums of "{variable.name}" cannot be added to the '
                    f"stored ones, because {difference}. Choose another output directory."
                )
