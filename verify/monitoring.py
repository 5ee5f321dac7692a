"""The public function `verify.monitor`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from verify.api import PathLike, PeriodLike, TimeLike
from verify.core.errors import InputError
from verify.core.output_directory import MONITOR_FILES, OutputDirectory
from verify.recipe.monitoring import normalize_time
from verify.recipe.python_values import convert_python_values
from verify.reporting.monitor_files import write_monitor_files
from verify.scoring.monitoring.results import MonitorResult, compute_monitoring
from verify.scoring.overrides import apply_recipe_overrides
from verify.store.archive import open_store
from verify.store.locking import get_directory_lock
from verify.store.manifest import SUMS_DIRECTORY, Manifest


def monitor(
    directory: PathLike,
    out: PathLike | None = None,
    *,
    period: PeriodLike = "all",
    baseline: str | None = None,
    now: TimeLike | None = None,
    **settings: Any,
) -> MonitorResult:
    """Compute scores against date and alerts from stored sums, and write their tables and monitor.html.

    Args:
        directory: The output directory of runs. Their input files are not needed.
        out: Another directory for the output files. `directory` is then only read.
        period: The period to monitor. Runs before it are not used as a reference either.
        baseline: Another of the stored systems as the baseline.
        now: The time in UTC against which lateness is judged. The default is the newest initial time.
        **settings: Replacements for the keys under the recipe's `monitor`, such as `dates`.

    Returns:
        The tables. `active_alerts` is empty if nothing needs attention.

    Raises:
        InputError: The sums are missing or damaged, a setting is invalid, or a file that wxverify did not
            write would be replaced.

    Example:
        result = verify.monitor("scores", dates={"upgrade": "2020-06-30"})
        print(result.active_alerts)
    """
    store_directory = Path(directory)
    output_directory = OutputDirectory(store_directory if out is None else Path(out))
    values = convert_python_values({"period": period, "now": now, "monitor": settings})
    try:
        current_time = None if now is None else np.datetime64(normalize_time(values["now"]))
    except ValueError as error:
        raise InputError(f"now: {error}") from None
    if not (store_directory / SUMS_DIRECTORY).is_dir():
        # Raises the error for a directory with no store, before locking would create one.
        Manifest.read(store_directory / SUMS_DIRECTORY)
    output_directory.check_overwrite(MONITOR_FILES)
    is_writable = output_directory.path.resolve() == store_directory.resolve()
    with get_directory_lock(store_directory).lock_report() if is_writable else nullcontext():
        store = open_store(store_directory, period=values["period"] or "all")
        config = store.manifest.recipe.get("monitor", {}) | values["monitor"]
        changes = {"period": store.period, "baseline": baseline, "monitor": config}
        recipe = apply_recipe_overrides(store.manifest, store_directory, changes)
        result = replace(
            compute_monitoring(store, recipe, current_time), output_directory=output_directory.path
        )
        write_monitor_files(result, output_directory)
    return result
