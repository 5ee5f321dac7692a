"""Converts the tables of an evaluator to the variables and batches of the store."""

from collections.abc import Iterator

import numpy as np

from verify.core.case_index import CaseIndex
from verify.core.inventory import Inventory
from verify.engine.online.setup import REFERENCE_SYSTEMS
from verify.engine.online.state import EvaluatorState
from verify.engine.online.sum_tables import IDENTITY_KEY, UNOBSERVED, SumsTable
from verify.store.manifest import StoredVariable
from verify.store.parts import SumsBatch
from verify.store.variable_union import PER_RUN_CODES, reindex_variable


def iter_exports(state: EvaluatorState) -> Iterator[tuple[StoredVariable, SumsBatch]]:
    """Yield the rows in memory for each variable and system. A reference baseline comes last."""
    for key in sorted(state.variables, key=lambda key: key[2] in REFERENCE_SYSTEMS):
        table, system = state.get_table(key), key[2]
        if (variable := state.variables[key]).maps and table.axes:
            # Tiles refer to lead times and levels by their index on the variable's axes.
            table.extend_axes(
                CaseIndex.from_product(table.axes[0][:1], variable.lead_times, np.array(variable.levels))
            )
        if (has_row := table.row_indices >= 0).any():
            variable, sums = (
                _describe_table(variable, system, table),
                table.read_rows(table.row_indices[has_row]),
            )
            identities = np.ascontiguousarray(sums.pop(IDENTITY_KEY).hashes).view(np.uint64)
            definition = variable.get_definition()
            yield (
                variable,
                SumsBatch(
                    variable.key,
                    table.list_cases(has_row),
                    {},
                    {(system, name): item for name, item in sums.items()},
                    {system: identities},
                    regions=definition.regions,
                    versions=definition.statistics,
                ),
            )


def _describe_table(variable: StoredVariable, system: str, table: SumsTable) -> StoredVariable:
    """Return `variable` with the axes, availability and inventory of the table's unsaved cases."""
    is_offered = (table.row_indices >= 0) | (table.row_indices == UNOBSERVED)
    init_mask = is_offered.any(axis=(1, 2))
    inits, leads, levels = table.axes[0][init_mask], *table.axes[1:]
    has_row, is_offered = table.row_indices[init_mask] >= 0, is_offered[init_mask]
    assert variable.inventory is not None
    valid_times = table.list_cases(table.row_indices >= 0).valid_time
    truth_times = np.append(np.array(variable.inventory.truth_span, "M8[s]"), valid_times)
    changes = {
        "availability": {system: has_row.any(axis=0).tolist()},
        "inventory": Inventory.from_masks((inits, leads, levels), truth_times, has_row, {system: is_offered}),
        "notes": [note for note in variable.notes if note.code not in PER_RUN_CODES],
    }
    axes = [inits.astype(np.int64), leads.astype(np.int64), levels]
    return reindex_variable(variable, axes).model_copy(update=changes)
