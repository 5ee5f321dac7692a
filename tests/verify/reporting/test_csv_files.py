import numpy as np
import pandas as pd

from verify.reporting import csv_files


def test_columns_that_are_constant_in_some_rows_are_written_like_any_other(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_files, "ROWS_PER_CHUNK", 2)
    columns = {"name": ["a", "a", "=b"], "units": ["%s, %", "%s, %", None], "value": [1 / 3, np.nan, 24.0]}
    csv_files.write_csv(pd.DataFrame(columns).assign(empty=np.nan), tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text().splitlines() == [
        "name,units,value,empty",
        'a,"%s, %",0.333333333333333,',
        'a,"%s, %",,',
        "'=b,,24,",
    ]
