"""Write the tables and the page of `wxverify monitor`."""

import pandas as pd

from scorecards.html.monitor_page import render_monitor_page
from verify.core.case_index import format_time
from verify.core.errors import format_list
from verify.core.output_directory import MONITOR_FILES, OutputDirectory
from verify.reporting.csv_files import append_csv_rows, write_csv
from verify.reporting.monitor_sections import iter_monitor_sections
from verify.scoring.monitoring.results import MonitorResult
from verify.scoring.monitoring.series import list_cell_columns


def _format_times(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its times in the ISO 8601 notation of scores.csv."""
    columns = {}
    for name in table.select_dtypes("datetime"):
        codes, times = pd.factorize(table[name])
        time_format = "%Y-%m-%dT%H:%M:%SZ" if times.second.any() else "%Y-%m-%dT%H:%MZ"
        columns[name] = pd.Categorical.from_codes(codes, times.strftime(time_format))
    return table.assign(**columns)


def describe_monitoring(result: MonitorResult) -> list[str]:
    """Return the sentences that state what was checked."""
    sentences = [f"The newest stored run is of {format_time(result.newest_init)} UTC."]
    if result.untested_variables:
        sentences.append(
            f"The scores of {format_list(result.untested_variables)} are not tested for alerts, which needs "
            "a score with a better direction and 15 earlier runs at the same time of day."
        )
    if len(inits := result.difficult_days["init"].drop_duplicates().sort_values(ascending=False)):
        sentences.append(
            "These runs have unusually large errors that other systems share, so they raise no alert: "
            f"{format_list(map(format_time, inits.to_numpy()), 5)}."
        )
    return [*sentences, *result.notes]


def write_monitor_files(result: MonitorResult, output_directory: OutputDirectory) -> None:
    """Write `MONITOR_FILES`. The alerts come first, so that they do not depend on the rest."""
    alerts_name, means_name, changes_name, crossings_name, series_name, page_name = MONITOR_FILES
    tables = {
        alerts_name: result.alerts,
        means_name: result.period_means,
        changes_name: result.changes,
        crossings_name: result.crossings,
    }
    for name, table in tables.items():
        with output_directory.open_for_writing(name) as path:
            write_csv(_format_times(table), path)
    with output_directory.open_for_writing(series_name) as path:
        write_csv(pd.DataFrame(columns=[*list_cell_columns(result.recipe), "init", "value"]), path)
        for table in (table for series in result.series for table in series.iter_tables()):
            append_csv_rows(_format_times(table), path)
    title = f"Monitoring: {result.recipe.title}" if result.recipe.title else "Forecast monitoring"
    sections = list(iter_monitor_sections(result))
    output_directory.write(
        page_name, render_monitor_page(title, describe_monitoring(result), result.alerts, sections)
    )
