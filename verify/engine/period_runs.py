"""Sums a period in several passes, where the systems' remaining files cover different times."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from verify.core.errors import NothingToPairError
from verify.engine.activity import RunActivity
from verify.engine.stored_systems import group_pairable_systems, list_unsummed_ranges
from verify.recipe.schema import Recipe


def sum_period(
    recipe: Recipe, output_directory: Path, compute_sums: Callable[..., RunActivity]
) -> RunActivity:
    """Sum all files in the recipe's period. `compute_sums` takes a recipe and the forecasts `excluded`."""

    def sum_systems(excluded: list[str]) -> RunActivity:
        activity = compute_sums(recipe, excluded=excluded)
        if ranges := list_unsummed_ranges(output_directory):
            for period, absent in ranges:
                extra = compute_sums(
                    recipe.model_copy(update={"period": period}), excluded=[*excluded, *absent]
                )
                activity.summed_count += extra.summed_count
            # This reuses all sums, and makes the recipe with its whole period the latest run again.
            compute_sums(recipe, excluded=excluded)
        return activity

    try:
        return sum_systems([])
    except NothingToPairError as error:
        groups = group_pairable_systems(recipe, output_directory, error)
    # The group of the first system is summed last, so that the report uses its variables.
    *others, activity = (
        sum_systems([name for name in recipe.forecasts if name not in group]) for group in reversed(groups)
    )
    return replace(
        activity,
        stored_systems=[
            name for name in activity.stored_systems if all(name in item.stored_systems for item in others)
        ],
        summed_count=activity.summed_count + sum(item.summed_count for item in others),
        reused_count=activity.reused_count + sum(item.reused_count for item in others),
        groups=groups,
    )
