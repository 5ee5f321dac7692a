"""The design of a blinded page: its field, its cases, and the random assignment of systems to letters."""

import re
import secrets
import string

import numpy as np
import xarray as xr

from verify.core.case_index import format_duration, format_time_range, sample_evenly
from verify.core.errors import InputError
from verify.core.hashing import compute_digest
from verify.core.output_directory import OutputDirectory
from verify.metrics.study_statistics import TruthAmounts
from verify.recipe.figures import FiguresConfig, parse_case_time
from verify.recipe.schema import Recipe
from verify.recipe.studies import ExpertsConfig
from verify.scoring.figure_selection import DEFAULT_LEAD_COUNT, MAX_FORECASTS, FigureSelection
from verify.scoring.sum_loading import select_init_times
from verify.store.reader import Store
from verify.studies.answers import KEYS_DIRECTORY, BlindedCase, BlindingKey, read_blinding_keys
from verify.studies.scope import validate_selection


def select_study_field(store: Store, recipe: Recipe, config: ExpertsConfig) -> FigureSelection:
    """Return the field, lead times and systems that the raters assess."""
    variables = store.manifest.variables
    if config.variable:
        validate_selection("experts: variable", [config.variable], [variable.name for variable in variables])
    variable = next(variable for variable in variables if config.variable in (None, variable.name))
    level_index = 0
    if config.level is not None:
        validate_selection(
            "experts: level", [f"{config.level:g}"], [f"{level:g}" for level in variable.levels]
        )
        level_index = variable.levels.index(config.level)
    validate_selection(
        "experts: leads", config.leads, [format_duration(lead) for lead in variable.lead_times]
    )
    # A forecast of probabilities has no map to compare with the others.
    has_lead = {
        name: np.array(availability)[:, level_index]
        for name, availability in variable.availability.items()
        if name not in recipe.probabilities
    }
    validate_selection("experts: systems", config.systems, list(has_lead))
    available = [name for name in recipe.systems if np.any(has_lead.get(name))]
    forecasts = [name for name in available if name != recipe.baseline][:MAX_FORECASTS]
    systems = config.systems or forecasts + [name for name in available if name == recipe.baseline]
    # An empty panel would identify a system that has no forecast at that lead time.
    is_common_lead = np.logical_and.reduce([has_lead[name] for name in systems])
    leads = (
        [format_duration(lead) for lead in variable.lead_times[is_common_lead]]
        if len(set(systems)) > 1
        else []
    )
    if not leads or set(config.leads) - set(leads):
        raise InputError(
            f'studies: experts: needs two or more systems that all have "{variable.name}" at each lead. '
            "Choose other  systems  or  leads."
        )
    shown_leads = config.leads or sample_evenly(np.array(leads), DEFAULT_LEAD_COUNT).tolist()
    return FigureSelection(
        store,
        recipe.model_copy(update={"figures": FiguresConfig(systems=systems, leads=shown_leads)}),
        select_init_times(variable, recipe.is_in_period(variable.init_times)),
        level_index,
        next(iter(variable.regions)),
    )


def describe_subject(selection: FigureSelection) -> str:
    """Return the field and lead times as a blinding key stores them."""
    return f"{selection.field_name} at {', '.join(map(selection.format_lead_label, selection.leads))}"


def check_question_is_blind(config: ExpertsConfig, systems: list[str]) -> None:
    if config.question == ExpertsConfig.model_fields["question"].default:
        return
    for name in systems:
        if len(name) > 1 and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", config.question, re.IGNORECASE):
            raise InputError(f'studies: experts: the question names the system "{name}". Remove that name.')


def select_rated_inits(selection: FigureSelection, cases: int | list[str]) -> np.ndarray:
    """Return the listed initial times, or choose `cases` of them by the truth alone, to favour no system."""
    key = TruthAmounts().key
    amounts = selection.load_sums([key], selection.leads)[selection.systems[0], key]
    candidates, inits = np.flatnonzero((amounts.weight > 0).all(axis=1)), selection.variable.init_times
    if not len(candidates):
        raise InputError(
            "studies: experts: no initial time is scored at all these leads. Choose other  leads."
        )
    if isinstance(cases, list):
        for label in cases:
            if parse_case_time(label) not in inits[candidates]:
                raise InputError(
                    f"studies: experts: cases: {label} is not scored at all the leads. Choose a time "
                    f"from {format_time_range(inits[candidates])} and run again: the sums will be reused."
                )
        return np.unique([parse_case_time(label) for label in cases])
    if selection.is_rain:
        # A dry case gives nothing to judge, so choose among the wettest quarter.
        mean_amounts = amounts.truth[candidates].sum(axis=1) / amounts.weight[candidates].sum(axis=1)
        wettest = np.argsort(-mean_amounts, kind="stable")[: max(cases, len(candidates) // 4)]
        candidates = np.sort(candidates[wettest])
    return inits[sample_evenly(candidates, cases)]


def _generate_system_orders(systems: list[str], case_count: int) -> list[list[str]]:
    """Return rows of shuffled Latin squares, so that each system takes each position equally often."""
    rng, size = np.random.default_rng(), len(systems)
    square = np.add.outer(np.arange(size), np.arange(size)) % size
    square_count = -(-case_count // size)
    rows = [
        row for _ in range(square_count) for row in rng.permutation(size)[square[:, rng.permutation(size)]]
    ]
    return [[systems[index] for index in rows[row]] for row in rng.permutation(case_count)]


def get_or_create_key(
    selection: FigureSelection,
    config: ExpertsConfig,
    cases: list[xr.Dataset],
    output_directory: OutputDirectory,
) -> BlindingKey:
    """Return the page's key. A key of the same content is reused, so a rerun gives the same page."""
    fields, inits = [case["fields"].to_numpy() for case in cases], [case["init"].to_numpy() for case in cases]
    subject = describe_subject(selection)
    content = (
        f"{compute_digest(fields, inits, selection.systems, subject, config.task, config.question):016x}"
    )
    for key in read_blinding_keys(output_directory.path).values():
        if key.content == content:
            return key
    system_names = {name.upper() for name in selection.recipe.systems}
    letters = [letter for letter in string.ascii_uppercase if letter not in system_names]
    blinded_cases = [
        BlindedCase(
            init=int(init.astype("M8[s]").astype(int)), systems=dict(zip(letters, order, strict=False))
        )
        for init, order in zip(inits, _generate_system_orders(selection.systems, len(cases)), strict=True)
    ]
    key = BlindingKey(
        page=secrets.token_hex(8), content=content, task=config.task, subject=subject, cases=blinded_cases
    )
    output_directory.write(f"{KEYS_DIRECTORY}/{key.page}.json", key.model_dump_json(indent=1))
    return key
