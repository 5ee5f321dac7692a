"""The readers of cyclone tracks, on real files."""

import numpy as np
import pytest
import xarray as xr

from verify.core.errors import InputError
from verify.recipe.sources import SourceConfig
from verify.sources.track_sources import read_tracks


def read_file(path, *, is_truth=False, **keys):
    return read_tracks("a", SourceConfig(path=[str(path)], **keys), is_truth=is_truth)


def test_a_deck_with_several_techniques_needs_a_selection(real_data):
    with pytest.raises(InputError, match=r"CARQ, HMON, HWRF, OFCL\. Choose one with  select"):
        read_file(real_data / "cyclones/florence2018_all.dat")


def test_several_techniques_are_ensemble_members(real_data):
    tracks = read_file(real_data / "cyclones/florence2018_all.dat", select={"technique": "h*"})
    assert set(tracks.records["member"]) == {"HMON", "HWRF"}


@pytest.mark.slow
def test_ibtracs_in_netcdf_and_csv(real_data, tmp_path):
    path = real_data / "cyclones/IBTrACS.last3years.v04r00_2_storms.nc"
    records, dataset = read_file(path, is_truth=True).records, xr.open_dataset(path, decode_times=False)
    assert len(records) == dataset["lat"].count()
    assert records["wind"].sum() == dataset["usa_wind"].sum()
    assert records.loc[0, ["storm", "time", "lat", "lon"]].tolist() == [
        "2021001S14136",
        1609459200,
        -13.81,
        136.4,
    ]
    names = "sid iso_time lat lon nature track_type usa_atcf_id usa_lat usa_lon usa_status usa_wind usa_pres"
    table = dataset[names.split()].to_dataframe().dropna(subset="lat")[names.split()]
    table = table.map(lambda cell: cell.decode() if isinstance(cell, bytes) else cell).rename(
        columns=str.upper
    )
    header, _, rows = table.to_csv(index=False, na_rep=" ").partition("\n")
    (tmp_path / "ibtracs.csv").write_text(
        f"{header}\n , ,degrees_north,degrees_east, , , , , , ,kts,mb\n{rows}"
    )
    from_csv = read_file(tmp_path / "ibtracs.csv", is_truth=True).records
    columns = ["time", "lat", "lon", "wind", "pressure"]
    np.testing.assert_allclose(from_csv[columns], records[columns], rtol=0, atol=2e-4)


def test_tempest_extremes(real_data):
    tracks = read_file(real_data / "cyclones/TempestExtremes-sample.txt", is_truth=True)
    assert (tracks.records["storm"].nunique(), tracks.wind_units, tracks.is_exhaustive) == (8, "m/s", True)
    first = tracks.records.loc[0, ["lat", "lon", "wind", "pressure"]]
    assert first.tolist() == pytest.approx([18, 302.5, 19.18985, 1003.906])


@pytest.mark.slow
def test_ecmwf_bufr(real_data):
    records = read_file(real_data / "cyclones/tropical_cyclone.bufr").records
    in_fa = records[records["storm"] == "WP272015"]
    assert in_fa["member"].nunique() == 52
    values = in_fa.loc[in_fa["member"] == "2", ["lat", "lon", "wind", "pressure"]][:2]
    np.testing.assert_allclose(values, [[5.4, 156.9, 22.1, 1000], [6.3, 155.8, 19.5, 1000]])
