"""Tables of the scores at each station, the worst stations and the largest errors, from the map tiles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from regions.grids import PointGrid
from verify.core.case_index import NO_LEVEL
from verify.recipe.schema import Recipe
from verify.scoring.maps.lead_scores import compute_map_scores
from verify.scoring.maps.tile_reader import LeadTiles
from verify.store.manifest import StoredVariable
from verify.store.tile_layout import LARGEST_ERROR_COLUMNS, LARGEST_ERROR_COUNT, ROWS_PER_SYSTEM

WORST_STATION_COUNT = 10
# A station with less than this fraction of the median sample is not ranked, because its RMSE is noise.
MIN_SAMPLE_FRACTION = 0.2


@dataclass(frozen=True, eq=False)
class StationScorer:
    """Builds the station tables of one variable and level. The index of each table is the point index."""

    variable: StoredVariable
    level_index: int
    grid: PointGrid
    tiles_by_lead: dict[int, LeadTiles]
    recipe: Recipe

    @cached_property
    def _stations(self) -> pd.DataFrame:
        grid, level = self.grid, self.variable.levels[self.level_index]
        columns = {
            "station": np.arange(grid.shape[0]).astype(str) if grid.names is None else grid.names,
            **{
                name: np.nan if (axis := getattr(grid, name)) is None else axis
                for name in ("lat", "lon", "elevation")
            },
            "variable": self.variable.name,
            "level": np.nan if level == NO_LEVEL else level,
            "truth": self.variable.truth,
            "units": self.variable.units,
        }
        return pd.DataFrame(columns)

    def _label_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        stations = self._stations.iloc[rows["point"]]
        return stations.assign(**{name: rows[name].to_numpy() for name in rows if name != "point"})

    def _get_lead_hours(self, lead_index: int) -> float:
        return self.variable.leads[lead_index] / 3600 if self.variable.lead_unit == "s" else np.nan

    @cached_property
    def _scores(self) -> pd.DataFrame:
        parts = [pd.DataFrame(columns=["system", "point", "lead_index", "weight", "bias", "rmse"])]
        for lead_index, tiles in self.tiles_by_lead.items():
            if scores := compute_map_scores(tiles, self.variable, lead_index, self.level_index, self.recipe):
                parts.append(scores.to_dataframe().reset_index().assign(lead_index=lead_index))
        return pd.concat(parts[1:] or parts, ignore_index=True).query("weight > 0")

    @property
    def has_scores(self) -> bool:
        return bool(len(self._scores))

    def build_score_table(self) -> pd.DataFrame:
        """Return the bias, RMSE and improvement of each station, system and mapped lead time."""
        scores = self._scores.rename(columns={"lead_index": "lead_hours"})
        scores["lead_hours"] = scores["lead_hours"].map(
            {i: self._get_lead_hours(i) for i in self.tiles_by_lead}
        )
        leading = ["system", "lead_hours", "weight"]
        return self._label_rows(scores[[*leading, *scores.columns.drop(leading)]])

    def find_worst_stations(self) -> pd.DataFrame:
        """Return each system's stations with the highest RMSE, pooled over the mapped lead times."""
        scores = self._scores
        sums = scores.assign(
            bias=scores["weight"] * scores["bias"], rmse=scores["weight"] * scores["rmse"] ** 2
        )
        pooled = sums.groupby(["system", "point"], sort=False)[["weight", "bias", "rmse"]].sum().reset_index()
        pooled = pooled.assign(
            bias=pooled["bias"] / pooled["weight"], rmse=(pooled["rmse"] / pooled["weight"]) ** 0.5
        )
        pooled = pooled[pooled["weight"] >= MIN_SAMPLE_FRACTION * pooled["weight"].median()]
        return self._label_rows(_select_largest(pooled, pooled["rmse"], WORST_STATION_COUNT))

    def find_largest_errors(self) -> pd.DataFrame:
        """Return each system's largest absolute errors over the mapped lead times."""
        parts = []
        for lead_index, tiles in self.tiles_by_lead.items():
            rows = pd.DataFrame(tiles.load_largest_errors(self.level_index), columns=LARGEST_ERROR_COLUMNS)
            columns = {
                "point": rows["point"].astype(int),
                "system": np.array(tiles.systems)[rows["system"].astype(int)],
                "init": rows["init"].to_numpy(np.int64).astype("M8[s]").astype(str),
                "lead_hours": self._get_lead_hours(lead_index),
                "forecast": rows["observed"] + rows["error"],
            }
            parts.append(pd.DataFrame(columns).join(rows[["observed", "error"]]))
        errors = pd.concat(parts, ignore_index=True)
        return self._label_rows(_select_largest(errors, errors["error"].abs(), LARGEST_ERROR_COUNT))

    def build_series(self, points: list[int]) -> dict[int, pd.DataFrame]:
        """Return the bias and RMSE of each batch of initial times at `points`, at their worst leads."""
        scores = self._scores[self._scores["point"].isin(points)]
        worst_leads = scores.sort_values("rmse").groupby("point")["lead_index"].last()
        series = {}
        for lead_index, lead_points in worst_leads.groupby(worst_leads).groups.items():
            tiles = self.tiles_by_lead[int(lead_index)]
            inits, sums = tiles.load_point_series(self.level_index, np.asarray(lead_points))
            for point, point_sums in zip(lead_points, np.moveaxis(sums, -1, 0), strict=True):
                weight, signed, squared = point_sums.reshape(-1, ROWS_PER_SYSTEM).T
                weight = np.where(weight > 0, weight, np.nan)
                table = pd.MultiIndex.from_product([inits, tiles.systems], names=["init", "system"]).to_frame(
                    False
                )
                series[point] = table.assign(
                    lead_hours=self._get_lead_hours(int(lead_index)),
                    bias=signed / weight,
                    rmse=(squared / weight) ** 0.5,
                )
        return {point: series[point] for point in points}


def _select_largest(rows: pd.DataFrame, sizes: pd.Series, count: int) -> pd.DataFrame:
    """Return the `count` rows of each system with the largest `sizes`, with their rank, in its order."""
    ranks = sizes.groupby(rows["system"]).rank(method="first", ascending=False).astype(int)
    return rows.assign(rank=ranks)[ranks <= count].sort_values("rank", kind="stable")
