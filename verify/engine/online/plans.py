"""Pairs the variables of a streamed system with the code that pairs files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from verify.core.accumulation import SINCE_INIT, format_accumulation_period, is_calendar_period
from verify.core.case_index import CaseIndex
from verify.core.diagnostics import collect_diagnostics
from verify.core.hashing import compute_digest
from verify.engine.block_sums import list_read_requests
from verify.engine.jobs import Job, build_unchecked_jobs
from verify.engine.online.buffers import CaseKey, FieldBuffer
from verify.engine.online.prefetching import PrefetchingReader
from verify.engine.online.setup import EvaluatorSetup
from verify.engine.online.tiles import add_map_metadata, is_mapped
from verify.pairing.pairs import pair_variables
from verify.pairing.probabilities import prepare_probability_fields
from verify.pairing.selection import select_leads, select_levels
from verify.recipe.schema import Recipe
from verify.sampling.case_weights import list_weighted_inits, load_case_weights
from verify.sampling.rules import CASE_WEIGHTS
from verify.sources.opening import OpenedSource
from verify.store.variable_union import reindex_variable

KeysByBuffer = dict[FieldBuffer, set[CaseKey]]


@contextmanager
def record_requests(buffers: Sequence[FieldBuffer]) -> Iterator[KeysByBuffer]:
    """Yield the keys that are looked up in each of `buffers` inside the block."""
    requests: KeysByBuffer = {buffer: set() for buffer in buffers}
    for buffer, keys in requests.items():
        buffer.requested_keys = keys
    try:
        yield requests
    finally:
        for buffer in buffers:
            buffer.requested_keys = None


@dataclass(frozen=True, eq=False)
class VariablePlan:
    """The job of one variable and truth for one system. Its schedule has every lead and level seen so far."""

    job: Job
    system: str
    buffers: list[FieldBuffer]  # those of the system and of a streamed truth

    @cached_property
    def is_accumulated(self) -> bool:
        """Whether a scored value can combine the fields of several lead times."""
        period = self.job.pair.truth.accumulation_period
        return period is not None and not is_calendar_period(period)

    @cached_property
    def sample_digest(self) -> int:
        """A digest of the points, weights, regions and units on which the system is scored."""
        return compute_digest(self.job.pair.truth.grid, self.job.partition, self.job.metadata.units)

    @cached_property
    def inputs(self) -> list[FieldBuffer]:
        """The buffers from which the system's values are computed."""
        requests = self.find_inputs(self.list_cases(self.job.pair.schedule.inits[:1]))
        return [buffer for buffer, keys in requests.items() if keys and buffer.template.source == self.system]

    def list_cases(self, inits: np.ndarray, leads: np.ndarray | None = None) -> CaseIndex:
        schedule = self.job.pair.schedule
        return CaseIndex.from_product(inits, schedule.leads if leads is None else leads, schedule.levels)

    def find_inputs(self, cases: CaseIndex) -> KeysByBuffer:
        """Return the streamed fields that the sums of `cases` depend on, whether or not they have arrived."""
        with record_requests(self.buffers) as requests:
            for reader, requested in list_read_requests(self.job, cases, [self.system]):
                reader.get_fingerprints(requested)
            for condition_field in self.job.conditions.fields.values():
                condition_field.reader.get_fingerprints(cases.to_valid_time())
        return requests

    def find_redefined_leads(self, previous: "VariablePlan") -> np.ndarray:
        """Return the lead times whose values this plan computes from other terms than `previous` did."""
        cases = previous.list_cases(previous.job.pair.schedule.inits[:1])
        periods, fingerprints = set(), []
        for pair in (previous.job.pair, self.job.pair):
            periods.add(format_accumulation_period(pair.truth.accumulation_period))
            fingerprints.append(
                pair.systems[self.system].reader.get_fingerprints(cases)
                + pair.truth.reader.get_fingerprints(cases.to_valid_time())
            )
        return np.unique(cases.lead[(fingerprints[0] != fingerprints[1]) | (len(periods) > 1)])


def build_variable_plans(
    variable: str,
    sources: dict[str, OpenedSource],
    recipe: Recipe,
    setup: EvaluatorSetup,
    buffers: list[FieldBuffer],
    variables: tuple[str, ...],
) -> list[VariablePlan]:
    """Return a plan for each truth that has `variable`. `recipe` has a single forecast.

    `variables` are all those of the system so far, of which the first few are mapped by default.

    Raises:
        NothingToPairError: The fields that have arrived make no case that can be scored.
    """
    (system,) = recipe.forecasts
    gap_rule = recipe.forecast_gaps
    changes = {
        "maps": None,
        "case_weights": None,
        "forecast_gaps": {variable: gap_rule.get(variable, "drop")}
        if isinstance(gap_rule, dict)
        else gap_rule,
        "probabilities": {
            name: {variable: thresholds[variable]}
            for name, thresholds in recipe.probabilities.items()
            if variable in thresholds
        },
    }
    subset = recipe.model_copy(update=changes)
    pairs = pair_variables([variable], prepare_probability_fields(sources, subset), subset)
    jobs = build_unchecked_jobs(pairs, subset, None, setup.mask_builder)
    jobs = [_extend_job(job, recipe, setup) for job in jobs]
    return [
        VariablePlan(
            add_map_metadata(job, recipe) if is_mapped(pair, recipe, variables) else job, system, buffers
        )
        for pair, job in zip(pairs, jobs, strict=True)
    ]


def _extend_job(job: Job, recipe: Recipe, setup: EvaluatorSetup) -> Job:
    """Make a job that was paired on the buffered cases valid for those that arrive later."""
    pair, forecasts = job.pair, [job.pair.systems[name] for name in recipe.forecasts]
    with collect_diagnostics():
        leads, levels = select_leads(forecasts, recipe), select_levels(forecasts, recipe)
    availability = {
        name: np.isin(leads, item.leads)[:, None] & np.ones(len(levels), bool)
        for name, item in pair.systems.items()
    }
    pair = replace(
        pair, schedule=replace(pair.schedule, leads=leads, levels=levels, availability=availability)
    )
    is_in_memory = not setup.has_truth_source or not any(isinstance(path, str) for path in recipe.paths)
    if not is_in_memory and format_accumulation_period(pair.truth.accumulation_period) != SINCE_INIT:
        reader = PrefetchingReader(pair.truth.reader, setup.prefetch_thread)
        pair = replace(pair, truth=replace(pair.truth, reader=reader))
    metadata = reindex_variable(job.metadata, [np.array(job.metadata.inits), leads.astype(np.int64), levels])
    job = replace(job, pair=pair, metadata=metadata)
    if recipe.case_weights is None:
        return job
    inits = list_weighted_inits(recipe.case_weights)
    weights = load_case_weights(recipe.case_weights, inits)
    note = CASE_WEIGHTS.make_diagnostic(
        pair.variable, minimum=float(weights.min()), maximum=float(weights.max())
    )
    return replace(
        job,
        sampling=replace(job.sampling, inits=inits, weights=weights),
        metadata=job.metadata.model_copy(update={"notes": [*job.metadata.notes, note]}),
    )
