"""Remove the values of a derived station variable whose inputs are stuck or contradicted."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from verify.core.diagnostics import collect_diagnostics
from verify.core.fields import Field
from verify.core.rejections import RejectedReports
from verify.pairing.formula_fields import FormulaReader
from verify.pairing.harmonization import harmonize_fields
from verify.pairing.schedule import Schedule
from verify.pairing.stations.consistency import MaskedReader, reject_inconsistent_reports
from verify.pairing.stations.height_correction import correct_to_station_heights
from verify.pairing.stations.physical_limits import find_quantity
from verify.pairing.unit_conversion import choose_result_units
from verify.recipe.pairing import PairingKeys
from verify.regridding.fields import align_grids
from verify.sources.opening import OpenedSource
from verify.sources.point_order import is_same_grid


def _iter_common_inputs(variable: str, sources: list[OpenedSource]) -> Iterator[list[Field]]:
    """Yield the fields of each input, under the truth's name, if all `sources` use the same derivation."""
    readers = [source.fields[variable].reader for source in sources]
    formulas = [reader for reader in readers if isinstance(reader, FormulaReader)]
    if len(formulas) < len(readers) or len({formula.digest for formula in formulas}) > 1:
        return
    for inputs in zip(*(formula.fields for formula in formulas), strict=True):
        fields = [source.fields.get(item.variable) for source, item in zip(sources, inputs, strict=True)]
        if all(fields):
            yield [replace(field, variable=inputs[0].variable) for field in fields if field]


def reject_inconsistent_inputs(
    truth: Field, sources: list[OpenedSource], schedule: Schedule, recipe: PairingKeys
) -> tuple[Field, list[RejectedReports]]:
    """Return the paired `truth` without the values whose inputs are rejected, and the inputs' records.

    `sources` are those of the truth and of the forecasts that have the variable, in that order.
    """
    records: list[RejectedReports] = []
    if truth.accumulation_period is not None:
        return truth, records
    for stored in _iter_common_inputs(truth.variable, sources):
        name, quantity = stored[0].variable, find_quantity(stored[0], stored[0].units)
        has_limit = quantity is not None and quantity.departure_limit > 0
        if (
            not has_limit
            or name in recipe.window
            or not np.array_equal(stored[0].levels, sources[0].fields[truth.variable].levels)
        ):
            continue
        # The diagnostics of pairing belong to the input's own scores.
        with collect_diagnostics():
            fields = harmonize_fields(stored, choose_result_units(stored, recipe.units.get(name)), recipe)
            observed, *forecasts = correct_to_station_heights(
                align_grids(fields, recipe.regrid), fields, recipe
            )
            if not is_same_grid(observed.grid, truth.grid):
                continue
            observed, rejected = reject_inconsistent_reports(
                observed, forecasts, schedule, recipe.quality_control
            )
        if isinstance(observed.reader, MaskedReader):
            truth = replace(truth, reader=replace(observed.reader, reader=truth.reader))
            records += rejected
    return truth, records
