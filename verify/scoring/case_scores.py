"""Score each system at the single initial time of a case study, from that time's stored sums."""

from dataclasses import dataclass

import numpy as np

from verify.metrics.base import SAMPLE_KEY, MetricSpec
from verify.scoring.figure_selection import FigureSelection


@dataclass(frozen=True, eq=False)
class CaseScores:
    values: dict[tuple[str, MetricSpec], np.ndarray]  # (lead,), for each system and score that has sums
    coverage: np.ndarray  # (lead,): the fraction of the truth that was scored
    ensemble_systems: set[str]


def compute_case_scores(
    selection: FigureSelection, init: np.datetime64, lead_indices: np.ndarray, specs: list[MetricSpec]
) -> CaseScores:
    init_index = np.flatnonzero(selection.variable.init_times == init)[0]
    stored_sums = selection.load_sums([spec.statistic.key for spec in specs], lead_indices)
    case_sums = {key: sums.map_arrays(lambda values: values[init_index]) for key, sums in stored_sums.items()}
    samples = {system: sums for (system, key), sums in case_sums.items() if key == SAMPLE_KEY}
    coverage = np.zeros(len(lead_indices))
    for index in range(len(lead_indices)):
        # A system without data at this lead time has a weight of zero.
        weight, truth_weight = max(
            (sums.weight[index], sums.truth_weight[index]) for sums in samples.values()
        )
        coverage[index] = weight / truth_weight if truth_weight else 0
    values = {
        (system, spec): spec(case_sums[system, spec.statistic.key])
        for system in selection.systems
        for spec in specs
        if (system, spec.statistic.key) in case_sums
    }
    return CaseScores(
        values, coverage, {system for system, sums in samples.items() if sums.members.max() > 1}
    )
