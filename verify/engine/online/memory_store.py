"""Presents the sums in an evaluator's memory as a store, so that scoring needs no files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from verify.core.errors import InputError, format_list
from verify.engine.online.exports import iter_exports
from verify.engine.online.setup import EvaluatorSetup
from verify.engine.online.state import EvaluatorState
from verify.store.assembly import VariableSums, assemble_sums
from verify.store.identities import FORECAST_HASH, SAMPLE_HASH, TRUTH_HASH, hash_cases
from verify.store.manifest import SUMS_DIRECTORY, Manifest, StoredVariable
from verify.store.parts import SumsBatch
from verify.store.reader import Store
from verify.store.row_selection import select_comparable_rows
from verify.store.variable_union import restrict_variable, unite_variables


class MemoryStore(Store):
    """The union of all systems of an evaluator, under the same-sample rule of an archive."""

    def __init__(self, state: EvaluatorState, setup: EvaluatorSetup) -> None:
        self.path, self.run_id, self.period = Path("The Evaluator", SUMS_DIRECTORY), "in memory", None
        self.fallback_reason = self.incomplete_reason = None
        parts: dict[str, list[StoredVariable]] = defaultdict(list)
        self._batches: dict[str, list[SumsBatch]] = defaultdict(list)
        for variable, batch in iter_exports(state):
            parts[variable.key].append(variable)
            self._batches[variable.key].append(batch)
        variables = list(filter(None, map(_unite_systems, parts.values())))
        systems = list(
            dict.fromkeys(name for group in parts.values() for item in group for name in item.availability)
        )
        if not variables:
            raise InputError(
                f"The systems {format_list(systems)} have no case in common so far. Systems are compared "
                "on the same cases only, so score them on common initial times, or with separate evaluators."
            )
        recipe = setup.restrict_recipe(systems, [item.name for item in variables]).model_dump(mode="json")
        self.manifest = Manifest(recipe=recipe, variables=variables, plan="", shards=1, total_bytes=0)

    def iter_sums(self, subsets: list[StoredVariable]) -> Iterator[VariableSums]:
        return map(self.load_sums, subsets)

    def _assemble(self, variable: StoredVariable, rows: Iterable[tuple[str, SumsBatch]]) -> VariableSums:
        return assemble_sums(variable, rows, match_systems=True)

    def _iter_rows(self, variable: StoredVariable) -> Iterator[tuple[str, SumsBatch]]:
        batches = self._batches[variable.key]
        rows = select_comparable_rows(
            pd.concat(map(_list_identities, range(len(batches)), batches), ignore_index=True)
        )
        for index, batch in enumerate(batches):
            (system,) = batch.identities
            selected = np.sort(rows["fingerprint"][rows["system"] == index].to_numpy())
            yield system, batch.select_rows(system, selected)


def _unite_systems(variables: list[StoredVariable]) -> StoredVariable | None:
    if len(windows := dict.fromkeys(item.window for item in variables)) > 1:
        raise InputError(
            f'The systems give "{variables[0].name}" over different periods ({format_list(windows)}). Give '
            "the Evaluator a period that all of them can fill, like  "
            f'window={{"{variables[0].name}": "24h"}}.'
        )
    return restrict_variable(unite_variables(variables), lambda cases: np.ones(len(cases), bool))


def _list_identities(system_index: int, batch: SumsBatch) -> pd.DataFrame:
    """Return the table that `select_comparable_rows` takes. A row's fingerprint is its index in `batch`."""
    (identities,) = batch.identities.values()
    hashes = {"truth": TRUTH_HASH, "sample": SAMPLE_HASH, "forecast": FORECAST_HASH}
    return pd.DataFrame(
        {
            "system": system_index,
            "time": 0,
            "case": hash_cases(batch.cases),
            "fingerprint": np.arange(len(identities)),
        }
        | {name: identities[:, column] for name, column in hashes.items()}
    )
