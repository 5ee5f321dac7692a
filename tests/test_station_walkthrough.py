"""The station walk-through, run as it is written."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from builders import run_cli

PAGE = (Path(__file__).parents[1] / "docs/tutorials/station-walkthrough.md").read_text("utf-8")


@pytest.mark.slow
def test_walkthrough_gives_the_results_that_it_states(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))
    exec(blocks["python"], {})
    Path("stations.yaml").write_text(blocks["yaml"], "utf-8")
    commands = re.findall(r"^wxverify (.*)", PAGE, re.MULTILINE)
    assert [run_cli(*shlex.split(command)) for command in commands] == [0, 0, 0]

    stated = re.findall(r"^\| (\d+) \| `(\w+)` \| (\d+) \|", PAGE, re.MULTILINE)
    counts = pd.read_csv("scores/tables/rejected_observations.csv").groupby(["station", "reason"]).size()
    assert counts.to_dict() == {(int(station), reason): int(count) for station, reason, count in stated}
    scores = pd.read_csv("scores/scores.csv").query("system == 'candidate' and metric == 'rmse'")
    assert scores.set_index("region")["verdict"][["all", "high"]].tolist() == ["better", "worse"]
    worst = pd.read_csv("scores/tables/worst_stations.csv").query("system == 'candidate'").head(6)
    assert sorted(worst.station) == list(range(130, 136))
    assert worst.bias.tolist() == pytest.approx([-2] * 6, abs=0.2)
    assert len(pd.read_parquet("pairs.parquet")) == 36 * 240 - (1 + 21 + 1 + 240 + 16)
