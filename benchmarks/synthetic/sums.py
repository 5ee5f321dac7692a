"""Synthetic sums of errors, for the steps that follow the store."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

from verify.core.case_index import CaseIndex
from verify.metrics.base import SAMPLE_KEY, Sums
from verify.metrics.continuous import PointErrors
from verify.recipe.loading import make_recipe
from verify.store.appending import append_sums
from verify.store.identities import hash_cases
from verify.store.manifest import StoredVariable
from verify.store.parts import SumsBatch
from verify.store.reader import VariableSums

DAY_SECONDS = 86_400


def make_store_recipe(systems, **keys):
    """Return a recipe whose sources are never opened. The first of several systems is the baseline."""
    sources = {"truth": "truth.nc", "forecasts": {system: f"{system}.nc" for system in systems}}
    baseline = {"baseline": systems[0]} if len(systems) > 1 else {}
    return make_recipe(sources | baseline | {"metrics": ["rmse"]} | keys, Path.cwd())


def make_stored_variable(systems, shape, first_day=0, number=0):
    """Describe daily runs with daily lead times. `shape` is (init, lead, level, region)."""
    init_count, lead_count, level_count, region_count = shape
    return StoredVariable(
        name=f"variable {number}",
        key=f"{number:016x}",
        units="K",
        grid="synthetic",
        inits=[DAY_SECONDS * (first_day + day) for day in range(init_count)],
        leads=[DAY_SECONDS * (day + 1) for day in range(lead_count)],
        lead_unit="s",
        levels=[float(level + 1) for level in range(level_count)],
        regions={f"region {index}": 1.0 for index in range(region_count)},
        availability=dict.fromkeys(systems, [[True] * level_count] * lead_count),
        statistics={PointErrors().key: {}},
        notes=[],
    )


def make_error_sums(errors_by_system):
    """Return the sums of cases that each have one point with the given positive error."""
    sums = {}
    for system, errors in errors_by_system.items():
        ones, zeros = np.ones_like(errors), np.zeros_like(errors)
        sums[system, SAMPLE_KEY] = Sums(
            weight=ones, truth_weight=ones, members=ones, lacking=zeros, infinite=zeros
        )
        sums[system, PointErrors().key] = Sums(weight=ones, signed=errors, absolute=errors, squared=errors**2)
    return sums


def make_memory_store(errors_by_system):
    """Return a stand-in for a store, from (init, lead, level, region) errors."""
    variable = make_stored_variable(errors_by_system, next(iter(errors_by_system.values())).shape)

    def iter_sums(subsets):
        for subset in subsets:
            index = np.ix_(
                *(
                    np.isin(getattr(variable, axis), getattr(subset, axis))
                    for axis in ("inits", "leads", "levels")
                )
            )
            errors = {system: values[index] for system, values in errors_by_system.items()}
            yield VariableSums(subset, make_error_sums(errors))

    return SimpleNamespace(
        manifest=SimpleNamespace(variables=[variable]), incomplete_reason=None, iter_sums=iter_sums
    )


def write_store(directory, rng, month_count, variable_count, level_count, region_count):
    """Append 30 daily runs of two systems and 20 lead times to a store, `month_count` times."""
    systems, shape = ["baseline", "model"], (30, 20, level_count, region_count)
    limits = np.linspace(-90, 90, region_count + 1).tolist()
    regions = {f"region {index}": {"lat": limits[index : index + 2]} for index in range(region_count)}
    recipe = make_store_recipe(systems, regions=regions)

    def make_batch(month, number):
        variable = make_stored_variable(systems, shape, 18_000 + 30 * month, number)
        cases = CaseIndex.from_product(
            np.array(variable.inits, "M8[s]"), np.array(variable.leads, "m8[s]"), np.array(variable.levels)
        )
        sums = make_error_sums(
            {system: rng.lognormal(0, 0.1, (len(cases), region_count)) for system in systems}
        )
        identities = dict.fromkeys(systems, np.column_stack([hash_cases(cases)] * 3))
        return variable, SumsBatch(variable.key, cases, {}, sums, identities)

    for month in range(month_count):
        append_sums(directory, recipe, [make_batch(month, number) for number in range(variable_count)])
    return directory
