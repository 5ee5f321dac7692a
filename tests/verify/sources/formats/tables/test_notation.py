"""Trace reports, unnamed date columns, quoted line breaks and value columns headed like labels."""

import pandas as pd
import pytest

import verify
from verify.core.errors import InputError

# The errors are 1, -2 and 3 in every table.
ROWS = "2020-01-01,4,5\n2020-01-02,7,5\n2020-01-03,3,6\n"
TABLES = {
    "R write.csv": '"","obs","hres"\n' + ROWS,
    "R write.table": '"obs" "hres"\n' + ROWS.replace(",", " "),
    "pandas index": ",obs,hres\n" + ROWS,
    "pandas index saved twice": ",Unnamed: 0,obs,hres\n" + "".join(f"0,{row}\n" for row in ROWS.split()),
    "unnamed dates with semicolons and a title": "Export\n\n;obs;hres\n" + ROWS.replace(",", ";"),
    "line break in the first row": "date,obs,hres,remark\n" + ROWS.replace("4,5", '4,5,"one,\n\ntwo"'),
    "line break before the date": 'remark,date,obs,hres\n"a\nb",' + ROWS.replace("\n2", "\n,2"),
    "line break in the header": 'date,"obs\n(K)","hres\n(K)"\n' + ROWS,
    "unclosed quote in a title": '"Export\ndate,obs,hres\n' + ROWS,
}


def compute_mae(path, system="hres", variable="value"):
    forecasts = {system: {"path": path, "lead": "24h"}}
    result = verify.compare(truth=path, forecasts=forecasts, variables=variable, metrics="mae", workers=1)
    return result.scores["value"].item()


@pytest.mark.parametrize("table", TABLES)
def test_table_layout_gives_the_same_score(tmp_path, table):
    (path := tmp_path / "table.csv").write_text(TABLES[table])
    assert compute_mae(path, variable="x") == 2


def test_unnamed_date_index_in_parquet_is_the_time(tmp_path):
    table = pd.DataFrame({"obs": [4, 7, 3], "hres": [5, 5, 6]}, pd.date_range("2020-01-01", periods=3))
    table.to_parquet(tmp_path / "table.parquet")
    assert compute_mae(tmp_path / "table.parquet") == 2


@pytest.mark.parametrize("heading", ["model", "Model", "system", "fcst_model", "ens"])
@pytest.mark.parametrize("system", ["model", "hres"])
def test_value_column_headed_like_a_label_is_read(tmp_path, heading, system):
    (path := tmp_path / "table.csv").write_text(f"date,obs,{heading}\n{ROWS}")
    assert compute_mae(path, system) == 2


@pytest.mark.parametrize("trace", ["T", "t", "Tr", "TRACE", " trace ", "<0.1"])
def test_trace_counts_as_zero(tmp_path, trace):
    (path := tmp_path / "table.csv").write_text(
        f"date,obs,hres\n2020-01-01,{trace},3\n2020-01-02,{trace},1\n2020-01-03,4,2\n"
    )
    assert compute_mae(path, variable="rain") == 2


def test_word_for_missing_keeps_the_default_numeric_codes(tmp_path):
    (path := tmp_path / "table.csv").write_text(f"date,obs,hres\n{ROWS}2020-01-04,-999,1\n2020-01-05,bad,1\n")
    forecasts = {"hres": {"path": path, "lead": "24h"}}
    result = verify.compare(truth={"path": path, "missing": "bad"}, forecasts=forecasts, metrics="mae")
    assert result.scores["value"].item() == 2


def test_trace_in_a_long_table_is_read_only_for_precipitation(tmp_path):
    rows = "".join(f"2020-01-01,{name},T,3\n2020-01-02,{name},1,2\n" for name in ("PRCP", "t2m"))
    (path := tmp_path / "table.csv").write_text("date,element,obs,hres\n" + rows)
    assert compute_mae(path, variable="PRCP") == 2
    with pytest.raises(InputError, match="not precipitation"):
        compute_mae(path, variable="t2m")
