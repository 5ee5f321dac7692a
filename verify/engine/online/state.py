"""The sums of an evaluator, and the changes that one update makes to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from verify.core.case_index import NO_LEVEL, CaseIndex, is_monthly
from verify.core.errors import InputError
from verify.engine.incremental import BlockFields
from verify.engine.online.buffers import list_case_keys
from verify.engine.online.plans import VariablePlan
from verify.engine.online.shared_gaps import MaskKey, RecentCases, SharedGaps
from verify.engine.online.sum_tables import (
    IDENTITY_KEY,
    NOT_RECEIVED,
    SAVED,
    UNOBSERVED,
    SumsTable,
    SystemSums,
)
from verify.engine.online.tiles import StreamedTile, iter_tiles
from verify.metrics.base import Sums
from verify.store.manifest import StoredVariable

# The variable, the name of the truth if the recipe has several, and the system.
TableKey = tuple[str, str | None, str]


@dataclass(eq=False)
class EvaluatorState:
    """The sums that an `Evaluator` holds. It can be pickled, and merged into another evaluator's state."""

    tables: dict[TableKey, SumsTable] = field(default_factory=dict)
    # The metadata of each table, whose axes are those of the batch on which it was last paired.
    variables: dict[TableKey, StoredVariable] = field(default_factory=dict)
    # For each table, a digest of the grid, weights, regions, units and period. Compared systems must agree.
    sample_digests: dict[TableKey, int] = field(default_factory=dict)
    tiles: list[StreamedTile] = field(default_factory=list)  # those that are not written yet

    def list_systems(self) -> list[str]:
        """Return the systems that have sums in memory."""
        return list(
            dict.fromkeys(key[2] for key, table in self.tables.items() if (table.row_indices >= 0).any())
        )

    def list_cases(self, system: str) -> pd.DataFrame:
        """Return the cases that were received from `system`, with a level of NaN for a surface variable."""
        frames = []
        for key, table in [(("", None, system), SumsTable()), *self.tables.items()]:
            if key[2] == system:
                cases = table.list_cases(table.row_indices != NOT_RECEIVED)
                levels = np.where(cases.level == NO_LEVEL, np.nan, cases.level)
                leads = cases.lead.astype(int) if is_monthly(cases.lead) else cases.lead
                frames.append(
                    pd.DataFrame({"variable": key[0], "init": cases.init, "lead": leads, "level": levels})
                )
        return pd.concat(frames[1:] or frames).drop_duplicates(ignore_index=True)

    def has_forecast(
        self, system: str, init: np.datetime64, leads: np.ndarray, variables: Sequence[str]
    ) -> bool:
        """Return whether `system` has `init` at `leads` for `variables` and all its other variables."""
        keys = [key for key, table in self.tables.items() if key[2] == system and table.axes]
        if not keys or set(variables) - {key[0] for key in keys}:
            return False
        for key in keys:
            table, expected = self.tables[key], leads
            if table.is_accumulated:
                # The first lead times complete no accumulation period.
                expected = leads[np.isin(leads, table.axes[1]) | (leads == leads[-1])]
            cases = CaseIndex.from_product(np.array([init], "M8[s]"), expected, table.axes[2])
            if leads.dtype != table.axes[1].dtype or (table.get_states(cases) == NOT_RECEIVED).any():
                return False
        return True

    def get_table(self, key: TableKey) -> SumsTable:
        if key not in self.tables:
            self.tables[key] = SumsTable()
        return self.tables[key]

    def check_comparable(self, key: TableKey, variable: StoredVariable, digest: int) -> None:
        """Raise InputError if another system was scored on other points or in other units."""
        for other_key, other in self.variables.items():
            if other_key[:2] == key[:2] and self.sample_digests[other_key] != digest:
                raise InputError(
                    f'"{key[0]}" of {key[2]} would be scored on the {variable.grid} in {variable.units}, but '
                    f"{other_key[2]} is scored on the {other.grid} in {other.units}, or with other regions "
                    "or weights. Use the same recipe keys, and fix one grid for all systems, like  "
                    'regrid={"to": "truth"}  or  regrid={"to": "1.5"}.'
                )

    def merge_state(self, other: "EvaluatorState") -> None:
        """Add the cases of `other` that this state lacks. After an error, nothing has changed."""
        for key, variable in other.variables.items():
            self.check_comparable(key, variable, other.sample_digests[key])
            shapes = [state.tables[key].shapes for state in (self, other) if key in state.tables]
            if key in self.variables and (
                self.variables[key].window != variable.window
                or (len(shapes) == 2 and all(shapes) and shapes[0] != shapes[1])
            ):
                raise InputError(
                    f'The states have different metrics, windows or ensemble sizes for "{key[0]}" of '
                    f"{key[2]}. "
                    "Create all evaluators with the same arguments."
                )
        for key, table in other.tables.items():
            self.get_table(key).merge_table(table)
        self.variables = other.variables | self.variables
        self.sample_digests = other.sample_digests | self.sample_digests


def get_table_key(plan: VariablePlan, system: str | None = None) -> TableKey:
    return plan.job.metadata.name, plan.job.metadata.truth, system or plan.system


@dataclass(eq=False)
class StateChanges:
    """Collects the changes of one update, which take effect only when nothing else can fail."""

    state: EvaluatorState
    gaps: SharedGaps
    copies_fields: bool  # whether the scored fields are kept, in case a later system has gaps
    _recent: list[RecentCases] = field(default_factory=list)
    _new_masks: dict[MaskKey, bytes] = field(default_factory=dict)
    _actions: list[Callable[[], None]] = field(default_factory=list)
    _discarded_leads: dict[TableKey, np.ndarray] = field(default_factory=dict)

    def commit(self, system: str, inits: np.ndarray) -> None:
        """Score again the recent cases whose sample the gaps of `system` reduce, and apply all changes."""
        for recent, cases in self.gaps.iter_outdated_cases(system, self._new_masks):
            with recent.restore_fields():
                scored = cases[~self.find_unscored(recent.plan, cases)]
                for group, systems in _group_by_systems(recent.plan, scored) if len(scored) else ():
                    fields = BlockFields.from_cases(recent.plan.job, group, systems)
                    fields = self.gaps.apply_masks(fields, self._new_masks)
                    self._add_case_sums(recent.plan, fields, is_revision=True)
        for action in self._actions:
            action()
        self.gaps.record_update(system, inits, self._recent, self._new_masks)

    def define_variable(self, plan: VariablePlan) -> None:
        keys = [get_table_key(plan, system) for system in plan.job.pair.systems]
        self.state.check_comparable(keys[0], plan.job.metadata, plan.sample_digest)
        self._actions += [
            partial(self.state.variables.update, dict.fromkeys(keys, plan.job.metadata)),
            partial(self.state.sample_digests.update, dict.fromkeys(keys, plan.sample_digest)),
        ]

    def find_unscored(self, plan: VariablePlan, cases: CaseIndex) -> np.ndarray:
        key = get_table_key(plan)
        if key not in self.state.tables:
            return np.ones(len(cases), bool)
        states = self.state.tables[key].get_states(cases)
        is_unscored = (states == NOT_RECEIVED) | (states == UNOBSERVED)
        if key in self._discarded_leads:
            is_unscored |= np.isin(cases.lead, self._discarded_leads[key])
        return is_unscored

    def discard_leads(self, plan: VariablePlan, leads: np.ndarray) -> bool:
        """Discard the sums at `leads`, or return False if the fields to recompute them are gone."""
        key = get_table_key(plan)
        if not len(leads) or key not in self.state.tables:
            return True
        table = self.state.tables[key]
        cases = table.list_cases((table.row_indices >= 0) | (table.row_indices == SAVED))
        cases = cases[np.isin(cases.lead, leads)]
        buffered_inits = {item[0] for buffer in plan.inputs for item in buffer.keys}
        if len(cases) and (
            (table.get_states(cases) == SAVED).any()
            or any(item[0] not in buffered_inits for item in list_case_keys(cases))
        ):
            return False
        for system in plan.job.pair.systems:
            self._actions.append(partial(self._discard_rows, get_table_key(plan, system), leads))
        self._discarded_leads[key] = leads
        return True

    def _discard_rows(self, key: TableKey, leads: np.ndarray) -> None:
        self.state.get_table(key).discard_leads(leads)

    def add_unobserved(
        self, variable: str, system: str, cases: CaseIndex, plan: VariablePlan | None = None
    ) -> None:
        key = get_table_key(plan) if plan else (variable, None, system)
        self._actions.append(lambda: self.state.get_table(key).mark_unobserved(cases))

    def add_sums(self, plan: VariablePlan, cases: CaseIndex) -> None:
        for group, systems in _group_by_systems(plan, cases):
            fields = self.gaps.apply_masks(BlockFields.from_cases(plan.job, group, systems), {})
            self._new_masks |= self.gaps.find_new_masks(fields, plan.system)
            self._add_case_sums(plan, fields, is_revision=False)
        if self.copies_fields and (recent := self.gaps.copy_fields(plan, cases)):
            self._recent.append(recent)

    def add_tiles(self, plan: VariablePlan, cases: CaseIndex) -> None:
        for group, systems in _group_by_systems(plan, cases):
            self._actions.append(
                partial(self.state.tiles.extend, list(iter_tiles(plan.job, group, tuple(systems))))
            )

    def _add_case_sums(self, plan: VariablePlan, fields: BlockFields, *, is_revision: bool) -> None:
        sums, identities = fields.compute_sums(), fields.compute_identities()
        for system in fields.systems:
            key = get_table_key(plan, system)
            system_sums = {name: item for (owner, name), item in sums.items() if owner == system}
            system_sums[IDENTITY_KEY] = Sums(hashes=identities[system].view(np.float64))
            if key in self.state.tables:
                self.state.tables[key].check_shapes(system_sums, f'"{key[0]}" of {system}')
            self._actions.append(partial(self._add_rows, key, fields.cases, system_sums, is_revision))

    def _add_rows(self, key: TableKey, cases: CaseIndex, sums: SystemSums, is_revision: bool) -> None:
        table = self.state.get_table(key)
        table.add_rows(cases, sums, is_revision=is_revision)
        table.is_accumulated = self.state.variables[key].window is not None


def _group_by_systems(plan: VariablePlan, cases: CaseIndex) -> list[tuple[CaseIndex, list[str]]]:
    """Split `cases` by whether a reference baseline has them, since it is scored together with the system."""
    systems = plan.job.pair.systems
    reference = next((name for name in systems if name != plan.system), None)
    if reference is None:
        return [(cases, [plan.system])]
    has_reference = systems[reference].reader.has_cases(cases) & np.isin(cases.lead, systems[reference].leads)
    groups = ((has_reference, [plan.system, reference]), (~has_reference, [plan.system]))
    return [(cases[mask], names) for mask, names in groups if mask.any()]
