"""Describes what a recipe would do, from the metadata of its files alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from verify.core.accumulation import format_accumulation_period
from verify.core.case_index import NO_LEVEL, format_duration, format_time
from verify.core.diagnostics import Diagnostic
from verify.core.errors import InputError, format_list
from verify.core.fields import Field
from verify.engine.blocks import estimate_read_bytes
from verify.engine.jobs import Job
from verify.engine.progress import format_size
from verify.engine.resources import count_available_cores
from verify.engine.runner import build_jobs
from verify.engine.tile_planning import estimate_tile_read_bytes
from verify.pairing.source_fields import open_sources
from verify.recipe.schema import Recipe
from verify.sources.opening import OpenedSource
from verify.sources.scanning import set_scan_workers


@dataclass(frozen=True)
class Preview:
    """The sources and planned work of a recipe. Its string form is the output of `wxverify check`."""

    sources: dict[str, OpenedSource]
    jobs: list[Job]
    error: InputError | None = None  # why the sources cannot be paired

    @property
    def notes(self) -> list[Diagnostic]:
        """The diagnostics of what would be converted, matched, dropped and skipped."""
        return list(dict.fromkeys(note for job in self.jobs for note in job.metadata.notes))

    @property
    def bytes_to_read(self) -> int:
        """The decoded size of the fields that a run would read."""
        return sum(map(estimate_read_bytes, self.jobs)) + estimate_tile_read_bytes(self.jobs)

    def __str__(self) -> str:
        lines = ["Found"]
        for name, source in self.sources.items():
            lines += _describe_source(name, source)
        if self.jobs:
            lines += ["", "To be scored"]
            for job in self.jobs:
                lines += _describe_job(job)
            lines += [f"  {note.kind}: {note}" for note in self.notes if not note.variable]
            lines += ["", f"To be read: {format_size(self.bytes_to_read)} of decoded fields"]
        return "\n".join(lines)


def build_preview(recipe: Recipe) -> Preview:
    with set_scan_workers(count_available_cores()):
        sources = open_sources(recipe)
    try:
        return Preview(sources, build_jobs(recipe, sources))
    except InputError as error:  # the description of the sources helps to fix the error
        return Preview(sources, [], error)


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _describe_axis(values: np.ndarray, noun: str, format_value: Callable[[Any], str]) -> str:
    extent = " to ".join(dict.fromkeys(map(format_value, values[[0, -1]])))
    return f"{_format_count(len(values), noun)}, {extent}"


def _describe_axes(inits: np.ndarray, leads: np.ndarray | None, levels: np.ndarray) -> str:
    parts = [_describe_axis(inits, "time" if leads is None else "initial time", format_time)]
    if leads is not None:
        parts.append(_describe_axis(leads, "lead", format_duration))
    if (levels != NO_LEVEL).any():
        parts.append(_describe_axis(levels[levels != NO_LEVEL], "level", "{:g}".format) + " hPa")
    return "; ".join(parts)


def _describe_quantity(field: Field) -> str:
    units = f"in {field.units}" if field.units else "with no units"
    if field.period_variants:
        periods = [
            format_accumulation_period(variant.accumulation_period) for variant in field.period_variants
        ]
        return f"{units}, over {format_list(periods, 4)}"
    return (
        units
        if field.accumulation_period is None
        else f"{units}, over {format_accumulation_period(field.accumulation_period)}"
    )


def _describe_source(name: str, source: OpenedSource) -> Iterator[str]:
    yield f"  {name}: {source.label}" + (
        f" ({_format_count(source.file_count, 'file')})" if source.file_count > 1 else ""
    )
    variables_by_layout: dict[tuple[str, str], list[str]] = {}
    for variable, field in source.fields.items():
        axes = _describe_axes(field.inits, None if source.is_truth else field.leads, field.levels)
        if field.member_count > 1:
            axes += f"; {field.member_count} members"
        variables_by_layout.setdefault((axes, str(field.grid)), []).append(
            f"{variable} {_describe_quantity(field)}"
        )
    for (axes, grid), variables in variables_by_layout.items():
        yield from (f"    {'; '.join(variables)}", f"      {axes}", f"      {grid}")
    if source.errors:
        yield f"    not understood: {format_list(source.errors)}"
    if unused_names := [
        other for other in source.variable_names if other not in source.fields and other not in source.errors
    ]:
        yield f"    also: {format_list(unused_names, 40)}"


def _describe_job(job: Job) -> Iterator[str]:
    truth, schedule = job.pair.truth, job.pair.schedule
    systems, case_count = format_list(job.pair.systems), int(schedule.is_paired.sum())
    yield f"  {truth.variable} {_describe_quantity(truth)}: {systems} against {truth.source}"
    yield f"    {_describe_axes(schedule.inits, schedule.leads, schedule.levels)}"
    yield f"    {truth.grid}; regions: {format_list(job.metadata.regions)}"
    yield f"    {_format_count(case_count, 'case')}, {format_size(estimate_read_bytes(job))}"
    yield from (f"    {note.kind}: {note.text}" for note in job.metadata.notes if note.variable)
