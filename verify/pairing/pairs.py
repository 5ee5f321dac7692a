"""Pair the opened sources: for each variable, align the truth and the systems so that they can be scored."""

import logging
from dataclasses import dataclass, field, replace

from regions.grids import Grid
from verify.core.auxiliary import (
    CLIMATOLOGY,
    FRAME_HISTORY,
    WIND_U,
    WIND_V,
    AuxiliaryRequirement,
    MissingAuxiliaryError,
)
from verify.core.diagnostics import Diagnostic, DiagnosticType, collect_diagnostics, record_diagnostics
from verify.core.errors import InputError, suggest_alternative
from verify.core.fields import Field
from verify.core.rejections import RejectedReports, describe_rejection
from verify.core.storms import CYCLONE_VARIABLE, StormGrid
from verify.metrics.events import list_climate_percentiles
from verify.metrics.spells import SpellErrors
from verify.pairing.auxiliary_provider import AuxiliaryProvider
from verify.pairing.blends import BlendReader, build_blend_field
from verify.pairing.frame_histories import build_frame_histories
from verify.pairing.harmonization import check_heights, harmonize_fields
from verify.pairing.plausibility import (
    check_assumed_units,
    check_unbounded_means,
    check_unstated_direction,
    check_unstated_windows,
)
from verify.pairing.probabilities import prepare_probability_fields
from verify.pairing.schedule import Schedule, build_schedule
from verify.pairing.source_fields import (
    collect_compared_fields,
    is_assigned,
    list_truth_keys,
    select_variables,
)
from verify.pairing.spells import build_spell_fields
from verify.pairing.stations.consistency import reject_inconsistent_reports
from verify.pairing.stations.derived_inputs import reject_inconsistent_inputs
from verify.pairing.stations.exclusions import (
    build_report_mask,
    describe_unpaired,
    list_rejections,
)
from verify.pairing.stations.height_correction import correct_to_station_heights
from verify.pairing.time_alignment import get_tolerance, has_off_hour_times
from verify.pairing.unit_conversion import choose_result_units
from verify.recipe.pairing import TRUTH, PairingKeys, format_analysis_name, format_reforecast_name
from verify.regridding.fields import align_grids
from verify.regridding.stations import is_station_list
from verify.sources.opening import OpenedSource

logger = logging.getLogger(__name__)

CLIMATOLOGY_EXCLUDED = DiagnosticType("climatology_excluded", "dropped", "climatology is excluded: {reason}")


@dataclass(frozen=True, eq=False)
class PairedFields:
    """One variable of one truth and of every system that has it, on a common grid and in common units."""

    truth: Field
    systems: dict[str, Field]
    schedule: Schedule
    notes: tuple[Diagnostic, ...]
    # By system: the analysis against which it is scored instead of the truth.
    analyses: dict[str, Field] = field(default_factory=dict)
    # Provides climatologies and wind components. It is removed before the pair is sent to workers.
    auxiliary_provider: AuxiliaryProvider | None = None
    rejections: tuple[RejectedReports, ...] = ()
    # If station reports are dropped: a field like `truth` that also has a value for those reports.
    reported: Field | None = None
    # The native grids of the truth and the forecasts. They are removed once a job has used them.
    source_grids: dict[str, Grid] = field(default_factory=dict)

    @property
    def variable(self) -> str:
        return self.truth.variable

    def build_auxiliary_fields(self, requirement: AuxiliaryRequirement) -> dict[str, Field]:
        """Return the fields that satisfy `requirement`, by source name.

        The wind components of a blend are combined with the weights of its wind speed.
        """
        assert self.auxiliary_provider is not None, "the auxiliary provider has been removed"
        if requirement == FRAME_HISTORY:
            truths = [self.truth, *self.analyses.values()]
            return build_frame_histories(truths, self.systems, self.auxiliary_provider.recipe)
        if isinstance(requirement.statistic, SpellErrors):
            return self._build_spell_fields(requirement.statistic)
        fields = dict(self.auxiliary_provider.get_fields(requirement))
        if requirement in (WIND_U, WIND_V):
            for name, system in self.systems.items():
                if isinstance(system.reader, BlendReader):
                    parts = {part: fields[part] for part in system.reader.parts}
                    fields[name] = build_blend_field(name, parts, system.reader.weights)
        return fields

    def _build_spell_fields(self, statistic: SpellErrors) -> dict[str, Field]:
        fields, thresholds = [self.truth, *self.analyses.values(), *self.systems.values()], {}
        for percentile in list_climate_percentiles(statistic):
            truth, *own = map(self.build_auxiliary_fields, percentile.climate_requirements)
            thresholds = {field.source: truth[CLIMATOLOGY] for field in fields} | (own[0] if own else {})
        return build_spell_fields(fields, thresholds, statistic)


def pair_sources(sources: dict[str, OpenedSource], recipe: PairingKeys) -> list[PairedFields]:
    """Return the lazy paired fields of each variable and truth of `recipe`."""
    if any(isinstance(field.grid, StormGrid) for field in sources[TRUTH].fields.values()):
        return [_pair_storms(sources, recipe)]
    sources = prepare_probability_fields(sources, recipe)
    variables = select_variables(sources, recipe)
    variables_by_key = {
        "units": list(recipe.units),
        "window": list(recipe.window),
        "quality_control: departure_limits": list(recipe.quality_control.departure_limits),
        "model_climatology: remove_bias": [
            name
            for config in recipe.model_climatology.values()
            if not isinstance(config.remove_bias, bool)
            for name in config.remove_bias
        ],
        "regrid": list(recipe.regrid.variables),
        "height_correction": recipe.height_correction.variables if recipe.height_correction else [],
    }
    for key, names in variables_by_key.items():
        for variable in names:
            is_condition = key in ("units", "window", "regrid") and variable in recipe.condition_variables
            if variable not in variables and not is_condition:
                raise InputError(
                    f'{key}: "{variable}" is not a variable of this run. '
                    f"{suggest_alternative(variable, variables)}"
                )
    pairs = pair_variables(variables, sources, recipe)
    if recipe.baseline == CLIMATOLOGY and not any(CLIMATOLOGY in pair.systems for pair in pairs):
        exclusion = next(note for note in pairs[0].notes if note.code == CLIMATOLOGY_EXCLUDED.code)
        raise InputError(f"baseline: {CLIMATOLOGY} is unavailable: {exclusion.fields['reason']}.")
    return pairs


def pair_variables(
    variables: list[str], sources: dict[str, OpenedSource], recipe: PairingKeys
) -> list[PairedFields]:
    """Pair each of `variables` with every truth that has it. Keys that name variables are not checked."""
    return [
        _pair_variable(variable, key, sources, recipe)
        for variable in variables
        for key in list_truth_keys(recipe)
        if variable in sources[key].fields and is_assigned(variable, key, recipe)
    ]


def _pair_storms(sources: dict[str, OpenedSource], recipe: PairingKeys) -> PairedFields:
    """Pair storm fields, which are opened on one grid and in the same units."""
    truth, *forecasts = (sources[name].fields[CYCLONE_VARIABLE] for name in (TRUTH, *recipe.forecasts))
    with collect_diagnostics(note for source in sources.values() for note in source.notes) as diagnostics:
        schedule = build_schedule(truth, forecasts, [], [], recipe)
    return PairedFields(
        truth=truth,
        systems={field.source: field for field in forecasts},
        schedule=schedule,
        notes=tuple(diagnostics),
        auxiliary_provider=AuxiliaryProvider(sources, TRUTH, recipe, truth, forecasts),
    )


def _pair_variable(
    variable: str, truth_key: str, sources: dict[str, OpenedSource], recipe: PairingKeys
) -> PairedFields:
    logger.info("Pairing %s against %s", variable, truth_key)
    truth_keys = list_truth_keys(recipe)
    exclusions = []
    with collect_diagnostics() as diagnostics:
        stored = collect_compared_fields(variable, truth_key, sources, recipe)
        check_heights(stored)
        # The first truth sets the units for all truths, so that a threshold has a single meaning.
        truths = [
            sources[key].fields[variable]
            for key in truth_keys
            if variable in sources[key].fields and is_assigned(variable, key, recipe)
        ]
        fields = harmonize_fields(
            stored, choose_result_units(truths + stored, recipe.units.get(variable)), recipe
        )
        truth, *others = correct_to_station_heights(align_grids(fields, recipe.regrid), fields, recipe)
        forecasts = [field for field in others if field.source in recipe.forecasts]
        analyses = {
            name: f for f in others for name in recipe.analyses if f.source == format_analysis_name(name)
        }
        reforecasts = {
            name: f for f in others for name in recipe.forecasts if f.source == format_reforecast_name(name)
        }
        provider = AuxiliaryProvider(sources, truth_key, recipe, truth, forecasts, reforecasts)
        scored_forecasts = provider.remove_biases()
        try:
            references = provider.build_reference_fields()
        except MissingAuxiliaryError as error:
            references = []
            exclusions.append(CLIMATOLOGY_EXCLUDED.make_diagnostic(variable, reason=str(error)))
        schedule = build_schedule(truth, scored_forecasts, references, list(analyses.values()), recipe)
        check_assumed_units([truth, *forecasts], [f.source for f in stored if f.units is None], schedule)
        for name, past in reforecasts.items():
            if sources[past.source].fields[variable].units is None and sources[name].fields[variable].units:
                raise InputError(
                    f'{past.origin}: "{variable}" states no units, but {name} does. '
                    f"Add  units: {{{variable}: ...}}  under  reforecasts."
                )
        check_unstated_direction([truth, *forecasts], schedule)
        check_unstated_windows([truth, *forecasts], schedule)
        check_unbounded_means([truth, *forecasts])
        provider.check_units(schedule)
        inconsistent: list[RejectedReports] = []
        if is_station_list(stored[0].grid):
            compared_sources = [sources[key] for key in (truth_key, *(f.source for f in forecasts))]
            truth, inconsistent = reject_inconsistent_inputs(truth, compared_sources, schedule, recipe)
            truth, rejected = reject_inconsistent_reports(truth, forecasts, schedule, recipe.quality_control)
            inconsistent += rejected
        if inconsistent:
            # Persistence must not repeat a rejected report. The diagnostics are already recorded.
            with collect_diagnostics():
                provider = AuxiliaryProvider(sources, truth_key, recipe, truth, forecasts)
                references = references and provider.build_reference_fields()
        rejections, reported = _account_for_reports(stored, truth, schedule, recipe, inconsistent)
    if recipe.truths:
        diagnostics = [replace(note, text=f"{note.text} (against {truth.source})") for note in diagnostics]
    source_diagnostics = [
        note
        for key, source in sources.items()
        if key == truth_key or key not in truth_keys
        for note in source.notes
        if note.variable in ("", variable)
    ]
    return PairedFields(
        truth=truth,
        systems={field.source: field for field in scored_forecasts + references},
        schedule=schedule,
        notes=(*source_diagnostics, *diagnostics, *exclusions),
        analyses=analyses,
        auxiliary_provider=provider,
        rejections=rejections,
        reported=reported,
        source_grids={f.source: f.grid for f in fields if f is fields[0] or f.source in recipe.forecasts},
    )


def _account_for_reports(
    stored: list[Field],
    truth: Field,
    schedule: Schedule,
    recipe: PairingKeys,
    inconsistent: list[RejectedReports],
) -> tuple[tuple[RejectedReports, ...], Field | None]:
    """Return `PairedFields.rejections` and `.reported`. `stored` are the fields before pairing."""
    if not is_station_list(stored[0].grid):
        return (), None
    tolerance = get_tolerance(stored[0], [f for f in stored if f.source in recipe.forecasts], recipe)
    rejections = (*list_rejections(stored[0], truth, schedule, tolerance), *inconsistent)
    record_diagnostics(*(describe_rejection(rejection, truth.variable) for rejection in rejections))
    is_off_hour = has_off_hour_times(stored[0].inits)
    if not rejections and not is_off_hour:
        return (), None
    # These steps repeat those of the truth itself, so their diagnostics are discarded.
    with collect_diagnostics():
        fields = harmonize_fields(
            [build_report_mask(stored[0]), *stored[1:]], truth.units, recipe, for_coverage=True
        )
        reported = align_grids(fields, recipe.regrid)[0]
    if is_off_hour:
        record_diagnostics(*describe_unpaired(truth, reported, schedule, tolerance))
    return rejections, reported
