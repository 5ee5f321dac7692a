"""Every reader that wraps another keeps each member in its own column when a member is missing."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

from regions.grids import LatLonGrid
from verify.core.accumulation import SINCE_INIT
from verify.core.case_index import CaseIndex
from verify.engine.auxiliary_fields import MissingAsNanReader
from verify.pairing.unit_conversion import convert_units
from verify.recipe.sources import SourceConfig
from verify.regridding.fields import regrid_field
from verify.sources.opening import open_source

INITS = np.array(["2020-01-01", "2020-01-02", "2020-01-03"], "M8[s]")
LEADS = np.array([6], "m8[h]").astype("m8[s]")
AXIS = np.arange(3.0)


def make_run(init, members):
    """Return one run in which member m has the value m everywhere."""
    coordinates = {"init": [init], "lead": LEADS, "member": members, "lat": AXIS, "lon": AXIS}
    values = np.ones((1, 1, 1, 3, 3)) * np.array(members)[:, None, None]
    return xr.Dataset({"pr": (list(coordinates), values, {"units": "mm/h"})}, coordinates)


@pytest.fixture
def field():
    """An ensemble whose second run lacks member 1, and which has no third run."""
    source = SourceConfig(path=[make_run(INITS[0], [1, 2, 3]), make_run(INITS[1], [2, 3])])
    return open_source("model", source, None, is_truth=False).fields["pr"]


def read_members(field, reader, inits=INITS[:2]):
    stack = reader.read(CaseIndex.from_product(inits, LEADS, field.levels))
    rows = stack.get_rows_by_member()
    return np.where(rows >= 0, stack.values[rows, 0], np.nan)


@pytest.mark.parametrize("latitudes", [AXIS[::-1], np.array([0.5, 1.5])], ids=["reordered", "regridded"])
def test_a_change_of_grid_keeps_member_identity(field, latitudes):
    regridded = regrid_field(field, LatLonGrid(latitudes, AXIS))
    np.testing.assert_allclose(read_members(field, regridded.reader), [[1, 2, 3], [np.nan, 2, 3]])


def test_filling_in_absent_cases_keeps_member_identity(field):
    expected = [[1, 2, 3], [np.nan, 2, 3], [np.nan] * 3]
    np.testing.assert_allclose(read_members(field, MissingAsNanReader(field.reader, 9), INITS), expected)


def test_conversion_of_a_rate_to_a_total_keeps_member_identity(field):
    total = convert_units(replace(field, accumulation_period=SINCE_INIT, cell_method="mean"), "mm")
    np.testing.assert_allclose(read_members(field, total.reader), [[6, 12, 18], [np.nan, 12, 18]])
