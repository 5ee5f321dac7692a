import numpy as np
import pandas as pd
import pytest
from builders import make_ensemble, make_truth

import verify
from verify.scoring.diagram_curves import DiagramCurves
from verify.scoring.figure_selection import select_figures
from verify.store.reader import Store


def test_the_value_diagram_and_the_dataset_have_the_same_curve(tmp_path, monkeypatch):
    monkeypatch.setattr("verify.publishing.write_outputs", lambda *_: None)
    rng = np.random.default_rng(0)
    rain = rng.gamma(0.6, 3, (12, 4, 4))
    members = rain * rng.lognormal(0, 0.8, (4, *rain.shape))
    result = verify.compare(
        truth=make_truth(rain, "mm/h"),
        forecasts={"model": make_ensemble(members, "mm/h")},
        metrics=[{"economic_value": {"thresholds": 2, "cost_loss": 0.1}}],
        out=tmp_path,
    )
    (selection,), _ = select_figures(Store(tmp_path), result.recipe)
    statistics = selection.list_stored_statistics("value")
    diagram = pd.concat(DiagramCurves(selection, statistics).compute_value(statistics))
    curve = result.to_dataset()["economic_value"].squeeze()
    assert diagram["x"].tolist() == curve["cost_loss"].values.tolist()
    assert diagram["y"].to_numpy() == pytest.approx(curve.values)

    is_event, votes = rain >= 2, (members >= 2).sum(axis=0)
    expense = min(np.mean(np.where(votes >= count, 0.1, is_event)) for count in range(6))
    climate_expense, perfect_expense = min(0.1, is_event.mean()), 0.1 * is_event.mean()
    expected = (climate_expense - expense) / (climate_expense - perfect_expense)
    assert curve.sel(cost_loss=0.1).item() == pytest.approx(expected)
