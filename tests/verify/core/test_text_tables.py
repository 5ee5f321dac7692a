import gzip

import pytest

from verify.core.errors import InputError
from verify.core.text_tables import read_text_table

TABLE = "time,regime\n2020-01-01,NAO+\n2020-01-02,NA\n"
EXPECTED = {"time": ["2020-01-01", "2020-01-02"], "regime": ["NAO+", "NA"]}
NOTATIONS = {
    "commas": TABLE,
    "semicolons": TABLE.replace(",", ";"),
    "tabs": TABLE.replace(",", "\t"),
    "aligned with spaces": TABLE.replace(",", "   "),
    "padded cells and upper case": TABLE.replace("time", "Time").replace(",", " , "),
    "quoted cells": TABLE.replace("regime", ' "regime"').replace("NAO+", '"NAO+"'),
    "byte-order mark and CRLF": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "empty rows": "\n" + TABLE.replace("\n", "\n,\n\n"),
}


@pytest.mark.parametrize("notation", NOTATIONS)
def test_every_notation_gives_the_same_cells(tmp_path, notation):
    (path := tmp_path / "table.csv").write_bytes(NOTATIONS[notation].encode())
    assert read_text_table(str(path), "labels").to_dict("list") == EXPECTED


def test_gzipped_table_is_decompressed(tmp_path):
    (path := tmp_path / "table.csv.gz").write_bytes(gzip.compress(TABLE.encode()))
    assert read_text_table(str(path), "labels").to_dict("list") == EXPECTED


@pytest.mark.parametrize(("text", "expected"), [("time\n", ["time"]), ("time,regime\n", ["time", "regime"])])
def test_header_without_rows_gives_an_empty_table(tmp_path, text, expected):
    (path := tmp_path / "table.csv").write_text(text)
    table = read_text_table(str(path), "labels")
    assert (list(table.columns), len(table)) == (expected, 0)


@pytest.mark.parametrize("content", [None, b"", TABLE.encode("utf-16"), TABLE.encode() + b"1,2,3\n"])
def test_error_names_the_unreadable_file(tmp_path, content):
    path = tmp_path / "table.csv"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=r"table\.csv: the table cannot be read .* file of labels"):
        read_text_table(str(path), "labels")
