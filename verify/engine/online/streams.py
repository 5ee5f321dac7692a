"""Scores the batches of one system: buffers what is incomplete, and sums each case as soon as it can."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from verify.core.accumulation import AccumulationPeriod
from verify.core.case_index import CaseIndex, format_duration
from verify.core.diagnostics import collect_diagnostics
from verify.core.errors import InputError, NothingToPairError, format_list
from verify.core.fields import Field
from verify.engine.jobs import build_pair_jobs
from verify.engine.memory import estimate_block_memory
from verify.engine.online.batches import NamedArrays
from verify.engine.online.buffers import FieldBuffer, list_case_keys
from verify.engine.online.plans import KeysByBuffer, VariablePlan, build_variable_plans, record_requests
from verify.engine.online.retention import release_fields
from verify.engine.online.setup import EvaluatorSetup
from verify.engine.online.shared_gaps import SharedGaps
from verify.engine.online.state import EvaluatorState, StateChanges
from verify.engine.online.stream_inputs import StreamInputs, StreamProgress
from verify.engine.online.time_steps import TimeStepTracker
from verify.pairing.pairs import pair_sources
from verify.pairing.selection import select_leads, select_levels
from verify.pairing.source_fields import open_sources
from verify.recipe.pairing import TRUTH
from verify.sampling.case_weights import load_case_weights
from verify.sources.model_outputs import UnknownTimeStepError

# The working memory of one call of the kernels. A larger batch is scored in several blocks.
BLOCK_BYTES = 256 * 2**20


class SystemStream:
    """Pairs and scores the inputs of one system. Its sums are in an `EvaluatorState`."""

    def __init__(self, system: str, setup: EvaluatorSetup) -> None:
        self.inputs = StreamInputs(system, setup)
        self.system, self.setup, self.recipe = system, setup, self.inputs.recipe
        self.time_step_tracker: TimeStepTracker | None = None  # only for batches that lack a time step

    @property
    def progress(self) -> StreamProgress:
        return self.inputs.progress

    def score_batch(
        self, forecast: NamedArrays, truth: NamedArrays | None, state: EvaluatorState, gaps: SharedGaps
    ) -> None:
        """Add the sums of the cases that the batch completes to `state`. An error changes nothing."""
        if self.time_step_tracker is None:
            with suppress(UnknownTimeStepError):
                self._score_arrays(forecast, truth, state, gaps)
                return
            self.time_step_tracker = TimeStepTracker(self.system, self.setup.buffer_bytes)
        batches, errors = self.time_step_tracker.submit_batch(forecast, truth), []
        if self.time_step_tracker.time_step:
            self.inputs.set_time_step(self.time_step_tracker.time_step)
        for batch in batches:
            try:
                self._score_arrays(*batch, state, gaps)
            except InputError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _score_arrays(
        self, forecast: NamedArrays, truth: NamedArrays | None, state: EvaluatorState, gaps: SharedGaps
    ) -> None:
        with self.inputs.restore_on_error():
            inits, leads = self.inputs.attach_batches(forecast, truth)
            batch_inits, batch_bytes = inits, sum(item.values.nbytes for item in forecast.variables.values())
            changes = StateChanges(state, gaps, gaps.should_copy_fields(self.system, inits, batch_bytes))
            if self.progress.unpaired:
                inits, leads = self.inputs.list_buffered_inits(), None
            updated_inits = set(inits.astype(np.int64).tolist())
            if not updated_inits.isdisjoint(self.progress.required):
                leads = None
            self.progress.required = {
                init: inputs for init, inputs in self.progress.required.items() if init not in updated_inits
            }
            if self.progress.unpaired:
                self._pair_variables(inits, changes)
            for variable, plans in self.progress.plans.items():
                for plan in () if variable in self.progress.unpaired else plans:
                    waiting = self._score_ready_cases(plan, inits, leads, changes)
                    for init in np.unique(waiting.init) if len(waiting) else ():
                        self._require_fields(init, plan.find_inputs(waiting[waiting.init == init]))
            self._release_fields()
            changes.commit(self.system, batch_inits)

    def _require_fields(self, init: np.datetime64, inputs: KeysByBuffer) -> None:
        required = self.progress.required.setdefault(int(init.astype(np.int64)), {})
        for buffer, keys in inputs.items():
            if buffered := keys & buffer.keys:
                required[buffer] = required.get(buffer, set()) | buffered
        if not required:
            del self.progress.required[int(init.astype(np.int64))]

    def _pair_variables(self, inits: np.ndarray, changes: StateChanges) -> None:
        """Rebuild the outdated plans from the axes that are known now."""
        progress = self.progress
        sources = open_sources(self.recipe, self.inputs.open_source)
        plans, unpaired = dict(progress.plans), dict(progress.unpaired)
        for variable in progress.unpaired:
            for source in (source for source in sources.values() if variable in source.errors):
                raise source.errors[variable]
            if (item := sources[self.system].fields.get(variable)) is None:
                continue
            if TRUTH in progress.notes and variable not in sources[TRUTH].fields:
                continue
            try:
                if item.is_truth and self.inputs.may_accumulate(variable):
                    raise NothingToPairError(f'{item.origin}: "{variable}" has only the lead time 0.')
                plans[variable] = build_variable_plans(
                    variable,
                    sources,
                    self.recipe,
                    self.setup,
                    list(progress.buffers.values()),
                    progress.variables,
                )
            except NothingToPairError as error:
                # Without its traceback, which would keep the batch alive.
                unpaired[variable] = InputError(str(error))
                if not self.inputs.may_accumulate(variable):
                    self._record_unobserved(item, inits, changes)
                continue
            del unpaired[variable]
            previous_plans = progress.plans.get(variable, [])
            for previous, plan in zip(previous_plans, plans[variable], strict=False):
                if plan.is_accumulated:
                    self._revise_accumulations(previous, plan, inits, changes)
            for previous, plan in zip(previous_plans, plans[variable], strict=False):
                if plan.job.metadata.maps and plan.job.metadata.levels != previous.job.metadata.levels:
                    raise InputError(
                        f'maps: "{variable}" of {self.system} has a level that earlier batches lacked. '
                        "Pass all "
                        "levels of a mapped variable in each batch."
                    )
            for plan in plans[variable]:
                changes.define_variable(plan)
                if self.recipe.case_weights is not None and not np.isin(inits, plan.job.sampling.inits).all():
                    load_case_weights(self.recipe.case_weights, inits)
        progress.plans, progress.unpaired = plans, unpaired
        if not unpaired and not progress.is_validated:
            # The keys that name variables can be checked only against all variables together.
            recipe = self.recipe.model_copy(update={"maps": None, "case_weights": None})
            with suppress(NothingToPairError):
                build_pair_jobs(pair_sources(sources, recipe), recipe, None)
                progress.is_validated = True

    def _record_unobserved(self, item: Field, inits: np.ndarray, changes: StateChanges) -> None:
        """Mark the complete cases of an unpaired variable as unobserved, and keep the others' fields."""
        with suppress(NothingToPairError), collect_diagnostics():
            axes = select_leads([item], self.recipe), select_levels([item], self.recipe)
            cases = CaseIndex.from_product(inits, *axes)
            is_complete = item.reader.has_cases(cases)
            changes.add_unobserved(item.variable, self.system, cases[is_complete])
            for init in inits:
                waiting = cases[~is_complete & (cases.init == init)]
                with record_requests(list(self.progress.buffers.values())) as inputs:
                    item.reader.get_fingerprints(waiting)
                    self._require_fields(init, inputs | self._list_truth_inputs(waiting))

    def _list_truth_inputs(self, cases: CaseIndex) -> KeysByBuffer:
        keys = set(list_case_keys(cases.to_valid_time()))
        return {buffer: keys for name, buffer in self.progress.buffers.items() if name[0] == TRUTH}

    def _revise_accumulations(
        self, previous: VariablePlan, plan: VariablePlan, inits: np.ndarray, changes: StateChanges
    ) -> None:
        """Discard the sums whose terms a new lead time has changed, so that they are computed again."""
        redefined = plan.find_redefined_leads(previous)
        leads = np.union1d(
            redefined, np.setdiff1d(plan.job.pair.schedule.leads, previous.job.pair.schedule.leads)
        )
        inputs = plan.find_inputs(plan.list_cases(inits[:1], leads)) if len(leads) else {}
        if not changes.discard_leads(plan, redefined) or any(
            key[1] in buffer.evicted_leads for buffer, keys in inputs.items() for key in keys
        ):
            raise InputError(
                f'"{plan.job.pair.variable}" of {self.system} at '
                f"{format_list(map(format_duration, leads), 4)} "
                "combines fields of earlier batches, which are no longer in memory. Tell the Evaluator all "
                'lead times of the model in advance, like  steps="6h to 10d every 6h".'
            )

    def _score_ready_cases(
        self, plan: VariablePlan, inits: np.ndarray, leads: np.ndarray | None, changes: StateChanges
    ) -> CaseIndex:
        """Sum the new cases of `inits` whose fields have all arrived, and return those that still wait."""
        pair = plan.job.pair
        if leads is not None and not plan.is_accumulated:
            leads = leads[(leads[:, None] == pair.schedule.leads).any(axis=1)]
        cases = plan.list_cases(inits, None if plan.is_accumulated else leads)
        cases = cases[changes.find_unscored(plan, cases)]
        if not len(cases):
            return cases
        has_forecast = pair.systems[self.system].reader.has_cases(cases)
        if plan.is_accumulated:
            has_forecast &= self._has_initial_totals(plan, cases)
        truth_cases = cases.to_valid_time()
        has_truth = pair.truth.reader.has_cases(truth_cases)
        for analysis in pair.analyses.values():
            has_truth = has_truth & analysis.reader.has_cases(truth_cases)
        if not has_truth.all():
            changes.add_unobserved(pair.variable, self.system, cases[has_forecast & ~has_truth], plan)
        ready = cases[has_forecast & has_truth]
        block_size = estimate_block_memory(plan.job).count_cases(BLOCK_BYTES) if len(ready) > 1 else 1
        for start in range(0, len(ready), block_size):
            changes.add_sums(plan, ready[start : start + block_size])
        if plan.job.metadata.maps and len(ready):
            changes.add_tiles(plan, ready)
        if self.setup.has_truth_source:
            return cases[~has_forecast & has_truth]
        return cases[~has_forecast | (~has_truth & plan.is_accumulated)]

    def _has_initial_totals(self, plan: VariablePlan, cases: CaseIndex) -> np.ndarray:
        """Return where lead 0 has arrived, if the system has that lead and a running total subtracts it."""
        has_totals, initial = np.ones(len(cases), bool), replace(cases, lead=np.zeros_like(cases.lead))
        for buffer in plan.inputs:
            if 0 in buffer.leads and isinstance(buffer.template.accumulation_period, str):
                inputs = plan.find_inputs(cases)[buffer]
                is_input = np.array([key in inputs for key in list_case_keys(initial)])
                has_totals &= buffer.has_cases(initial) | ~is_input
        return has_totals

    def _release_fields(self) -> None:
        progress = self.progress
        unpaired_inputs: set[FieldBuffer] = set()
        provisional: dict[FieldBuffer, AccumulationPeriod] = {}
        for variable, error in progress.unpaired.items():
            if error is None or self.inputs.may_accumulate(variable):
                unpaired_inputs.update(self.inputs.list_possible_inputs(variable))
        for plan in (plan for plans in progress.plans.values() for plan in plans):
            if plan.is_accumulated and self.setup.steps is None:
                inputs = self.inputs.list_possible_inputs(plan.job.pair.variable) + plan.inputs
                provisional |= dict.fromkeys(inputs, plan.job.pair.truth.accumulation_period)
        byte_count = release_fields(
            list(progress.buffers.values()), progress.required, unpaired_inputs, provisional
        )
        if byte_count > self.setup.buffer_bytes:
            causes = "".join(f" {error}" for error in progress.unpaired.values() if error)
            raise InputError(
                f"{self.system}: the fields that wait for their other members, lead times or components "
                f"would take {byte_count / 2**20:,.0f} MiB, and the limit is "
                f"{self.setup.buffer_bytes / 2**20:,.0f} MiB. Complete each case before starting many "
                f"others, or raise  memory.{causes}"
            )
