"""The public Python functions, which `verify` exports and the command line calls.

Scoring, studies and reporting are imported inside the functions that use them. They load SciPy and
matplotlib, which a shard never needs and which a run imports while its workers compute.
"""

import datetime
import functools
import importlib
import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from verify.core.errors import InputError, RunError, format_list
from verify.core.output_directory import OUTPUT_FILES, OutputDirectory
from verify.core.render_process import has_render_process
from verify.core.validators import as_list
from verify.engine.activity import describe_activity
from verify.engine.case_extraction import CaseExtractor
from verify.engine.preview import Preview, build_preview
from verify.engine.resources import Resources
from verify.engine.runner import compute_recipe_sums, sum_and_lock
from verify.engine.shards import Shard
from verify.engine.stored_systems import NoInputsError, UnpairedInputsError
from verify.recipe.loading import load_recipe, make_recipe
from verify.recipe.periods import coerce_period
from verify.recipe.python_values import convert_python_values
from verify.recipe.schema import Recipe
from verify.scoring.published import read_published_scores
from verify.scoring.strata import load_stratifications
from verify.store.archive import Archive, open_period, open_store
from verify.store.case_files import save_cases
from verify.store.compaction import compact_store, record_run
from verify.store.locking import DirectoryInUseError, get_directory_lock
from verify.store.manifest import SUMS_DIRECTORY, Manifest
from verify.store.reader import LATEST, Store
from verify.store.run_start import mark_run_stopped
from verify.store.source_moves import link_sources

if TYPE_CHECKING:
    from verify.reporting.notebook import Result
    from verify.reporting.studies.base import Study
    from verify.store.pruning import PruneSummary

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
# A path or pattern, several of them, data in memory, or a source's keys such as `path` and `units`.
SourceLike = PathLike | Sequence[PathLike] | xr.Dataset | xr.DataArray | Mapping[str, Any]
DurationLike = str | datetime.timedelta | np.timedelta64
TimeLike = str | int | datetime.date | np.datetime64
PeriodLike = TimeLike | Sequence[TimeLike] | slice
RegionsLike = Mapping[str, xr.DataArray | Mapping[str, Any] | None]

SCORING_MODULES = ("verify.scoring.results", "verify.reporting.notebook")
OUTPUT_MODULES = ("verify.publishing", "dask.array")
RENDERING_MODULES = ("matplotlib.figure", "matplotlib.backends.backend_agg")


def run(
    recipe: PathLike | Recipe,
    out: PathLike | None = None,
    *,
    period: PeriodLike | None = None,
    same_source: str | Sequence[str] | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    scheduler: Any = None,
    progress: bool = False,
) -> "Result":
    """Verify the forecasts of a recipe.

    Args:
        recipe: The path of a YAML recipe.
        out: The directory for the sums, tables, scorecard and report. Sums that it already contains are
            reused. If it is None, no file is kept.
        period: Replaces the recipe's period, for example by "all", "last 30d" or "valid 2020-06". Stored sums
            are used for the times in it whose input files are gone.
        same_source: The systems, or "truth", whose sums are combined with those from their earlier paths.
        workers: The number of cores to use. The default is all cores of the allocation.
        memory: The limit for the arrays that all workers hold at once, in bytes or as text such as "8GB".
        scheduler: A dask.distributed client, cluster, address or scheduler file. If neither this nor
            `workers` is given, the current client is used if there is one.
        progress: Whether to show progress on standard error.

    Returns:
        The scores, significance tests and diagnostics.

    Raises:
        InputError: The recipe or an input is invalid, or another run has locked `out`.
        RunError: The run was interrupted, or its results could not be written.

    Example:
        result = verify.run("recipe.yaml", out="scores")
    """
    recipe, resources = _resolve_recipe(recipe, period), Resources.from_options(workers, memory, scheduler)
    # An invalid table must fail before the sums are computed.
    load_stratifications(recipe)
    for path in recipe.card.published:
        read_published_scores(path)
    modules = [*SCORING_MODULES]
    if out is not None:
        modules += OUTPUT_MODULES if has_render_process() else OUTPUT_MODULES + RENDERING_MODULES
    preload = functools.partial(_import_modules, modules)
    if out is None:
        with (
            tempfile.TemporaryDirectory(prefix="wxverify-") as directory,
            sum_and_lock(recipe, Path(directory), resources, show_progress=progress, preload=preload),
        ):
            return score_store(open_store(Path(directory)))
    output_directory = Path(out)
    OutputDirectory(output_directory).check_overwrite(OUTPUT_FILES)
    with ExitStack() as locks:
        try:
            activity = locks.enter_context(
                sum_and_lock(recipe, output_directory, resources, show_progress=progress, preload=preload)
            )
        except NoInputsError as error:
            return _report_without_inputs(recipe, output_directory, same_source, error)
        locks.enter_context(get_directory_lock(output_directory).lock_report())
        try:
            _extract_cases(activity.recipe, output_directory)
            result = report(out, run=LATEST, same_source=same_source)
            return replace(result, activity=describe_activity(activity, output_directory, result.store))
        except Exception:
            with suppress(InputError, RunError):
                mark_run_stopped(output_directory / SUMS_DIRECTORY)
            raise


def run_shard(
    recipe: PathLike | Recipe,
    out: PathLike,
    shard: str,
    *,
    period: PeriodLike | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    scheduler: Any = None,
    progress: bool = False,
) -> None:
    """Compute the sums of one shard of a run. When all shards are done, `report` writes the outputs.

    The other arguments and the errors are those of `run`.

    Args:
        out: The output directory, which all shards share.
        shard: The shard's number and the shard count, such as "3/8". Numbers start at 1.

    Example:
        verify.run_shard("recipe.yaml", "scores", "3/8")
    """
    parsed_shard, resources = Shard.from_text(shard), Resources.from_options(workers, memory, scheduler)
    recipe = _resolve_recipe(recipe, period)
    OutputDirectory(Path(out)).check_overwrite(OUTPUT_FILES)
    compute_recipe_sums(recipe, Path(out), resources, parsed_shard, show_progress=progress)


def compare(
    *,
    truth: SourceLike | None = None,
    forecasts: Mapping[str, SourceLike] | None = None,
    baseline: str | None = None,
    variables: str | Sequence[str] | None = None,
    metrics: str | Sequence[Any] | None = None,
    regions: str | RegionsLike | Sequence[str | RegionsLike] | None = None,
    period: PeriodLike | None = None,
    leads: DurationLike | Sequence[DurationLike] | slice | np.ndarray | xr.DataArray | None = None,
    levels: float | Sequence[float] | np.ndarray | xr.DataArray | None = None,
    out: PathLike | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    scheduler: Any = None,
    progress: bool = False,
    **keys: Any,
) -> "Result":
    """Verify forecasts, with the keys of a recipe as arguments.

    An argument that is None takes the recipe's default. Wherever a recipe has a duration or a time, a
    `timedelta`, `timedelta64`, `datetime` or `datetime64` is accepted too. `out`, `workers`, `memory`,
    `scheduler`, `progress`, the result and the errors are those of `run`.

    Args:
        truth: The observations or analyses: a path, a pattern, or a Dataset, which may be lazy.
        forecasts: The source of each system, by name.
        baseline: The system with which the others are compared, "persistence" or "climatology".
        variables: The variables to verify.
        metrics: Metric names, or mappings from a name to its settings.
        regions: Region names, or mappings from a new name to a definition or a DataArray mask.
        period: The first and last initial time, one year or month, "all", "last 30d" or "valid 2020-06". A
            slice includes both ends.
        leads: The lead times. A slice includes both ends and may have a step.
        levels: The pressure levels in hPa.
        **keys: Any other recipe key, such as `significance` or `strata`.

    Example:
        result = verify.compare(
            truth=era5,
            forecasts={"new": candidate, "old": "operational/*.nc"},
            baseline="old",
            metrics=["rmse"],
            leads=slice(timedelta(days=1), timedelta(days=5)),
            regions={"land": era5.land_sea_mask > 0.5},
        )
    """
    arguments = {
        "truth": truth,
        "forecasts": forecasts,
        "baseline": baseline,
        "variables": variables,
        "metrics": metrics,
        "regions": regions,
        "period": period,
        "leads": leads,
        "levels": levels,
    }
    config = {key: value for key, value in arguments.items() if value is not None} | keys
    recipe = make_recipe(convert_python_values(config), Path.cwd())
    return run(recipe, out, workers=workers, memory=memory, scheduler=scheduler, progress=progress)


def check(recipe: PathLike | Recipe) -> Preview:
    """Describe what a run would pair, convert, drop and read, without computing scores.

    Args:
        recipe: The path of a YAML recipe.

    Returns:
        A preview with `notes` and `bytes_to_read`. It prints as the output of `wxverify check`.

    Raises:
        InputError: The recipe is invalid, or its sources cannot be opened or paired.

    Example:
        print(verify.check("recipe.yaml"))
    """
    preview = build_preview(_resolve_recipe(recipe))
    if preview.error:
        raise preview.error
    return preview


def report(
    folder: PathLike,
    *,
    out: PathLike | None = None,
    same_source: str | Sequence[str] | None = None,
    partial: bool = False,
    run: int | str | None = None,
    **changes: Any,
) -> "Result":
    """Recompute scores and significance tests from stored sums, and rewrite the output files.

    Args:
        folder: The output directory of a run. The run's input files are not needed.
        out: Another directory for the output files. `folder` is then only read.
        same_source: As for `run`. It changes the store, so it cannot be combined with `out`.
        partial: Whether to report the latest run even if it is incomplete. The outputs then say so.
        run: "latest", or a run number from `wxverify status`. The default is the last complete run.
        **changes: Replacements for the recipe's `baseline`, `period`, `strata`, `gates`, `crossings`,
            `title`, `card`, `figures` or `studies`, or for `significance` keys such as `test` and `levels`.
            A `period` reaches the stored sums of all runs with the same settings.

    Returns:
        The scores, significance tests and diagnostics.

    Raises:
        InputError: The sums are missing, incomplete or damaged, or a change is invalid. Also raised if the
            gates of an earlier run pass while a later run is incomplete.

    Example:
        result = verify.report("scores", baseline="new", period="2020-06")
    """
    from verify.publishing import write_outputs
    from verify.reporting.studies.base import write_study_files

    store_directory, changes = Path(folder), convert_python_values(changes)
    output_directory = store_directory if out is None else Path(out)
    is_writable = output_directory.resolve() == store_directory.resolve()
    if not (store_directory / SUMS_DIRECTORY).is_dir():
        # Raises the error for a directory with no store, before locking would create one.
        Manifest.read(store_directory / SUMS_DIRECTORY)
    if same_source and not is_writable:
        raise InputError(
            "same_source changes the store, which a report with out only reads. Omit one of them."
        )
    OutputDirectory(output_directory).check_overwrite(OUTPUT_FILES)
    lock = get_directory_lock(store_directory)
    with lock.lock_report() if is_writable else nullcontext():
        archive = Archive.from_directory(store_directory, partial=partial, run_id=run)
        if is_writable:
            link_sources(archive, as_list(same_source or []))
        store = open_period(archive, changes.get("period"))
        result = replace(score_store(store, **changes), folder=output_directory, store=store)
        if store.incomplete_reason:
            # scores.csv is often shared without the card, so it carries the reason too.
            result = replace(result, scores=result.scores.assign(partial=store.incomplete_reason))
        logger.info("Writing the output files to %s", output_directory)
        write_outputs(result, output_directory)
        write_study_files(result, OutputDirectory(output_directory))
        if is_writable:
            with suppress(DirectoryInUseError), lock.lock_run():
                record_run(archive.run)
                compact_store(archive.path, archive.head)
    if store.fallback_reason and len(result.gates) and result.gates["passed"].all():
        raise InputError(
            f"{store_directory}: the report of run {store.run_id} is written, but its gates do not pass "
            f"for the later run, which is incomplete ({store.fallback_reason}). Finish that run, or add  "
            f"--run {store.run_id}  to gate the earlier one."
        )
    return result


def merge(
    directories: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    same_source: str | Sequence[str] | None = None,
) -> None:
    """Combine the sums of other machines, systems or periods. `report` then scores all of them.

    The order does not matter, and a case that several directories have counts once.

    Args:
        directories: The output directories to combine. They are only read.
        out: The directory that receives the sums. Any sums that it already has are kept.
        same_source: "truth" declares that truths with unrelated paths and no field in common are the same.

    Raises:
        InputError: The directories differ in a truth, grid, region, setting or system. Nothing is merged.

    Example:
        verify.merge(["scores-january", "scores-february"], out="scores")
        result = verify.report("scores")
    """
    from verify.store.merging import merge_stores

    paths = [directories] if isinstance(directories, str | os.PathLike) else directories
    merge_stores([Path(path) for path in paths], Path(out), as_list(same_source or []))


def prune(
    directory: PathLike,
    *,
    system: str | Sequence[str] | None = None,
    period: PeriodLike | None = None,
    dry_run: bool = False,
) -> "PruneSummary":
    """Discard stored sums. With neither `system` nor `period`, discard those of data that was replaced.

    Args:
        directory: The output directory.
        system: The systems whose sums are discarded. The default is all.
        period: The period whose sums are discarded. The default is all times.
        dry_run: Whether to only count the sums.

    Returns:
        The number of discarded fields by system (`field_counts`), and their size (`byte_count`).

    Raises:
        InputError: The directory has no sums of `system`, or a run has locked it.

    Example:
        verify.prune("scores", system="checkpoint-1000")
    """
    from verify.store.pruning import prune_store

    period = convert_python_values({"period": period})["period"]
    return prune_store(Path(directory), as_list(system or []), period, dry_run=dry_run)


def study(folder: PathLike, name: str, **settings: Any) -> "Study":
    """Run one study on stored sums, without writing any file.

    Args:
        folder: The output directory of a run.
        name: The study's key under `studies` in a recipe.
        **settings: The study's settings, as in a recipe.

    Returns:
        The study's result.

    Raises:
        InputError: The name or a setting is invalid, or the store lacks sums that the study needs.

    Example:
        robustness = verify.study("scores", "robustness")
    """
    return score_store(open_store(Path(folder)), studies={name: convert_python_values(settings)}).studies[
        name
    ]


def open_sums(
    directory: PathLike,
    *,
    truth: str | None = None,
    run: int | str | None = None,
    period: PeriodLike | None = None,
) -> dict[str, dict[str, xr.Dataset]]:
    """Open the stored sums of a run as lazy, labelled Datasets. Nothing is written.

    Args:
        directory: The output directory of a run.
        truth: The name of the truth. It is required only if the recipe has several `truths`.
        run: "latest", or a run number from `wxverify status`. The default is the last complete run.
        period: A period, such as "all". The default is the cases that `report` scores by default.

    Returns:
        A dask-backed Dataset for each variable name and statistic key. Its data variables are the
        statistic's components on (system, init, lead, level, region, ...), without `level` for a surface
        variable. Cases that were not scored are 0, so sums can be added over any initial times.

    Raises:
        InputError: The sums are missing, incomplete or damaged, or `truth` is missing or unknown.

    Example:
        sums = verify.open_sums("scores")["temperature"]["Errors()"].sum("init")
        rmse = (sums.squared / sums.weight) ** 0.5
    """
    from verify.store.labelled_sums import open_variable_sums

    store = open_store(Path(directory), run_id=run, **convert_python_values({"period": period}))
    truths = list(dict.fromkeys(variable.truth for variable in store.manifest.variables))
    if truth is None and len(truths) == 1:
        truth = truths[0]
    if truth not in truths:
        raise InputError(
            f"{directory}: truth={truth!r} does not select one of the run's truths. "
            f"Valid values: {format_list(map(repr, truths))}."
        )
    variables = [variable for variable in store.manifest.variables if variable.truth == truth]
    return {variable.name: open_variable_sums(store, variable) for variable in variables}


def _resolve_recipe(recipe: PathLike | Recipe, period: PeriodLike | None = None) -> Recipe:
    recipe = recipe if isinstance(recipe, Recipe) else load_recipe(Path(recipe))
    if period is None:
        return recipe
    return recipe.model_copy(
        update={"period": coerce_period(convert_python_values({"period": period})["period"])}
    )


def _report_without_inputs(
    recipe: Recipe, output_directory: Path, same_source: str | Sequence[str] | None, error: NoInputsError
) -> "Result":
    from verify.scoring.overrides import list_recipe_overrides

    if recipe.period is None:
        raise InputError(f"{error} To score the stored sums instead, add  --period all.") from None
    changes, fixed_keys = list_recipe_overrides(Archive.from_directory(output_directory).head, recipe)
    if fixed_keys:
        raise InputError(
            f"{error} The stored sums cannot be used instead, because the recipe differs from theirs in "
            f"{format_list(fixed_keys)}. Restore the recipe, or use  wxverify report --period."
        ) from None
    result = report(output_directory, same_source=same_source, **changes)
    # Files that exist but cannot be paired may be faulty, so the cause is shown.
    causes = [str(error)] if isinstance(error, UnpairedInputsError) else []
    return replace(result, activity=[*describe_activity(None, output_directory, result.store), *causes])


def _import_modules(names: Sequence[str]) -> None:
    for name in names:
        importlib.import_module(name)


def score_store(store: Store, **changes: Any) -> "Result":
    from verify.reporting.notebook import Result
    from verify.scoring.overrides import apply_recipe_overrides
    from verify.scoring.results import compute_scores

    logger.info("Scoring run %s of %s", store.run_id, store.path)
    changes["period"] = store.period
    result = compute_scores(store, apply_recipe_overrides(store.manifest, store.path.parent, changes))
    result = replace(result, run_id=store.run_id)
    if store.fallback_reason:
        remark = f"Last complete run ({store.run_id}); a later run is incomplete: {store.fallback_reason}."
        result = replace(result, remarks=[remark, *result.remarks])
    if result.recipe.studies.requested:
        from verify.reporting.studies.registry import attach_studies
        from verify.studies.registry import run_studies

        result = attach_studies(result, run_studies(store, result))
    return Result(**vars(result))


def _extract_cases(recipe: Recipe, output_directory: Path) -> None:
    """Read the fields that case studies and the blinded page show, while the inputs still exist."""
    from verify.scoring.case_selection import iter_case_requests

    store = Store(output_directory)
    extractor = CaseExtractor(recipe, store.path)
    save_cases(store, iter_case_requests(store, recipe), extractor.read_case)
    if recipe.studies.experts:
        from verify.reporting.studies.blinded_page import write_blinded_page

        write_blinded_page(store, recipe, recipe.studies.experts, extractor.read_case)
