"""Apply the checks that compare a paired station truth with its neighbours and the forecasts."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from verify.core.accumulation import is_calendar_period
from verify.core.case_index import NO_LEAD, CaseIndex, is_monthly, merge_axes
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.core.fields import Field, FieldReader
from verify.core.hashing import compute_digest
from verify.core.rejections import RejectedReports
from verify.pairing.schedule import Schedule
from verify.pairing.stations.departures import find_departures, report_scaled_stations
from verify.pairing.stations.exclusions import build_rejection_record, get_scored_cases
from verify.pairing.stations.neighbours import StationNetwork
from verify.pairing.stations.stuck_values import find_stuck_values
from verify.recipe.quality_control import QualityControlConfig

# Runs of equal values are followed this far beyond the scored times, so that the period does not cut them.
CONTEXT_LENGTH = np.timedelta64(10, "D")


@dataclass(frozen=True, eq=False)
class MaskedReader:
    """A station truth with NaN at the rejected points of some cases."""

    reader: FieldReader
    points_by_case: dict[tuple[int, float], np.ndarray]  # by time in seconds, and level

    def _find_rejected_points(self, cases: CaseIndex) -> list[tuple[int, np.ndarray]]:
        keys = zip(cases.init.astype(np.int64).tolist(), cases.level.tolist(), strict=True)
        return [
            (case, self.points_by_case[key]) for case, key in enumerate(keys) if key in self.points_by_case
        ]

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return self.reader.has_cases(cases)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        """Change only the fingerprints of cases with rejections, so that all other sums are reused."""
        digests = np.zeros(len(cases), np.uint64)
        for case, points in self._find_rejected_points(cases):
            digests[case] = compute_digest(points)
        return self.reader.get_fingerprints(cases) + digests

    def read(self, cases: CaseIndex) -> FieldBatch:
        batch = self.reader.read(cases)
        if not (rejected := self._find_rejected_points(cases)):
            return batch
        values = batch.values.copy()
        for case, points in rejected:
            values[batch.rows[case, 0], points] = np.nan
        return replace(batch, values=values)


def reject_inconsistent_reports(
    truth: Field, forecasts: list[Field], schedule: Schedule, config: QualityControlConfig
) -> tuple[Field, list[RejectedReports]]:
    """Return `truth` without stuck and contradicted reports, and the records of those reports.

    The checked times are the valid and initial times of `schedule`; persistence reads the latter.
    """
    period, limit = truth.accumulation_period, config.departure_limits.get(truth.variable)
    has_fixed_period = period is None or (
        isinstance(period, np.timedelta64) and not is_calendar_period(period)
    )
    is_checked = (config.departures or config.stuck_values) and has_fixed_period
    network = (
        StationNetwork.from_truth(truth, limit) if is_checked and not is_monthly(schedule.leads) else None
    )
    if network is None:
        if limit and config.departures:
            raise InputError(
                f'{truth.origin}: departure_limits: "{truth.variable}" cannot be checked. The check needs '
                "four stations with coordinates, and an instant or a fixed window. Remove the limit."
            )
        return truth, []
    times, parts = np.union1d(get_scored_cases(schedule).init, schedule.inits), []
    if config.stuck_values:
        context = merge_axes([times, *((field.inits[:, None] + field.leads).ravel() for field in forecasts)])
        context = context[(context >= times[0] - CONTEXT_LENGTH) & (context <= times[-1] + CONTEXT_LENGTH)]
        parts.append(
            find_stuck_values(truth, network, CaseIndex.from_product(context, NO_LEAD, schedule.levels))
        )
    if config.departures:
        cases = CaseIndex.from_product(times, NO_LEAD, schedule.levels)
        parts.append(find_departures(truth, forecasts, network, cases))
        report_scaled_stations(truth, forecasts, network, cases)
    if not any(map(len, parts)):
        return truth, []
    rejected = pd.concat([part for part in parts if len(part)]).drop_duplicates(["time", "level", "point"])
    rejected = rejected.assign(seconds=rejected["time"].to_numpy("M8[s]").astype(np.int64))
    rejected = rejected[rejected["seconds"].isin(times.astype(np.int64))]
    points = rejected["point"].to_numpy()
    points_by_case = {
        (int(seconds), float(level)): np.sort(points[indices])
        for (seconds, level), indices in rejected.groupby(["seconds", "level"]).indices.items()
    }
    records = [
        build_rejection_record(
            truth,
            reason,
            detail,
            rows["seconds"].to_numpy(),
            rows["level"].to_numpy(),
            rows["point"].to_numpy(),
            rows["value"].to_numpy(np.float32),
        )
        for (reason, detail), rows in rejected.groupby(["reason", "detail"])
    ]
    return replace(truth, reader=MaskedReader(truth.reader, points_by_case)), records
