"""Regions that select stations by their elevation, or by the columns of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regions.errors import RegionError
from regions.masks import StationRegion
from regions.point_index import PointIndex
from verify.core.errors import InputError, suggest_alternative
from verify.core.text_tables import read_text_table
from verify.recipe.regions import RegionDefinition
from verify.sources.coordinate_names import NameScope, get_names_by_role


@dataclass(frozen=True)
class ElevationRegion:
    """The stations with `minimum` <= elevation < `maximum`, in metres. None is no limit."""

    minimum: float | None
    maximum: float | None

    def contains_points(self, point_index: PointIndex) -> np.ndarray:
        if (elevation := getattr(point_index.grid, "elevation", None)) is None:
            raise RegionError(
                f"the {point_index.grid} has no station elevations. Add a column named elevation to the "
                "truth or, for a grid, select by a  mask  of the orography."
            )
        return _is_in_range(elevation, self.minimum, self.maximum)

    def get_probe_points(self) -> None:
        return None


def _is_in_range(values: np.ndarray, minimum: float | None, maximum: float | None) -> np.ndarray:
    return (values >= (-np.inf if minimum is None else minimum)) & (
        values < (np.inf if maximum is None else maximum)
    )


def select_table_stations(definition: RegionDefinition) -> dict[str, StationRegion]:
    """Return the selected stations of `station_table` by the value of `each`, or under "" without it."""
    path = str(definition.station_table)
    table = read_text_table(path, "stations and their attributes")
    identifier = next(
        (name for name in get_names_by_role(NameScope.TABLES)["station"] if name in table), None
    )
    if identifier is None:
        raise InputError(f"{path}: no column holds the station identifiers. Name it station.")

    def get_column(name: str) -> pd.Series:
        if name.lower() not in table:
            raise InputError(f'{path}: no column "{name}". {suggest_alternative(name, table.columns)}')
        return table[name.lower()]

    is_selected = table[identifier] != ""
    for name, values in (definition.where or {}).items():
        is_selected &= _match_values(get_column(name), values, path)
    if definition.variable:
        cells = get_column(definition.variable)
        numbers = pd.to_numeric(cells, errors="coerce")
        if len(invalid := cells[numbers.isna() & ~cells.str.lower().isin(["", "na", "nan"])]):
            raise InputError(
                f'{path}: "{invalid.iloc[0]}" in the column "{definition.variable}" is not a number. '
                "Write numbers with a decimal point, or select by  where."
            )
        is_selected &= _is_in_range(numbers.to_numpy(float), definition.at_least, definition.below)
    if not is_selected.any():
        raise InputError(f"{path}: no station meets all conditions of the region. Relax one of them.")
    keys = (
        get_column(definition.each).replace("", f"no {definition.each}")
        if definition.each
        else pd.Series("", table.index)
    )
    groups = table[identifier][is_selected].groupby(keys)
    return {str(key): StationRegion(tuple(names.unique())) for key, names in groups}


def _match_values(cells: pd.Series, values: Sequence[str], path: str) -> pd.Series:
    """Return a mask of the `cells` that equal any of `values`, as numbers or as text in any letter case."""
    is_match, numbers = pd.Series(False, cells.index), pd.to_numeric(cells, errors="coerce")
    for value in values:
        matches = (cells.str.lower() == value.lower()) | (numbers == pd.to_numeric(value, errors="coerce"))
        if not matches.any():
            raise InputError(
                f'{path}: no {cells.name} is "{value}". {suggest_alternative(value, cells.unique())}'
            )
        is_match |= matches
    return is_match
