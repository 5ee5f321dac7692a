import pandas as pd
import pytest
from builders import make_archive, run_cli, save_archive

import verify


def run_gates(*gates, inits=60, noise=(1.5, 1), change=lambda new: new):
    truth, forecasts = make_archive(inits=inits, leads=2, noise=noise)
    forecasts["new"] = change(forecasts["new"])
    metrics = ["rmse", "spread"]
    return verify.compare(truth=truth, forecasts=forecasts, baseline="old", metrics=metrics, gates=gates)


def test_a_cell_fails_only_if_it_is_significantly_worse_by_more_than_the_margin():
    # The errors are 0.87 K against 0.58 K: 50% more.
    margins = [None, "30%", "50%", 0.2, 0.4]
    gates = run_gates(*({"levels": 500, "leads": "1d", "margin": margin} for margin in margins)).gates
    assert gates.passed.tolist() == [False, False, True, False, True]


def test_an_equally_good_system_passes():
    assert run_gates({}, noise=(1, 1)).gates.passed.tolist() == [True] * 4


def test_untested_missing_and_misspelt_cells_fail():
    assert set(run_gates({}, inits=9).gates.reason) == {"untested: fewer than 10 initial times"}
    result = run_gates(
        {"variables": ["t", "z"], "leads": "24h"}, noise=(1, 2), change=lambda new: new.sel(level=[500])
    )
    assert result.failures == ["gate 1: new, t, 850 hPa, 24h, rmse: no score", "gate 1: z: no cell matches"]


@pytest.mark.parametrize(
    ("gate", "cause"),
    [
        ({"metrics": "rmsd"}, 'Did you mean "rmse"'),
        ({"metrics": "spread"}, "neither"),
        ({"margin": "-1"}, "margin"),
    ],
)
def test_a_gate_that_cannot_work_is_refused(gate, cause):
    with pytest.raises(verify.InputError, match=cause):
        run_gates(gate)


@pytest.mark.slow
def test_a_failed_gate_exits_with_3_after_writing_everything(tmp_path, capsys):
    recipe = save_archive(
        tmp_path, "metrics: [mae]\ngates:\n  - levels: 850\n", inits=60, leads=1, noise=(2, 1)
    )
    assert run_cli("run", recipe, "--out", tmp_path / "out") == 3
    assert "gate 1: new, t, 850 hPa, 24h, mae: worse (gain -" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "out/tables/gates.csv").passed.tolist() == [False]
    assert run_cli("report", tmp_path / "out", "--baseline", "new") == 0
