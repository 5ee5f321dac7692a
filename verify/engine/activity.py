"""Counts and describes what a run summed, reused and took from the store."""

from dataclasses import dataclass, field
from pathlib import Path

from verify.core.errors import format_list
from verify.recipe.schema import Recipe
from verify.store.manifest import SUMS_DIRECTORY, Manifest
from verify.store.reader import Store


@dataclass(eq=False)
class RunActivity:
    """What a run did. A field is one system's variable at one initial time, lead time and level."""

    recipe: Recipe  # as it was summed: without the stored systems, and with a period of initial times
    stored_systems: list[str]
    summed_count: int = 0
    reused_count: int = 0
    # The forecasts that were summed together, if the files of all of them have no case in common.
    groups: list[list[str]] = field(default_factory=list)


def describe_activity(
    activity: RunActivity | None, output_directory: Path, scored: Store | None
) -> list[str]:
    """Return sentences on the origin of the `scored` sums. `activity` is None if no input file exists."""
    scored_inits = _list_inits(scored.manifest) if scored else set()
    if activity is None:
        return [f"The inputs are gone: all {len(scored_inits):,} initial times come from stored sums."]
    sentences = [
        f"Summed {activity.summed_count:,} fields, and reused the stored sums of {activity.reused_count:,}."
    ]
    if len(activity.groups) > 1:
        groups = "; ".join(map(format_list, activity.groups))
        sentences.append(f"The systems' files have no case in common, and were summed separately: {groups}.")
    elif count := len(scored_inits - _list_inits(Manifest.read(output_directory / SUMS_DIRECTORY))):
        sentences.append(
            f"{count:,} of {len(scored_inits):,} initial times have no inputs, and come from stored sums."
        )
    if activity.stored_systems:
        cause = "are gone or have no case in common with the truth's" if activity.groups else "are gone"
        sentences.append(
            f"Taken from the store, as their files {cause}: {format_list(activity.stored_systems)}."
        )
    return sentences


def _list_inits(manifest: Manifest) -> set[int]:
    return {time for variable in manifest.variables for time in variable.inits}
