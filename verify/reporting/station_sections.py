"""Build the report's section on stations: their scores, the worst ones, the largest errors, and series."""

from collections.abc import Iterator

import pandas as pd

from regions.grids import PointGrid
from scorecards.sections import Picture, Section, Table
from verify.core.case_index import format_field_name
from verify.scoring.maps.station_scores import StationScorer
from verify.scoring.maps.tile_reader import load_map_grid, load_tiles_by_lead
from verify.scoring.results import ScoringResult

# For each field: the stations of the highest ranks in each of the two lists have a series.
SERIES_PER_LIST = 3
CAPTIONS = {
    "worst_stations": "The stations with the highest RMSE of each system, over the mapped lead times.",
    "largest_errors": "The largest single errors of each system, over the mapped lead times.",
    "station_scores": "The scores of each station. weight is its number of initial times.",
}


def build_station_sections(result: ScoringResult) -> Iterator[Section]:
    """Yield the station tables of the variables that are mapped at stations, if there are any."""
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in CAPTIONS}
    pictures: list[Picture] = []
    for scorer in _iter_scorers(result):
        worst, largest = scorer.find_worst_stations(), scorer.find_largest_errors()
        points = [point for table in (worst, largest) for point in table.index.unique()[:SERIES_PER_LIST]]
        prefix = f"station-{scorer.variable.key}-{scorer.level_index}"
        anchors = {point: f"{prefix}-{point}" for point in points}
        pictures += _plot_series(scorer, anchors)
        for name, table in zip(CAPTIONS, (worst, largest, scorer.build_score_table()), strict=True):
            parts[name].append(table.assign(anchor=table.index.map(anchors).fillna("")))
    if parts["station_scores"]:
        tables = []
        for name, caption in CAPTIONS.items():
            rows = pd.concat(parts[name], ignore_index=True)
            links = rows.pop("anchor").tolist()
            unused = [column for column in ("level", "truth", "elevation") if rows[column].isna().all()]
            tables.append(Table(name, caption, rows.drop(columns=unused), links))
        sentence = "A linked station in the tables leads to its series. An ensemble is scored by its mean."
        yield Section("Stations", sentences=[sentence], tables=tables, pictures=pictures)


def _iter_scorers(result: ScoringResult) -> Iterator[StationScorer]:
    if (store := result.store) is None or not result.recipe.maps:
        return
    for variable in () if store.incomplete_reason else store.manifest.variables:
        if not variable.maps:
            continue
        if not isinstance(load_map_grid(store.path / variable.maps.grid_file), PointGrid):
            continue
        tiles = load_tiles_by_lead(store, variable, result.recipe)
        # The tiles of a mesh or a curvilinear grid have no list of errors.
        if any(lead.has_largest_errors for lead in tiles.values()):
            grid = next(iter(tiles.values())).grid
            assert isinstance(grid, PointGrid)
            scorers = (
                StationScorer(variable, level, grid, tiles, result.recipe) for level in variable.maps.levels
            )
            yield from (scorer for scorer in scorers if scorer.has_scores)


def _plot_series(scorer: StationScorer, anchors: dict[int, str]) -> Iterator[Picture]:
    from scorecards.plots.station_series import plot_station_series

    variable, grid = scorer.variable, scorer.grid
    field_name = format_field_name(variable.name, variable.levels[scorer.level_index], variable.truth)
    for point, series in scorer.build_series(list(anchors)).items():
        station, lead_hours = point if grid.names is None else grid.names[point], series["lead_hours"].iloc[0]
        title = f"Station {station}: {field_name}" + (f", +{lead_hours:g}h" if pd.notna(lead_hours) else "")
        caption = f"{title}. Each point pools the initial times up to the next."
        if grid.lat is not None and grid.lon is not None:
            caption += (
                f" The station is at latitude {grid.lat[point]:.2f}°, longitude {grid.lon[point]:.2f}°."
            )
        figure = plot_station_series(
            series, title=title, units=variable.units, baseline=scorer.recipe.baseline
        )
        yield Picture(title, caption, figure, anchor=anchors[point])
