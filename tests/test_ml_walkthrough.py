"""The script of docs/tutorials/ml-models.md, run as it is written."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs/tutorials/ml-models.md"


@pytest.mark.slow
def test_checkpoints_are_scored_ranked_and_gated(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in re.findall(r"^```python\n(.*?)^```", PAGE.read_text("utf-8"), re.MULTILINE | re.DOTALL):
        exec(code, names)
    assert names["scores"]["epoch2/t2m/all/rmse/72h"] < names["scores"]["epoch1/t2m/all/rmse/72h"]
    assert names["result"].ranking.sort_values("rank")["system"].tolist() == ["final", "epoch2", "epoch1"]
    assert len(names["failures"]) == 3
    assert (tmp_path / "checkpoints/report.html").exists()
