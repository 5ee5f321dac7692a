"""The sections of the monitoring page."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from scorecards import labels, style
from scorecards.figures import render_png
from scorecards.plots.time_series import plot_availability, plot_time_series
from scorecards.sections import Picture, Section, Table
from verify.core.case_index import NO_LEVEL, format_field_name
from verify.recipe.pairing import TRUTH
from verify.scoring.monitoring.results import MonitorResult
from verify.scoring.monitoring.running_means import CellHistory
from verify.scoring.monitoring.series import list_cell_columns

# The pictures are about 360 CSS pixels wide, and stay sharp on screens with twice that density.
PICTURE_DPI = 190
MAX_CROSSING_PICTURES = 6


def _list_identifying_columns(result: MonitorResult) -> list[str]:
    columns = list_cell_columns(result.recipe)
    return [name for name in columns if name not in ("system", "stratum", "lead_hours")]


def _make_picture(title: str, figure: Figure) -> Picture:
    return Picture(title, title, render_png(figure, PICTURE_DPI))


def _select_rows(table: pd.DataFrame, cell: pd.Series, columns: list[str]) -> pd.DataFrame:
    for name in columns:
        table = table[table[name].isna() if pd.isna(cell[name]) else table[name] == cell[name]]
    return table


def _format_cell(cell: pd.Series) -> str:
    """Return the field, region and score of a cell, without its lead time."""
    level = NO_LEVEL if pd.isna(cell["level"]) else cell["level"]
    parts = [format_field_name(cell["variable"], level, cell["truth"] if pd.notna(cell["truth"]) else None)]
    parts += [name for name in (cell["region"], cell.get("condition", "all")) if name != "all"]
    parts.append(cell.get("label", cell["metric"].upper()))
    parts += [f"{name} {cell[name]:g}" for name in ("threshold", "window") if pd.notna(cell[name])]
    return ", ".join([*parts, *([cell["options"]] if pd.notna(cell["options"]) else [])])


def _format_title(history: CellHistory) -> str:
    return f"{_format_cell(history.cell)}, +{history.cell['lead']}"


def _format_axis_label(name: str, history: CellHistory) -> str:
    return ", ".join(filter(None, (name, labels.typeset_units(history.cell["units"]))))


def _select_alert_times(result: MonitorResult, history: CellHistory) -> list[Any]:
    alerts = _select_rows(result.alerts, history.cell, ["variable", "truth"])
    return alerts.loc[alerts["system"] != TRUTH, "init"].drop_duplicates().tolist()


def _build_score_section(result: MonitorResult, options: dict[str, Any]) -> Section:
    pictures = []
    for history in result.histories:
        title, ylabel = _format_title(history), _format_axis_label(history.cell["label"], history)
        alerts = _select_alert_times(result, history)
        figure = plot_time_series(history.scores, title=title, ylabel=ylabel, alerts=alerts, **options)
        pictures.append(_make_picture(title, figure))
    sentence = (
        f"Each dot is one run. The line is the score of the preceding {result.recipe.monitor.window}, and "
        "the band is its 95% interval. Triangles mark alerts for any cell of the variable. The recipe's key "
        "monitor selects the cells that are drawn; tables/time_series.csv has all cells."
    )
    return Section("Scores", sentences=[sentence], pictures=pictures)


def _build_gain_section(result: MonitorResult, options: dict[str, Any]) -> Section:
    pictures = []
    for history in (item for item in result.histories if len(item.gains)):
        title, ylabel = _format_title(history), _format_axis_label("Gain", history)
        figure = plot_time_series(history.gains, title=title, ylabel=ylabel, zero_line=True, **options)
        pictures.append(_make_picture(title, figure))
    sentence = f"A positive gain means that the system is better than {result.recipe.baseline}."
    return Section("Gain over the baseline", sentences=[sentence], pictures=pictures)


def _build_change_section(result: MonitorResult) -> Section:
    sentences, changes = [], result.changes
    for name, date in result.recipe.monitor.dates.items():
        prefix, rows = f"{name} ({date.removesuffix('T00:00:00')})", changes[changes["name"] == name]
        if rows.empty:
            sentences.append(f"{prefix}: a test needs a baseline, and runs on both sides of the date.")
        for system, verdicts in rows.groupby("system", sort=False)["verdict"]:
            counts = verdicts.value_counts()
            better, worse, unclear, untested = (
                counts.get(key, 0) for key in ("better", "worse", "unclear", "untested")
            )
            sentences.append(
                f"{prefix}: the gain of {system} rose in {labels.format_count(better, 'cell')}, fell in "
                f"{worse:,}, and has no significant change in {unclear:,}."
                + (f" Too few runs leave {untested:,} untested." if untested else "")
            )
    columns = ["name", "system", *_list_identifying_columns(result), "verdict", "gain_before", "gain_after"]
    rows = changes.sort_values("p_value")[[*columns, "change_lower", "change_upper", "q_value"]]
    caption = "The changes in the gain with their 95% intervals, most significant first."
    tables = [Table("tables/gain_changes.csv", caption, rows.dropna(axis=1, how="all"))] if len(rows) else []
    return Section("Named dates", sentences=sentences, tables=tables)


def _build_period_section(result: MonitorResult, options: dict[str, Any]) -> Section:
    pictures, years = [], []
    for history in result.histories:
        title, rows = (
            _format_title(history),
            _select_rows(result.period_means, history.cell, _list_identifying_columns(result)),
        )
        months, ylabel = (
            rows[rows["pooled_by"] == "month"],
            _format_axis_label(history.cell["label"], history),
        )
        figure = plot_time_series(_add_month_centres(months), title=title, ylabel=ylabel, **options)
        pictures.append(_make_picture(title, figure))
        years.append(rows[rows["pooled_by"] == "year"].assign(cell=title))
    tables = []
    if years:
        yearly = pd.concat(years).pivot_table("value", ["cell", "system"], "period", sort=False)
        tables.append(
            Table("tables/period_means.csv", "Yearly scores.", yearly.sort_index(axis=1).reset_index())
        )
    sentence = "Each score is computed from the pooled sums of the runs that start in that month or year."
    return Section("Months and years", sentences=[sentence], pictures=pictures, tables=tables)


def _add_month_centres(months: pd.DataFrame) -> pd.DataFrame:
    return months.assign(init=pd.to_datetime(months["period"], format="%Y-%m") + pd.Timedelta(days=14))


def _build_crossing_section(result: MonitorResult, options: dict[str, Any]) -> Section:
    keys = [name for name in (*_list_identifying_columns(result), "limit") if name != "lead"]
    curves = [
        rows
        for _, rows in result.crossings.groupby(keys, dropna=False, sort=False)
        if rows["lead_hours"].notna().any()
    ]
    drawn_fields = {_format_cell(history.cell.drop("label")) for history in result.histories}
    curves.sort(key=lambda rows: _format_cell(rows.iloc[0]) not in drawn_fields)
    pictures = []
    for rows in curves[:MAX_CROSSING_PICTURES]:
        title = f"{_format_cell(rows.iloc[0])} reaches {rows['limit'].iloc[0]:g}"
        hours, unit = (24, "days") if rows["lead_hours"].max() > 48 else (1, "hours")
        months = _add_month_centres(rows).assign(value=rows["lead_hours"] / hours)
        pictures.append(
            _make_picture(
                title, plot_time_series(months, title=title, ylabel=f"Lead time, {unit}", **options)
            )
        )
    sentence = (
        "The lead time at which each month's score first becomes worse than the limit. A month in which it "
        "does not cross the limit has no point. tables/monthly_crossings.csv has all curves."
    )
    if not curves:
        sentence = "No monthly score crosses a limit. The recipe's key crossings sets the limits."
    return Section("Lead time at a limit", sentences=[sentence], pictures=pictures)


def _build_availability_section(result: MonitorResult) -> Section:
    pictures = [
        _make_picture(f"Availability of {system}", plot_availability(days, title=str(system)))
        for system, days in result.availability.groupby("system")
    ]
    sentence = (
        "A day is partial if a run or field is absent, or has fewer values than usual. Forecasts are "
        "shown by initial time, and the truth by valid time. A blank day has nothing scheduled."
    )
    return Section("Data availability", sentences=[sentence], pictures=pictures)


def iter_monitor_sections(result: MonitorResult) -> Iterator[Section]:
    """Yield the sections that have content."""
    recipe = result.recipe
    options = {
        "colours": style.system_colours(recipe.systems, recipe.baseline),
        "dates": recipe.monitor.dates,
    }
    yield _build_score_section(result, options)
    if (gain_section := _build_gain_section(result, options)).pictures:
        yield gain_section
    if recipe.monitor.dates:
        yield _build_change_section(result)
    yield _build_period_section(result, options)
    yield _build_crossing_section(result, options)
    yield _build_availability_section(result)
