"""Decides which systems a run sums from files, and which it takes from the store instead."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from verify.core.case_index import merge_axes
from verify.core.errors import InputError, NothingToPairError
from verify.pairing.pairs import pair_sources
from verify.pairing.source_fields import open_sources
from verify.recipe.pairing import TRUTH
from verify.recipe.periods import (
    ALL_TIMES,
    PeriodFilter,
    is_relative_period,
    is_valid_time_period,
    resolve_period,
)
from verify.recipe.schema import Recipe
from verify.recipe.sources import SourceConfig
from verify.sources.discovery import find_source_paths
from verify.sources.opening import OpenedSource
from verify.store.archive import Archive, ArchiveStore, open_period
from verify.store.definitions import describe_source_paths
from verify.store.reader import LATEST
from verify.store.source_links import SourceLinks


class NoInputsError(InputError):
    """The files cover no case of the recipe's period. The store may still have its sums."""


class UnpairedInputsError(NoInputsError):
    """No forecast's remaining files can be paired with the truth's."""


@dataclass(frozen=True, eq=False)
class RunInputs:
    recipe: Recipe  # without the stored systems, and with a period of initial times
    sources: dict[str, OpenedSource]
    stored_systems: list[str]


def open_run_inputs(recipe: Recipe, output_directory: Path, excluded: Sequence[str] = ()) -> RunInputs:
    """Open the sources that still have files, except for the forecasts `excluded`.

    Raises:
        NoInputsError: The truth or all forecasts have no file in the period, and the store has them.
        InputError: A source has no file and no stored sums.
    """
    errors = {
        name: error for name, source in recipe.sources.items() if (error := _find_path_error(name, source))
    }
    stored = _list_stored_sources(recipe, output_directory) if errors else set()
    truths = list(recipe.truths) or [TRUTH]
    deleted = [name for name in recipe.forecasts if name in excluded or (name in errors and name in stored)]
    is_truth_deleted = TRUTH in stored and all(name in errors for name in truths)
    if is_truth_deleted or len(deleted) == len(recipe.forecasts):
        raise NoInputsError(str(errors[truths[0] if is_truth_deleted else deleted[0]]))
    remaining = remove_systems(recipe, deleted)
    sources = open_sources(remaining)
    remaining = _resolve_summed_period(remaining, sources)
    outside = [
        name for name in remaining.forecasts if not remaining.is_in_period(_list_inits(sources[name])).any()
    ]
    if remaining.period and outside:
        stored = stored or _list_stored_sources(recipe, output_directory)
        if len(outside := [name for name in outside if name in stored]) == len(remaining.forecasts):
            raise NoInputsError(
                f"period: the files of {', '.join(outside)} have no initial time in the period."
            )
        remaining = remove_systems(remaining, outside)
        sources = {name: source for name, source in sources.items() if name not in outside}
    return RunInputs(remaining, sources, [name for name in recipe.systems if name not in remaining.systems])


def group_pairable_systems(
    recipe: Recipe, output_directory: Path, error: NothingToPairError
) -> list[list[str]]:
    """Split the forecasts, which `error` says cannot all be paired, into groups whose files can.

    A forecast whose files have no case in common with the truth's is in no group, and must be in the store.

    Raises:
        UnpairedInputsError: There is no group, and the store has all forecasts.
        NothingToPairError: Stored sums cannot replace the missing files.
    """
    stored = _list_stored_sources(recipe, output_directory)
    if not stored & recipe.forecasts.keys():
        raise error
    inputs = open_run_inputs(recipe, output_directory)

    def find_pairing_error(names: list[str]) -> NothingToPairError | None:
        removed = [name for name in inputs.recipe.forecasts if name not in names]
        sources = {name: source for name, source in inputs.sources.items() if name not in removed}
        try:
            pair_sources(sources, remove_systems(inputs.recipe, removed))
        except NothingToPairError as group_error:
            return group_error
        return None

    groups: list[list[str]] = []
    for name in inputs.recipe.forecasts:
        if group := next((group for group in groups if not find_pairing_error([*group, name])), None):
            group.append(name)
        elif not (own_error := find_pairing_error([name])):
            groups.append([name])
        elif not stored >= {name, TRUTH}:
            raise own_error
    if not groups:
        raise UnpairedInputsError(str(error))
    return groups


def list_unsummed_ranges(output_directory: Path) -> list[tuple[list[str], list[str]]]:
    """Return what the latest run could not pair because some forecasts have only stored sums of it.

    Each item has a period, and the forecasts to exclude so that the others can be summed in it.
    """
    archive = Archive.from_directory(output_directory, run_id=LATEST)
    if not isinstance(store := open_period(archive, None), ArchiveStore):
        return []
    inventories = {variable.key: variable.inventory for variable in archive.head.variables}
    inits_by_excluded: dict[tuple[str, ...], set[int]] = {}
    for variable in store.manifest.variables:
        if (inventory := inventories[variable.key]) is None:
            continue
        is_observed, with_files = inventory.decode_mask(inventory.truth), {}
        for name in (name for name in inventory.systems if name in archive.head.recipe["forecasts"]):
            has_cases = (inventory.decode_mask(inventory.systems[name]) & is_observed).any(axis=(1, 2))
            with_files[name] = set(np.array(inventory.inits)[has_cases].tolist())
        summed = {name: store.list_summed_inits(variable.key, name) for name in with_files}
        for time in set().union(*(with_files[name] - summed[name] for name in with_files)):
            excluded = tuple(name for name in with_files if time not in with_files[name])
            if excluded and all(time in summed[name] for name in excluded):
                inits_by_excluded.setdefault(excluded, set()).add(time)
    return [
        ([str(np.datetime64(time, "s")) for time in (min(inits), max(inits))], list(excluded))
        for excluded, inits in inits_by_excluded.items()
    ]


def _find_path_error(name: str, source: SourceConfig) -> InputError | None:
    """Return the error of a source none of whose paths has a file."""
    errors = []
    for path in source.path:
        if not isinstance(path, str):
            return None
        try:
            find_source_paths(path, name, any_file=source.function is not None)
        except InputError as error:
            errors.append(error)
    return errors[0] if errors and len(errors) == len(source.path) else None


def _list_stored_sources(recipe: Recipe, output_directory: Path) -> set[str]:
    """Return the sources that the store has sums of, from the paths in `recipe` or from linked ones."""
    names = set()
    with suppress(InputError):
        archive = Archive.from_directory(output_directory, partial=True)
        links = SourceLinks(archive.path)
        for entry in archive.iter_entries_newest_first():
            for variable in entry.manifest.variables:
                if variable.truth in (recipe.truths or [None]):
                    stored_paths = variable.get_definition().sources
                    names |= {
                        name
                        for name, path in describe_source_paths(recipe, variable).items()
                        if name in (TRUTH, *variable.availability)
                        and links.is_same_source(name, stored_paths.get(name), path)
                    }
            if names >= {TRUTH, *recipe.forecasts}:
                break
    return names


def remove_systems(recipe: Recipe, names: list[str]) -> Recipe:
    """Return `recipe` without the forecasts `names` and their blends. The result is only for summing."""
    if not names:
        return recipe
    removed = {*names, *(name for name, blend in recipe.blends.items() if set(blend.parts) & set(names))}
    changes = {
        key: {name: value for name, value in getattr(recipe, key).items() if name not in removed}
        for key in ("forecasts", "blends", "analyses", "probabilities")
    }
    figures = recipe.figures.model_copy(
        update={"systems": [name for name in recipe.figures.systems if name not in removed]}
    )
    baseline = None if recipe.baseline in removed else recipe.baseline
    return recipe.model_copy(update=changes | {"baseline": baseline, "figures": figures})


def _list_inits(source: OpenedSource) -> np.ndarray:
    return merge_axes([np.zeros(0, "M8[s]"), *(field.inits for field in source.fields.values())])


def _resolve_summed_period(recipe: Recipe, sources: dict[str, OpenedSource]) -> Recipe:
    """Return `recipe` with a period of initial times that includes every case that its own can select."""
    period = recipe.period
    if not is_relative_period(period) and not is_valid_time_period(period):
        return recipe.model_copy(update={"period": None}) if period == [ALL_TIMES] else recipe
    assert period is not None
    fields = [field for name in recipe.forecasts for field in sources[name].fields.values()]
    max_lead = max((field.leads.max().astype("m8[s]") for field in fields), default=np.timedelta64(0, "s"))
    if not is_relative_period(period):
        start, end = PeriodFilter(period).get_init_bounds(max_lead)
        return recipe.model_copy(update={"period": [str(start), str(end - 1)]})
    # The period ends with the newest scored initial time, which is known only after pairing.
    last_times = [
        inits[-1] for name in (TRUTH, *recipe.forecasts) if len(inits := _list_inits(sources[name]))
    ]
    if not last_times:
        return recipe.model_copy(update={"period": None})
    start, _ = PeriodFilter(resolve_period(period, min(last_times) - max_lead)).get_init_bounds(max_lead)
    return recipe.model_copy(update={"period": [str(start), str(max(last_times))]})
