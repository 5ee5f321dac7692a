"""Collect what the HTML report shows of a result: summaries, gain histories, spectra and diagnostics."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from scorecards.card.layouts import Card
from scorecards.html.payload import CellSpectra, GainHistories
from scorecards.html.report import ReportContents
from scorecards.labels import format_count, format_number
from scorecards.sections import Section
from verify.core.credentials import redact_credentials
from verify.scoring.gain_series import GainSeries
from verify.scoring.overall import describe_coverage
from verify.scoring.provenance import CONVENTIONS, get_package_versions
from verify.scoring.results import ScoringResult

SPECTRAL_METRICS = ("psd", "effective_resolution")
SPECTRUM_DIMENSIONS = {"psd": "wavelength", "zonal_power": "wavenumber"}


def _select_row_curves(curves: xr.DataArray, rows: pd.DataFrame, axis: str) -> np.ndarray:
    """Return the curve of each of the score table's `rows`, as an array of shape (row, axis)."""
    if "lead_months" in curves.dims:
        rows = rows.assign(lead_months=rows["lead"].str.removesuffix("mo").astype(float))
    dims = [str(dim) for dim in curves.dims if dim != axis]
    indexers = {dim: xr.Variable("row", curves.indexes[dim].get_indexer(rows[dim])) for dim in dims}
    return curves.drop_vars(dims).isel(indexers).transpose("row", axis).values


def iter_cell_spectra(scores: pd.DataFrame, curves: xr.Dataset) -> Iterator[CellSpectra]:
    spectral_rows = scores[scores["metric"].isin(SPECTRAL_METRICS) & scores["stratified_by"].isna()]
    for options, rows in spectral_rows.groupby(spectral_rows["options"].fillna("")):
        suffix = f"_{options}".replace("=", "_").replace(" ", "_") if options else ""
        for name, axis in SPECTRUM_DIMENSIONS.items():
            if name + suffix not in curves:
                continue
            power, truth_power = (
                _select_row_curves(curves[name + source + suffix], rows, axis) for source in ("", "_truth")
            )
            scales = curves[axis]
            has_spectrum = (np.isfinite(power + truth_power) & (scales.values > 0)).any(axis=1)
            units = scales.attrs.get("units", "1")
            label = axis if units == "1" else f"{axis} in {units}"
            if has_spectrum.any():
                yield CellSpectra(
                    rows.index[has_spectrum].to_numpy(),
                    label,
                    scales.values,
                    power[has_spectrum],
                    truth_power[has_spectrum],
                )


def _iter_gain_histories(series: GainSeries) -> Iterator[GainHistories]:
    blocks, cells = series.row_locations.astype(int).T
    order = np.argsort(blocks, kind="stable")
    starts = np.searchsorted(blocks[order], np.arange(len(series.blocks) + 1))
    for gains, start, stop in zip(series.blocks, starts[:-1], starts[1:], strict=True):
        rows = order[start:stop]
        cell_indices = cells[rows]
        worst = gains.worst_times[cell_indices], gains.worst_values[cell_indices]
        yield GainHistories(rows, gains.starts, gains.values[cell_indices], *worst, series.batch_length)


def _build_summaries(result: ScoringResult) -> dict[str, dict[str, str]]:
    """Return the sentences on the overall improvement and the gates, by system and title."""
    summaries: dict[str, dict[str, str]] = {system: {} for system in result.scores["system"].unique()}
    for row in result.overall.to_dict("records"):
        if np.isfinite(improvement := row["improvement"]):
            text = f"{format_number(abs(improvement))}% {'worse' if improvement < 0 else 'better'}"
            text += f" on average over {describe_coverage(row)}"
            if np.isfinite(row["lower"]):
                interval = f"{format_number(row['lower'])} to {format_number(row['upper'])}%"
                text += f" (95% interval of the improvement: {interval})"
            summaries[row["system"]]["Overall"] = f"{text}."
    for system, gates in result.gates.groupby("system") if len(result.gates) else ():
        failed_count, cell_count = (~gates["passed"]).sum(), format_count(len(gates), "gated cell")
        text = (
            f"{failed_count:,} of {cell_count} failed; Diagnostics lists them."
            if failed_count
            else f"{cell_count} passed."
        )
        summaries.setdefault(str(system), {})["Gates"] = text
    return summaries


def build_report_contents(
    result: ScoringResult, card: Card, card_png: bytes, recipe_text: str, sections: list[Section]
) -> ReportContents:
    messages_by_kind: dict[str, list[str]] = {}
    for diagnostic in result.notes:
        messages_by_kind.setdefault(diagnostic.kind, []).append(redact_credentials(str(diagnostic)))
    return ReportContents(
        card=card,
        card_png=card_png,
        notes=messages_by_kind,
        conventions=CONVENTIONS,
        versions=get_package_versions(),
        recipe="".join(line for line in recipe_text.splitlines(keepends=True) if not line.startswith("#")),
        summaries=_build_summaries(result),
        histories=list(_iter_gain_histories(result.series)),
        spectra=list(iter_cell_spectra(result.scores, result.curves)),
        sections=sections,
    )
