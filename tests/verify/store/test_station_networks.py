"""A daily archive of a synthetic station network in which stations open and close."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from archives import skip_output_files  # noqa: F401

import verify
from verify.engine import incremental
from verify.reporting.station_sections import build_station_sections
from verify.scoring.maps import tile_reader

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("skip_output_files")]

LATITUDES = {"a": 41.0, "b": 42.0, "c": 43.0, "d": 44.0}
STATIONS_BY_DAY = {1: "bd", 2: "bd", 3: "abd", 4: "ab", 5: "abc", 6: "bc"}


def get_error(day, station):
    return day + (LATITUDES[station] - 40) / 8


def write_day(directory, day, forecast_format, latitudes=LATITUDES):
    """Write a forecast of 240 K + latitude, and the reports that give it the errors of `get_error`."""
    init, stations = pd.Timestamp(2020, 1, day), list(STATIONS_BY_DAY[day])
    rows = pd.DataFrame({"station": stations, "lat": [latitudes[name] for name in stations], "lon": 5.0})
    observed = [240 + LATITUDES[name] - get_error(day, name) for name in stations]
    truth = rows.assign(time=init + pd.Timedelta("1D"), **{"2t (K)": observed})
    truth.to_csv(directory / f"truth-{day}.csv", index=False)
    if forecast_format == "csv":
        forecast = rows.assign(init=init, lead_hours=24, **{"2t (K)": 240 + rows["lat"]})
        forecast.to_csv(directory / f"model-{day}.csv", index=False)
    else:
        lat = np.arange(40.0, 47)
        coords = {"init": [init], "lead": [pd.Timedelta("1D")], "lat": lat, "lon": [4.0, 5.0, 6.0]}
        values = np.broadcast_to(240 + lat[:, None], (1, 1, len(lat), 3))
        field = xr.DataArray(values, coords, name="2t", attrs={"units": "K"})
        field.to_netcdf(directory / f"model-{day}.nc")


def run_archive(directory, **config):
    return verify.compare(
        truth=str(directory / "truth-*"),
        forecasts={"model": str(directory / "model-*")},
        metrics="bias",
        period="all",
        out=directory / "out",
        workers=1,
        **config,
    )


def iter_daily_results(directory, forecast_format, **config):
    """Run each day, with the files of the last three days."""
    for day in STATIONS_BY_DAY:
        write_day(directory, day, forecast_format)
        for path in directory.glob(f"*-{day - 3}.*"):
            path.unlink()
        yield run_archive(directory, **config)


@pytest.fixture
def errors():
    rows = [(day, name, get_error(day, name)) for day, names in STATIONS_BY_DAY.items() for name in names]
    return pd.DataFrame(rows, columns=["day", "station", "error"])


@pytest.mark.parametrize("forecast_format", ["csv", "nc"])
def test_a_new_or_absent_station_costs_only_its_own_times(tmp_path, monkeypatch, errors, forecast_format):
    read_counts, summed_counts = [], []
    for name, counts in (("read_case_sample", read_counts), ("reduce_sample", summed_counts)):
        monkeypatch.setattr(incremental, name, record_case_counts(getattr(incremental, name), counts))
    *_, result = iter_daily_results(tmp_path, forecast_format)
    assert summed_counts == [1] * 6
    if forecast_format == "nc":
        assert read_counts == [1] * 6
    assert (result.scores.n_times.item(), result.scores.coverage.item()) == (6, 1)
    assert result.scores.value.item() == pytest.approx(errors["error"].mean())


def record_case_counts(function, counts):
    return lambda job, cases, *rest: counts.append(len(cases)) or function(job, cases, *rest)


def test_a_corrected_station_position_is_summed_again(tmp_path):
    write_day(tmp_path, 1, "nc")
    before = run_archive(tmp_path).scores.value.item()
    forecast_path = (tmp_path / "model-1.nc").rename(tmp_path / "unchanged.nc")
    write_day(tmp_path, 1, "nc", LATITUDES | {"d": 45.0})
    forecast_path.replace(tmp_path / "model-1.nc")
    assert run_archive(tmp_path).scores.value.item() == pytest.approx(before + 1 / 2)


def test_a_new_station_changes_the_density_weights_of_earlier_times(tmp_path):
    for day in (2, 3):
        write_day(tmp_path, day, "nc")
        result = run_archive(tmp_path, weights="station-density")
    assert result.activity[0].startswith("Summed 2 fields")


def test_station_tables_cover_the_stations_of_all_stored_times(tmp_path, errors):
    *_, result = iter_daily_results(tmp_path, "csv", maps=True)
    (section,) = build_station_sections(result)
    tables = {table.name: table.rows for table in section.tables}
    scores, by_station = tables["station_scores"].set_index("station"), errors.groupby("station")["error"]
    assert scores["weight"].to_dict() == by_station.size().to_dict()
    assert scores["bias"].to_dict() == pytest.approx(by_station.mean().to_dict())
    assert scores["lat"].to_dict() == LATITUDES
    expected = errors.sort_values("error", ascending=False)
    assert tables["largest_errors"]["station"].tolist() == expected["station"].tolist()


def test_station_tables_include_earlier_tiles_that_list_no_largest_errors(tmp_path):
    write_day(tmp_path, 1, "csv")
    run_archive(tmp_path, maps=True)
    # Release 0.1.0 wrote its tiles without this array.
    (path,) = tmp_path.glob("out/sums/map-*.npz")
    with np.load(path) as file:
        arrays = {name: file[name] for name in file if name != "largest_errors"}
    np.savez(path, **arrays)
    for path in tmp_path.glob("*-1.csv"):
        path.unlink()
    write_day(tmp_path, 4, "csv")
    (section,) = build_station_sections(run_archive(tmp_path, maps=True))
    scores = section.tables[-1].rows
    assert scores.set_index("station")["weight"].to_dict() == {"a": 1, "b": 2, "d": 1}


def test_a_united_station_list_is_read_in_slabs(tmp_path, monkeypatch):
    monkeypatch.setattr(tile_reader, "POINTS_PER_SLAB", 2)
    path = tmp_path / "tile.npz"
    np.savez(path, **{"points-0-0": np.tile([1.0, 2.0], (3, 1)), "points-0-2": np.full((3, 1), 3.0)})
    batch = tile_reader.TileBatch(np.zeros(1), 0, {"model": (path, 0, None)}, {path: np.array([4, 0, 3])}, 5)
    slabs = [batch.read_array(f"points-0-{start}", ["model"]) for start in (0, 2, 4, 6)]
    assert [slab[0].tolist() for slab in slabs[:3]] == [[2, 0], [0, 3], [1]]
    assert slabs[3] is None
