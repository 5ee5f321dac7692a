import pytest
import xarray as xr
from builders import compute_metric_value, compute_score_table, make_forecast, make_truth

import verify
from verify import InputError


def assign_height(dataset, name="t", **coordinate):
    """Return the dataset with one scalar coordinate, in metres unless it is a model level."""
    ((key, value),) = coordinate.items()
    return dataset.rename(t=name).assign_coords({key: ((), value, {} if key == "level" else {"units": "m"})})


@pytest.mark.parametrize(
    ("key", "truth_height", "forecast_height"),
    [("height", 10, 100), ("heightAboveGround", 100, 80), ("depth", 0.5, 50), ("level", 137, 60)],
)
def test_clearly_different_heights_stop_until_the_recipe_ignores_one(key, truth_height, forecast_height):
    truth, forecast = (
        assign_height(make_truth([1]), **{key: truth_height}),
        assign_height(make_forecast([3]), **{key: forecast_height}),
    )
    with pytest.raises(
        InputError, match=rf"{forecast_height}.*{truth_height}.*coordinates: {{{key}: ignore}}  under model"
    ):
        compute_metric_value(truth, forecast, "mae")
    assert compute_metric_value(truth, {"path": forecast, "coordinates": {key: "ignore"}}, "mae") == 2


def test_screen_heights_pair_with_a_note():
    result = verify.compare(
        truth=make_truth([1]).rename(t="t2m"),
        forecasts={"m": assign_height(make_forecast([3]), "tas", height=1.5)},
    )
    assert any("m is at 1.5 m, and truth at 2 m" in note.text for note in result.notes)


def test_a_speed_has_the_height_of_its_components():
    wind = xr.merge(
        [assign_height(make_forecast([3], "m/s"), name, height=100) for name in "uv"], compat="equals"
    )
    with pytest.raises(InputError, match=r"100 m.*10 m"):
        compute_metric_value(assign_height(make_truth([1], "m/s"), "wind_speed", height=10), wind, "mae")


def test_the_selected_height_counts():
    truth = assign_height(make_truth([1]), height=10)
    forecast = xr.concat([assign_height(make_forecast([z]), height=z) for z in (10, 100)], "height")
    assert compute_metric_value(truth, {"path": forecast, "select": {"height": 10}}, "mae") == 9
    with pytest.raises(InputError, match="100 m"):
        compute_metric_value(truth, {"path": forecast, "select": {"height": 100}}, "mae")


def test_the_height_of_one_variable_is_not_taken_for_its_neighbours():
    """xarray attaches a scalar coordinate to every variable of a dataset."""
    forecast = xr.merge(
        [assign_height(make_forecast([3]), name, height=2) for name in ("t2m", "u10", "msl")], compat="equals"
    )
    truth = xr.merge(
        [assign_height(make_truth([1]), name, height=10) for name in ("u10", "msl")], compat="equals"
    )
    assert compute_score_table(truth, forecast, ["mae"]).value.tolist() == [2, 2]


def test_the_files_of_a_source_share_a_height():
    parts = [
        assign_height(make_truth([[[1]], [[2]]]).isel(time=[k]), height=z) for k, z in enumerate((10, 100))
    ]
    with pytest.raises(InputError, match=r"select: \{height: 100\}"):
        compute_metric_value(parts, make_forecast([[[1]], [[2]]]), "mae")


@pytest.mark.parametrize("levels", [[1, 2, 3], [136, 137]])
def test_bare_model_levels_are_not_taken_for_pressures(levels):
    truth, forecast = (data.expand_dims(level=levels) for data in (make_truth([1]), make_forecast([3])))
    with pytest.raises(InputError, match=rf"select: {{level: {levels[0]}}}"):
        compute_score_table(truth, forecast, ["mae"])
    one = [{"path": data, "select": {"level": levels[0]}} for data in (truth, forecast)]
    assert compute_score_table(*one, ["mae"]).level.isna().all()
    declared = [{"path": data, "coordinates": {"level": "level"}} for data in (truth, forecast)]
    assert compute_score_table(*declared, ["mae"]).level.tolist() == levels


def test_a_pressure_selected_from_bare_ones_stays_a_pressure():
    both = (data.expand_dims(level=[1, 500]) for data in (make_truth([1]), make_forecast([3])))
    assert (
        compute_score_table(*({"path": data, "select": {"level": 1}} for data in both), ["mae"]).level.item()
        == 1
    )


def test_a_table_does_not_take_a_height_for_a_pressure(tmp_path):
    (tmp_path / "t.csv").write_text("date,level,obs,hres\n2020-01-01,2,1,3\n")
    scores = compute_score_table(tmp_path / "t.csv", {"path": tmp_path / "t.csv", "lead": "24h"}, ["mae"])
    assert scores.level.isna().all()


@pytest.mark.parametrize(
    ("name", "left"), [("u10", {"height": 2}), ("2t", {"height": 10}), ("t2m", {"height": 0})], ids=str
)
def test_a_name_that_spells_its_height_outweighs_one_left_by_a_neighbour(name, left):
    """As in a file saved from  dataset[["u10"]]."""
    assert (
        compute_metric_value(
            assign_height(make_truth([1]), name, **left), make_forecast([3]).rename(t=name), "mae"
        )
        == 2
    )


def test_other_heights_still_outweigh_a_name():
    for name, height in (("u10", 100), ("sfcWind", 2)):
        with pytest.raises(InputError, match=f"at {height} m"):
            compute_metric_value(
                assign_height(make_truth([1]), name, height=height), make_forecast([3]).rename(t=name), "mae"
            )


def test_a_height_that_is_attached_to_all_variables_is_ignored_for_one_of_unknown_height():
    truth, forecast = (
        xr.merge(
            [assign_height(data, name, height=height) for name in ("t2m", "u10", "cape")], compat="equals"
        )
        for data, height in ((make_truth([1]), 2), (make_forecast([3]), 10))
    )
    assert compute_score_table(truth, forecast, ["mae"]).value.tolist() == [2, 2, 2]
