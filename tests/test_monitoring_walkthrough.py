"""The monitoring walk-through, run as it is written."""

import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest
from builders import run_cli

PAGE = (Path(__file__).parents[1] / "docs/tutorials/monitoring-walkthrough.md").read_text("utf-8")


@pytest.mark.slow
def test_walkthrough_raises_the_alert_that_it_states(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    Path("daily.yaml").write_text(dict(blocks)["yaml"], "utf-8")
    statuses = []
    for line in "".join(text for language, text in blocks if language == "sh").splitlines():
        program, *arguments = shlex.split(line)
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            exec(dict(blocks)["python"], {})
        elif program == "rm":
            for path in list(Path().glob(arguments[0])):
                path.unlink()
        else:
            statuses.append(run_cli(*arguments))
    assert statuses == [0, 0, 0, 3]
    alerts = pd.read_csv("scores/tables/alerts.csv")[["system", "init", "kind", "active"]]
    assert alerts.values.tolist() == [["new", "2020-02-10T00:00Z", "outlier", True]]
    assert pd.read_csv("scores/tables/time_series.csv")["init"].nunique() == 41
    # The RMSE grows by 1 or 1.2 per day of lead time, so it reaches 2.5 after 60 or 50 hours.
    crossings = pd.read_csv("scores/tables/monthly_crossings.csv").query("period == '2020-01'")
    assert crossings["lead_hours"].tolist() == pytest.approx([60, 50], abs=2)
