"""Builds the report's track maps from the saved storm fields of single initial times."""

import numpy as np
import pandas as pd

from regions.sphere import to_unit_vectors
from scorecards.sections import Picture, Section
from scorecards.style import system_colours
from verify.core.case_index import format_time
from verify.core.storms import StormRow, compute_distances
from verify.scoring.figure_selection import FigureSelection
from verify.store.case_files import SavedCase

EXPLANATION = (
    "Each map has nearby storms of one initial time, at the scored lead times. Dots mark whole days. An "
    "ensemble is shown by its mean position, and a line ends where its system loses the storm."
)
# Storms that start farther apart have separate maps, on which errors of 100 km remain visible.
MAX_SHARED_MAP_KM = 2500


def build_track_table(selection: FigureSelection, case: SavedCase) -> pd.DataFrame:
    """Return the positions of the truth and of the selected systems, for `plot_tracks`."""
    values = case.fields.to_numpy().reshape(*case.fields.shape[:2], *case.grid.shape)
    frame, source, slot = np.nonzero(np.isfinite(values[:, :, StormRow.MEAN_LAT]))
    leads = selection.variable.lead_times[case.fields["lead_position"].to_numpy()]
    names = case.fields["source"].to_numpy()
    table = pd.DataFrame(
        {
            "source": names[source],
            "storm": slot,
            "lead_hours": leads[frame] / np.timedelta64(1, "h"),
            "lat": values[frame, source, StormRow.MEAN_LAT, slot],
            "lon": values[frame, source, StormRow.MEAN_LON, slot],
        }
    )
    return table[table["source"].isin([names[0], *selection.systems])]


def split_distant_storms(tracks: pd.DataFrame, systems: list[str]) -> list[pd.DataFrame]:
    """Return the rows of each group of nearby storms. A storm that none of `systems` has is omitted."""
    from scipy.sparse.csgraph import connected_components

    tracks = tracks[tracks["storm"].isin(tracks.loc[tracks["source"].isin(systems), "storm"])]
    if tracks.empty:
        return []
    starts = tracks.groupby("storm")[["lat", "lon"]].first()
    vectors = to_unit_vectors(starts["lat"].to_numpy(), starts["lon"].to_numpy())
    _, groups = connected_components(compute_distances(vectors[:, None], vectors) < MAX_SHARED_MAP_KM)
    return [rows for _, rows in tracks.groupby(tracks["storm"].map(pd.Series(groups, starts.index)))]


def build_track_section(selection: FigureSelection, cases: list[SavedCase]) -> Section:
    from scorecards.plots.track_maps import plot_tracks

    colours = system_colours(selection.recipe.systems, selection.recipe.baseline)
    pictures: list[Picture] = []
    for case in cases:
        init_text = format_time(case.init)
        reasons = f": {case.reasons}" if case.reasons else ""
        caption = f"The forecasts from {init_text} UTC{reasons}."
        groups = split_distant_storms(build_track_table(selection, case), list(selection.systems))
        for number, tracks in enumerate(groups, start=1):
            figure = plot_tracks(tracks, title=f"Tracks from {init_text} UTC", colours=colours)
            name = f"tracks {init_text.replace(':', '')}" + (f" {number}" if number > 1 else "")
            pictures.append(Picture(name, caption, figure, {} if pictures else selection.cell_selector))
    return Section("Cyclone tracks", "case studies", [EXPLANATION], pictures=pictures)
