"""Links a source's new path to its old ones, on request or if the stored sums show the same values."""

import numpy as np
import pandas as pd

from verify.core.errors import InputError, suggest_alternative
from verify.recipe.pairing import TRUTH
from verify.store.archive import Archive
from verify.store.day_ranges import InitDayRange
from verify.store.identities import UNKNOWN_HASH
from verify.store.index_entries import IndexEntry
from verify.store.manifest import StoredVariable
from verify.store.parts import list_parts, select_parts
from verify.store.row_selection import read_row_table, select_newest_rows
from verify.store.source_links import SourceLinks, write_source_link


def link_sources(archive: Archive, same_sources: list[str]) -> None:
    """Link the paths of `same_sources`, and of the sources that were only moved."""
    if same_sources:
        _link_all_paths(archive, same_sources)
    _link_moved_sources(archive)


def _link_all_paths(archive: Archive, names: list[str]) -> None:
    """Link every path that the sources `names` have had. "truth" names all truths."""
    manifests = [archive.head, *(entry.manifest for entry in archive.read_entries(InitDayRange()))]
    sources = [variable.get_definition().sources for manifest in manifests for variable in manifest.variables]
    for name in names:
        if not (paths := [by_name[name] for by_name in sources if name in by_name]):
            valid_names = dict.fromkeys(key for by_name in sources for key in by_name)
            raise InputError(
                f'same_source: "{name}" is not a source. {suggest_alternative(name, valid_names)}'
            )
        write_source_link(archive.path, name, paths)


def _link_moved_sources(archive: Archive) -> None:
    """Link each source of the run to an earlier path with the same values in all cases that both have."""
    if not archive.is_run_head or (run := archive.run_entry) is None:
        return
    links, heads = SourceLinks(archive.path), {variable.key: variable for variable in run.manifest.variables}
    comparisons: dict[tuple[str, str, str], list[np.ndarray]] = {}
    for entry in archive.read_entries(run.day_range):
        for variable in (variable for variable in entry.manifest.variables if variable.key in heads):
            old_paths, new_paths = (item.get_definition().sources for item in (variable, heads[variable.key]))
            for name in old_paths.keys() & new_paths.keys():
                if not links.is_same_source(name, old_paths[name], new_paths[name]):
                    old, new = (
                        _read_hashes(archive, item, heads[variable.key], name) for item in (entry, run)
                    )
                    shared = old.index.intersection(new.index)
                    is_equal = old[shared].to_numpy() == new[shared].to_numpy()
                    comparisons.setdefault((name, old_paths[name], new_paths[name]), []).append(is_equal)
    for (name, *paths), results in comparisons.items():
        if (is_equal := np.concatenate(results)).size and is_equal.all():
            write_source_link(archive.path, name, paths)


def _read_hashes(archive: Archive, entry: IndexEntry, variable: StoredVariable, name: str) -> pd.Series:
    """Return the known content hashes of the source `name` in the rows of `entry`, by case."""
    column, key = "truth" if name == TRUTH else "forecast", variable.key
    if key not in entry.fingerprints:
        return pd.Series([], dtype=np.uint64)
    systems = variable.availability if name == TRUTH else [name]
    paths = select_parts(list_parts(archive.path)[key], InitDayRange.from_times(variable.init_times))
    table, _ = read_row_table(paths, dict.fromkeys(systems, (entry.fingerprints[key], entry.times[key])))
    table = select_newest_rows(table[table[column] != UNKNOWN_HASH].assign(system=0))
    return table.set_index("case")[column]
