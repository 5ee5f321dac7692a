"""Tables in the layouts and notations that users save, with hand-calculated expected scores."""

import gzip

import numpy as np
import pandas as pd
import pytest
from opened import open_test_field, open_test_source

import verify
from verify.core.errors import InputError

OBSERVED = """station,lat,lon,time,t
01001,70.9,-8.7,2020-01-02 06:00,1.5
1002,80.1,16.3,2020-01-02 06:00,-2
01001,70.9,-8.7,2020-01-13 06:00,1003.25
"""
# Errors of 1, 2 and 6, and a station that is not observed.
FORECAST = """sid,init,lead_hours,t
1002 ,2020-01-01T06,24,0
1001,2020-01-01T06,24,2.5
7,2020-01-01T06,24,50
1001,2020-01-12T06,24,1009.25
"""
PAIRED = "date,obs,old,P1,P2\n2020-01-01,1,4,0,4\n2020-01-02,0,1,1,3\n"


@pytest.fixture
def compare(tmp_path):
    def compare_tables(truth, forecast, truth_config=None, forecast_config=None, metrics="mae", **recipe):
        sources = []
        for name, text, source_config in (
            ("truth", truth, truth_config),
            ("forecast", forecast, forecast_config),
        ):
            path = tmp_path / f"{'truth' if text is truth else name}.csv"
            path.write_text(text, "utf-8", newline="")
            sources.append({"path": path, **(source_config or {})})
        return verify.compare(truth=sources[0], forecasts={"new": sources[1]}, metrics=metrics, **recipe)

    return compare_tables


def get_score(result):
    return result.scores["value"].item()


def replace_dates(first, second):
    return OBSERVED.replace("2020-01-02 06:00", first).replace("2020-01-13 06:00", second)


SEMICOLONS = OBSERVED.replace(",", ";").replace(".", ",")
NOTATIONS = {
    "clean": OBSERVED,
    "semicolons and decimal commas": SEMICOLONS,
    "thousands": SEMICOLONS.replace("1003", "1.003"),
    "quoted thousands": OBSERVED.replace("1003.25", '"1,003.25"'),
    "tabs": OBSERVED.replace(",", "\t"),
    "blanks": "# " + OBSERVED.replace(" ", "T").replace(",", "   "),
    "byte-order mark and CRLF": "\ufeff" + OBSERVED.replace("\n", "\r\n"),
    "titles": "Exported, by station and time\nDate,2020-02-01\n\n" + OBSERVED + "\nSource: synthetic\n",
    "empty rows": OBSERVED.replace("\n", "\n,,,,\n\n"),
    "empty columns": OBSERVED.replace("\n", ",,\n"),
    "letter case": OBSERVED.replace("station,lat,lon,time,t", "Station ID, LAT, Lon, Time (UTC), T"),
    "units row": OBSERVED.replace("t\n", "t\n,deg,deg,UTC,m\n"),
    "files joined": OBSERVED + OBSERVED,
    "minus sign": OBSERVED.replace(",-", ",−"),
    "gaps": OBSERVED + "7,1,1,2020-01-02 06:00,n/a\n1002,80.1,16.3,2020-01-13 06:00,\n",
    "codes": OBSERVED + "7,1,1,2020-01-02 06:00,-9999.0\n",
    "day first": replace_dates("02/01/2020 06:00", "13/01/2020 06:00"),
    "month first": replace_dates("1/2/20 6:00 AM", "1/13/20 6:00 AM"),
    "dots": replace_dates("2.1.2020 06:00", "13.1.2020 06:00"),
    "month names": replace_dates("2 Jan 2020 06:00", "13-Jan-2020 06:00"),
    "compact": replace_dates("2020010206", "2020011306"),
    "time zones": replace_dates("2020-01-02T07:00+01:00", "2020-01-13T06:00:00Z"),
    "seconds since 1970": replace_dates("1577944800", "1578895200"),
    "date and time": replace_dates("2020-01-02,0600", "2020-01-13,0600").replace("time", "date,time"),
    "date in parts": replace_dates("2020,1,2,6", "2020,1,13,6").replace("time", "year,month,day,hour"),
}


@pytest.mark.parametrize("notation", NOTATIONS)
def test_every_notation_of_a_table_gives_the_same_score(compare, notation):
    assert get_score(compare(NOTATIONS[notation], FORECAST)) == pytest.approx(3)


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (replace_dates("02/01/2020 06:00", "03/01/2020 06:00"), 'date_format: "%d/%m/%Y %H:%M"'),
        (replace_dates("2020-01-02 06:00", "2020-02-31 06:00"), '"2020-02-31 06:00" .* is not a date'),
        (replace_dates("06:00", "07:00"), "is not a date"),
        (OBSERVED.replace("1.5", "1,5"), "more cells"),
        (OBSERVED.replace("1.5", '"1,5"'), "decimal mark"),
        ("time;t\n2020-01-02 06:00;1,234\n", "decimal mark"),
        (OBSERVED.replace("1.5", "trace"), r'missing: \["trace"\]'),
        (OBSERVED + "1002,80.1,16.3,2020-01-02 06:00,5\n", '-2 and 5 .* station "1002"'),
        (OBSERVED.replace("time", "when"), "coordinates: .*: time}"),
        (OBSERVED.replace("time", "time (CET)"), "in CET, not UTC"),
        (replace_dates("43832", "43843"), "day numbers"),
        (OBSERVED.replace("lon", "t"), "more than once"),
        ("station,time,t\n", "no rows"),
        ("", "empty"),
    ],
)
def test_ambiguous_or_invalid_table_is_rejected_with_the_cause(compare, truth, message):
    with pytest.raises(InputError, match=f"truth.csv.*{message}"):
        compare(truth, FORECAST)


def test_source_keys_override_inference(compare):
    truth = (
        "Ort;Tag;Wert;Art\n1001;02/01/2020 06;1,250;a\n1001;02/01/2020 06;9;b\n1002;02/01/2020 06;kaputt;a\n"
    )
    truth_config = {
        "coordinates": {"ort": "station", "Tag": "time"},
        "columns": {"t": "Wert"},
        "select": {"Art": "a"},
        "date_format": "%d/%m/%Y %H",
        "decimal": ",",
        "missing": "kaputt",
    }
    assert get_score(compare(truth, FORECAST, truth_config)) == pytest.approx(1.25)


@pytest.mark.parametrize(
    ("forecast", "message"),
    [
        (FORECAST.replace("init", "date"), "initial or the valid time"),
        (FORECAST.replace("lead_hours", "lead"), "lead_units"),
        (OBSERVED + "\n", "lead: 24h"),
    ],
)
def test_ambiguous_forecast_times_are_rejected(compare, forecast, message):
    with pytest.raises(InputError, match=message):
        compare(OBSERVED, forecast)


def test_missing_code_near_other_values_is_a_measurement(compare):
    truth = "time,t\n2020-01-01,9999\n2020-01-02,9000\n2020-01-03,-99\n"
    forecast = "time,t\n2020-01-01,8999\n2020-01-02,9000\n2020-01-03,0\n"
    assert get_score(compare(truth, forecast, forecast_config={"lead": "1d"})) == 500
    assert get_score(compare(truth, forecast, {"missing": []}, {"lead": "1d"})) == pytest.approx(1099 / 3)


def test_one_table_can_contain_the_truth_and_each_system(tmp_path):
    (path := tmp_path / "rain.csv").write_text(PAIRED)
    forecasts = {
        "old": {"path": path, "lead": "30h"},
        "ensemble": {"path": path, "lead": "30h", "columns": {"rain": "P*"}},
    }
    scores = verify.compare(truth=path, forecasts=forecasts, variables="rain", metrics="mae").scores
    assert scores[["system", "lead_hours", "value"]].values.tolist() == [
        ["old", 30, 2],
        ["ensemble", 30, 1.5],
    ]


def test_truth_column_is_never_read_as_the_forecast(compare):
    with pytest.raises(InputError, match="any of the columns old, P1"):
        compare(PAIRED, PAIRED, forecast_config={"lead": "1d"})
    table = PAIRED.replace("obs", "rain")
    with pytest.raises(InputError, match="the same column as the truth"):
        compare(table, table, forecast_config={"lead": "1d"})


def test_members_in_rows_equal_members_in_columns(compare):
    long = "valid,member,parameter,units,value\n" + "".join(
        f"2020-01-01,{member},t,degC,{t}\n2020-01-01,{member},wind,m/s,9\n"
        for member, t in enumerate((0, 0, 3))
    )
    for forecast in (long, "valid,t_1 (degC),t_2 (degC),t_3 (degC)\n2020-01-01,0,0,3\n"):
        result = compare(
            "time,t [K]\n2020-01-01,273.15\n", forecast, forecast_config={"lead": "6h"}, metrics="bias"
        )
        assert get_score(result) == pytest.approx(1)


def test_rows_of_other_systems_are_excluded(compare):
    forecast = "model,valid,t\nold,2020-01-01,9\nNew,2020-01-01,3\n"
    assert get_score(compare("time,t\n2020-01-01,1\n", forecast, forecast_config={"lead": "6h"})) == 2


@pytest.mark.slow
def test_files_of_any_format_with_different_stations_form_one_source(tmp_path):
    header, *rows = OBSERVED.splitlines(keepends=True)
    (tmp_path / "obs1.csv.gz").write_bytes(gzip.compress((header + rows[1]).encode()))
    times = pd.to_datetime(["2020-01-02 07:00+01:00", "2020-01-13 07:00+01:00"])
    remaining_rows = pd.DataFrame(
        {"station": 1001, "lat": 70.9, "lon": -8.7, "time": times, "t": np.float32([1.5, 1003.25])}
    )
    remaining_rows.set_index(["station", "time"]).to_parquet(tmp_path / "obs2.parquet")
    (tmp_path / "new.csv").write_text(FORECAST)
    recipe = {"truth": tmp_path / "obs*", "forecasts": {"new": tmp_path / "new.csv"}, "metrics": "mae"}
    assert get_score(verify.compare(**recipe, out=tmp_path / "out")) == pytest.approx(3)
    remaining_rows.assign(t=[2.5, 1009.25]).to_parquet(tmp_path / "obs2.parquet")
    assert get_score(verify.compare(**recipe, out=tmp_path / "out")) == pytest.approx(2 / 3)
    (tmp_path / "obs1.csv.gz").write_bytes(gzip.compress(OBSERVED.encode())[:-12])
    with pytest.raises(InputError, match=r"obs1\.csv\.gz: cannot be read"):
        verify.compare(**recipe)
    result = verify.compare(**recipe | {"truth": {"path": tmp_path / "obs*", "skip_unreadable": True}})
    assert get_score(result) == 0
    assert any("obs1.csv.gz of truth is skipped" in note.text for note in result.notes)


RECIPE = "truth: rain.csv\nforecasts:\n  old: {path: rain.csv, lead: 30h}\nmetrics: [mae]\n"


def test_a_recipe_as_editors_save_it_gives_the_same_score_or_names_the_cause(tmp_path):
    (tmp_path / "rain.csv").write_text(PAIRED)
    recipe = tmp_path / "recipe.yaml"
    for encoding in ("utf-8-sig", "utf-16"):
        recipe.write_text(RECIPE.replace("\n", "  \n\n"), encoding, newline="\r\n")
        assert get_score(verify.run(recipe)) == 2
    recipe.write_text(RECIPE.replace("truth: ", "truth:\N{NO-BREAK SPACE}"), "utf-8")
    with pytest.raises(InputError, match="no-break spaces"):
        verify.run(recipe)


def test_a_station_with_several_elevations_gives_a_diagnostic(tmp_path):
    path = tmp_path / "moved.csv"
    path.write_text("station,lat,lon,elevation,time,t\nA,1,2,300,2020-01-01,1\nA,1,2,100,2020-01-02,2\n")
    source = open_test_source(path, is_truth=True)
    assert source.fields["t"].grid.elevation.tolist() == [100]
    assert any("several elevations" in note.text for note in source.notes)


def test_a_row_of_dashes_is_not_a_station(tmp_path):
    (tmp_path / "t.csv").write_text("station,lat,lon,date,t\n-,-,-,,-\nA,50,8,2020-01-01,1\n")
    assert open_test_field(tmp_path / "t.csv", is_truth=True).grid.names.tolist() == ["A"]


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_rows_with_coordinates_but_no_station_column_are_unnamed_points(tmp_path):
    (tmp_path / "t.csv").write_text(
        "lat,lon,date,t\n50,8,2020-01-01,1\n51,9,2020-01-01,2\n50,8,2020-01-02,3\n"
    )
    grid = open_test_field(tmp_path / "t.csv", is_truth=True).grid
    assert grid.names is None
    np.testing.assert_array_equal(grid.get_lat_lon(), [[50, 51], [8, 9]])
