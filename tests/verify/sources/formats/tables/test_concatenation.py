import numpy as np
import pytest

import verify

HEADER = "station;date;t (K)\n"


def compute_bias(directory, *bodies):
    """Return the bias of a forecast of zeros against a truth with one file for each day."""
    (directory / "truth").mkdir()
    for day, body in enumerate(bodies, 1):
        (directory / "truth" / f"{day}.csv").write_text(HEADER + f"A;2020-01-0{day};{body}")
    rows = "".join(f"A;2020-01-0{day};0\n" for day in range(1, len(bodies) + 1))
    (directory / "model.csv").write_text(HEADER + rows)
    forecasts = {"model": {"path": directory / "model.csv", "lead": "24h"}}
    result = verify.compare(truth=directory / "truth", forecasts=forecasts, variables=["t"], metrics=["bias"])
    return result.scores["value"].item()


def test_files_that_end_without_a_line_break_keep_separate_rows(tmp_path):
    assert compute_bias(tmp_path, "1.5", "2.5\n", "5") == pytest.approx(-3)


def test_decimal_mark_is_detected_for_each_file(tmp_path):
    assert compute_bias(tmp_path, "1,5\n", "1.234\n", "2.5\n") == pytest.approx(-np.mean([1.5, 1.234, 2.5]))


def test_error_names_the_invalid_file(tmp_path):
    with pytest.raises(verify.InputError, match=r"3\.csv"):
        compute_bias(tmp_path, "1.5\n", "2.5\n", "3.5;1\n", "4.5\n")
