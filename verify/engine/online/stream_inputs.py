"""Attaches the batches of one system to its buffers, and presents those as sources for pairing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from verify.core.accumulation import format_accumulation_period
from verify.core.case_index import NO_LEVEL, format_duration, merge_axes
from verify.core.errors import InputError, format_list
from verify.core.fields import Field
from verify.core.variable_names import is_related
from verify.core.wind_names import add_wind_components
from verify.engine.online.batches import NamedArrays
from verify.engine.online.buffers import FieldBuffer
from verify.engine.online.layouts import BatchLayout, BatchScanner
from verify.engine.online.plans import KeysByBuffer, VariablePlan
from verify.engine.online.setup import EvaluatorSetup
from verify.pairing.derived.variables import collect_derivations
from verify.pairing.source_fields import list_unsplit_variables
from verify.recipe.pairing import TRUTH
from verify.recipe.sources import SourceConfig
from verify.sampling.case_weights import load_case_weights
from verify.sources.opening import OpenedSource

SECONDS_PER_HOUR = 3600


@lru_cache(maxsize=16)
def _list_with_components(variables: tuple[str, ...]) -> list[str]:
    return add_wind_components(list(variables))


@dataclass(eq=False)
class StreamProgress:
    """What updates change in a stream. Values are replaced, not mutated, so a shallow copy is a snapshot."""

    # By source name, variable and accumulation period.
    buffers: dict[tuple[str, str, str], FieldBuffer] = field(default_factory=dict)
    notes: dict[str, OpenedSource] = field(default_factory=dict)  # each streamed source, without fields
    variables: tuple[str, ...] = ()  # those to be scored that have arrived, or that the recipe lists
    plans: dict[str, list[VariablePlan]] = field(default_factory=dict)
    # The variables whose plans are missing or outdated, each with the cause of the last failure to pair it.
    unpaired: dict[str, InputError | None] = field(default_factory=dict)
    required: dict[int, KeysByBuffer] = field(default_factory=dict)  # the inputs of waiting cases, by init
    init_offsets: frozenset[int] = frozenset()  # seconds after the hour, which affect the time tolerance
    truth_times: np.ndarray = field(default_factory=lambda: np.zeros(0, "M8[s]"))  # of a streamed truth
    is_validated: bool = False


class StreamInputs:
    """The scanners and buffers of one system, and of a truth that is passed with its batches."""

    def __init__(self, system: str, setup: EvaluatorSetup) -> None:
        self.system, self.setup, self.recipe = system, setup, setup.build_system_recipe(system)
        self.progress = StreamProgress(variables=tuple(self.recipe.variables or ()))
        self._scanners = {
            system: BatchScanner(system, self.recipe.forecasts[system], is_truth=False),
            TRUTH: BatchScanner(TRUTH, self.recipe.truth, is_truth=True),
        }
        # The variables from which each listed variable can be derived, including itself.
        self._input_names = {variable: [variable] for variable in self.recipe.variables or ()}
        for variable, derivations in collect_derivations(self.recipe).items():
            names = [item.variable for derivation in derivations for item in derivation.inputs]
            self._input_names[variable] = [variable, *names]
        self._listed = self.recipe.variables and add_wind_components(self.recipe.variables)
        names = [name for inputs in self._input_names.values() for name in inputs]
        self._requested = self._listed and add_wind_components([*self._listed, *names])
        self._truth_variables = list(self.recipe.variables or ())
        self._whole_truth: OpenedSource | None = None  # if it determines the variables
        if setup.has_truth_source and not self.recipe.variables:
            name, config = next(iter(self.recipe.sources.items()))
            self._whole_truth = setup.open_source_once(name, config, None, is_truth=True)
            self._truth_variables = list(self._whole_truth.fields)

    def set_time_step(self, seconds: int) -> None:
        scanner = self._scanners[self.system]
        scanner.config = scanner.config.model_copy(update={"time_step": f"{seconds // SECONDS_PER_HOUR}h"})

    @property
    def default_variable(self) -> str | None:
        """The variable of an array that does not name its own."""
        return self._truth_variables[0] if len(self._truth_variables) == 1 else None

    @contextmanager
    def restore_on_error(self) -> Iterator[None]:
        progress = replace(self.progress)
        snapshots = {buffer: dict(vars(buffer)) for buffer in progress.buffers.values()}
        try:
            yield
        except BaseException:
            self.progress = progress
            for buffer, attributes in snapshots.items():
                vars(buffer).clear()
                vars(buffer).update(attributes)
            raise
        finally:
            for scanner in self._scanners.values():
                scanner.release_batch()

    def attach_batches(
        self, forecast: NamedArrays, truth: NamedArrays | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Make the batches readable, and return the forecast's initial times and lead times."""
        if self._whole_truth and self.system not in self.progress.notes:
            unsplit = list_unsplit_variables(self._whole_truth, forecast.variables)
            self._truth_variables = unsplit or list(self._whole_truth.fields)
        progress, variables = self.progress, self._truth_variables
        if truth is not None:
            layout, shift = self._scanners[TRUTH].open_batch(truth, self._requested)
            self._attach_layout(TRUTH, layout, shift, variables or list(layout.source.fields))
            variables = variables or list(progress.notes[TRUTH].variable_names)
        layout, shift = self._scanners[self.system].open_batch(
            forecast, self._requested or _list_with_components(tuple(variables))
        )
        inputs = self._requested or variables
        if not any(name in layout.source.fields or name in layout.source.errors for name in inputs):
            raise InputError(
                f"{layout.source.label} holds {format_list(layout.source.variable_names)}, but "
                f"{format_list(variables)} of the truth is to be verified. If the names differ, give the "
                "Evaluator  "
                f'forecasts={{"{self.system}": {{"rename": {{name in the batch: name in the truth}}}}}}.'
            )
        if arrived := [
            name for name in variables if name in layout.source.fields and name not in progress.variables
        ]:
            progress.variables += tuple(arrived)
        inits = self._attach_layout(self.system, layout, shift, variables)
        offsets = progress.init_offsets.union((inits.astype(np.int64) % SECONDS_PER_HOUR).tolist())
        if offsets != progress.init_offsets or arrived:
            progress.init_offsets = offsets
            self._mark_unpaired(progress.variables)
        if self.recipe.case_weights is not None and len(inits):
            for plan in (plans[0] for plans in progress.plans.values()):
                if len(unweighted := np.setdiff1d(inits, plan.job.sampling.inits)):
                    load_case_weights(self.recipe.case_weights, unweighted)
        leads = [item.field.leads for item in layout.fields]
        return inits, leads[0] if len(leads) == 1 else merge_axes(leads)

    def _attach_layout(
        self, source: str, layout: BatchLayout, shift: np.timedelta64, variables: list[str]
    ) -> np.ndarray:
        progress, has_grown, all_inits = self.progress, False, []
        for variable in (name for name in variables if name in layout.source.errors):
            raise layout.source.errors[variable]
        for batch in layout.fields:
            item, inits = batch.field, batch.cases.init + shift
            key = source, item.variable, format_accumulation_period(item.accumulation_period)
            if key not in progress.buffers:
                config = self._scanners[source].config
                size = (
                    None
                    if source == TRUTH
                    else self.setup.get_ensemble_size(source, has_members=layout.has_members)
                )
                members = tuple(config.members) if config.members else None
                buffer = FieldBuffer(item, len(members) if members else size or item.member_count, members)
                progress.buffers = progress.buffers | {key: buffer}
            is_selected = np.ones(len(inits), bool) if source == TRUTH else self._select_inits(inits)
            if source != TRUTH and self.setup.steps is not None:
                self._check_steps(item)
            has_grown |= progress.buffers[key].attach_batch(batch, shift, is_selected)
            all_inits.append(inits[is_selected])
        if has_grown or source not in progress.notes:
            known = progress.notes.get(source, layout.source)
            merged = replace(
                known,
                fields={},
                errors={},
                level_arrays={} if source == TRUTH else known.level_arrays,
                variable_names=list(dict.fromkeys([*known.variable_names, *layout.source.variable_names])),
                notes=tuple(dict.fromkeys([*known.notes, *layout.source.notes])),
            )
            progress.notes = progress.notes | {source: merged}
            self._mark_unpaired(progress.variables)
        inits = np.concatenate(all_inits) if all_inits else np.zeros(0, "M8[s]")
        inits = np.unique(inits) if len(inits) > 1 else inits
        if source == TRUTH and (
            accumulated := [name for name in progress.variables if self.may_accumulate(name)]
        ):
            # The terms of a truth's accumulation depend on its time axis.
            progress.truth_times = np.union1d(progress.truth_times, inits)
            self._mark_unpaired(accumulated)
        return inits

    def _select_inits(self, inits: np.ndarray) -> np.ndarray:
        is_selected = self.recipe.is_in_period(inits)
        if self.recipe.init_hours:
            is_selected &= np.isin(inits.astype(np.int64) // SECONDS_PER_HOUR % 24, self.recipe.init_hours)
        return is_selected

    def _check_steps(self, item: Field) -> None:
        steps = self.setup.steps
        assert steps is not None
        if len(others := item.leads if item.leads.dtype != steps.dtype else np.setdiff1d(item.leads, steps)):
            raise InputError(
                f'{item.origin}: "{item.variable}" has the lead {format_list(map(format_duration, others))}, '
                "which is not among the Evaluator's  steps. List every lead time that the model produces "
                "there."
            )

    def _mark_unpaired(self, variables: tuple[str, ...] | list[str]) -> None:
        self.progress.unpaired = dict.fromkeys(variables) | self.progress.unpaired

    def list_possible_inputs(self, variable: str) -> list[FieldBuffer]:
        names = add_wind_components(self._input_names.get(variable, [variable]))
        return [
            buffer
            for (_, stored_name, _), buffer in self.progress.buffers.items()
            if any(is_related(name, stored_name) for name in names)
        ]

    def _list_partners(self, buffer: FieldBuffer) -> list[FieldBuffer]:
        """Return the buffers of the system that are inputs of one variable together with `buffer`."""
        groups = filter(lambda inputs: buffer in inputs, map(self.list_possible_inputs, self._input_names))
        return [partner for inputs in groups for partner in inputs if partner.template.source == self.system]

    def may_accumulate(self, variable: str) -> bool:
        if plans := self.progress.plans.get(variable):
            return plans[0].is_accumulated
        fields = [buffer.template for buffer in self.list_possible_inputs(variable)]
        if self.setup.has_truth_source:
            name, config = next(iter(self.recipe.sources.items()))
            truth = self.setup.open_source_once(name, config, self._listed, is_truth=True)
            fields += filter(None, [truth.fields.get(variable)])
        return variable in self.recipe.window or any(
            item.accumulation_period is not None or item.period_variants for item in fields
        )

    def list_buffered_inits(self) -> np.ndarray:
        buffers = [buffer for key, buffer in self.progress.buffers.items() if key[0] == self.system]
        return np.array(sorted({key[0] for buffer in buffers for key in buffer.keys}), "M8[s]")

    def open_source(
        self, name: str, config: SourceConfig, requested: list[str] | None, *, is_truth: bool
    ) -> OpenedSource:
        """Open a source for `open_sources`. A streamed source consists of its buffers."""
        if name not in self.progress.notes:
            return self.setup.open_source_once(name, config, requested, is_truth=is_truth)
        inits, steps = self.list_buffered_inits(), self.setup.steps
        variants: dict[str, list[Field]] = {}
        for (source, variable, _), buffer in self.progress.buffers.items():
            if source != name or not buffer.has_all_members or not buffer.leads:
                continue
            has_variants = sum(key[:2] == (name, variable) for key in self.progress.buffers) > 1
            if is_truth:
                times = [self.progress.truth_times, np.array([key[0] for key in buffer.keys], "M8[s]")]
                if steps is not None and steps.dtype == "m8[s]" and not has_variants:
                    times.append((inits[:, None] + steps).ravel())
                item = buffer.to_field(merge_axes(times))
            else:
                # A derived variable takes the axes of one input, but must wait for the cases of any.
                partners = self._list_partners(buffer)
                leads = {lead for partner in partners for lead in partner.leads}
                if steps is not None:
                    leads.update(steps.astype(int).tolist())
                levels = {level for partner in partners for level in partner.levels} - {NO_LEVEL}
                item = buffer.to_field(
                    inits, () if has_variants else leads, () if NO_LEVEL in buffer.levels else levels
                )
            if len(item.inits):
                variants.setdefault(variable, []).append(item)
        fields = {
            variable: parts[0]
            if len(parts) == 1
            else replace(
                parts[0],
                accumulation_period=None,
                period_variants=tuple(parts),
                leads=merge_axes(part.leads for part in parts),
                levels=merge_axes(part.levels for part in parts),
            )
            for variable, parts in variants.items()
        }
        return replace(self.progress.notes[name], fields=fields)

    def count_incomplete_fields(self) -> dict[str, int]:
        """Return the number of buffered fields that lack members, by variable."""
        counts = {
            variable: sum(len(members) < buffer.member_count for members in buffer.stored.values())
            for (source, variable, _), buffer in self.progress.buffers.items()
            if source == self.system
        }
        return {variable: count for variable, count in counts.items() if count}
