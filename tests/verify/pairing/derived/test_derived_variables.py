import numpy as np
import pytest
import xarray as xr
from builders import compute_metric_value, compute_score_table, make_ensemble, make_forecast, make_truth

import verify

RADIUS = 6_371_229.0
REGIONAL = {"lat": np.arange(60, 40, -0.5), "lon": np.arange(0, 10, 0.5)}
LATITUDES = np.deg2rad(np.outer(REGIONAL["lat"], np.ones(20)))


def make_dataset(build, grid=None, **variables):
    """Return a dataset of `variables`, each given as (values, units)."""
    return xr.Dataset({name: build(*spec, **grid or {})["t"] for name, spec in variables.items()})


def compute_saturation_pressure(temperature):
    return 611.21 * np.exp(17.502 * (temperature - 273.16) / (temperature - 32.19))


def test_humidity_is_derived_for_each_member_from_converted_units():
    pytest.importorskip("earthkit.meteo")
    forecast = make_dataset(make_ensemble, t2m=([[10.0], [30.0]], "degC"), d2m=([[280.0], [280.0]], "K"))
    expected = 100 * np.mean(
        compute_saturation_pressure(280) / compute_saturation_pressure(np.r_[283.15, 303.15])
    )
    truth = make_dataset(make_truth, r2=([0.0], "%"))
    actual = compute_metric_value(truth, forecast, "bias", variables=["2m_relative_humidity"])
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("variable", "inputs"),
    [("r", "t q"), ("r", "t td"), ("q", "t r"), ("q", "td"), ("td", "q"), ("td", "t r")],
)
@pytest.mark.parametrize("is_screen_level", [False, True])
def test_humidity_variables_are_consistent(variable, inputs, is_screen_level):
    pytest.importorskip("earthkit.meteo")
    vapour = compute_saturation_pressure(280)
    state = {
        "t": ([290.0], "K"),
        "td": ([280.0], "K"),
        "r": ([100 * vapour / compute_saturation_pressure(290)], "%"),
        "q": ([621.981 * vapour / (85000 - 0.378019 * vapour)], "g/kg"),
        "sp": ([850.0], "hPa"),
    }
    truth = make_dataset(make_truth, **state)[[variable]]
    forecast = make_dataset(make_forecast, **state)[[*inputs.split(), "sp"]]
    names = {"t": "t2m", "td": "d2m", "r": "r2", "q": "sh2"}
    truth, forecast = (
        dataset.rename({name: names[name] for name in dataset if name in names})
        if is_screen_level
        else dataset.expand_dims(level=[850])
        for dataset in (truth, forecast)
    )
    assert compute_metric_value(truth, forecast, "mae", variables=list(truth)) < 1e-4


def test_thickness_comes_from_geopotential_or_height():
    def stack_levels(build, name, values, units):
        levels = [make_dataset(build, **{name: ([value], units)}) for value in values]
        return xr.concat(levels, "level").assign_coords(level=[500, 850, 1000])

    truth = stack_levels(make_truth, "z", 9.80665 * np.array([5500, 1500, 100]), "m2 s-2")
    forecast = stack_levels(make_forecast, "gh", [5530.0, 1500.0, 110.0], "m")
    scores = compute_score_table(truth, forecast, ["bias"], variables=["thickness", "thickness_850_1000"])
    np.testing.assert_allclose(scores["value"], [20, -10])
    with pytest.raises(verify.InputError, match="no level 300 hPa"):
        compute_score_table(truth, forecast, ["bias"], variables=["thickness_300_500"])


def test_regional_derivatives_match_the_analytic_values():
    u, v = 20 * np.cos(LATITUDES), 5 * np.cos(LATITUDES)
    # This geopotential balances u, so the ageostrophic wind is v.
    geopotential = -7.292115e-5 * RADIUS * 20 * np.sin(LATITUDES) ** 2
    expected = {
        "vorticity": (40 * np.sin(LATITUDES) / RADIUS, "s-1"),
        "divergence": (-10 * np.sin(LATITUDES) / RADIUS, "s-1"),
        "geostrophic_wind_speed": (u, "m/s"),
        "ageostrophic_wind_speed": (v, "m/s"),
    }
    forecast = make_dataset(make_forecast, REGIONAL, u=(u, "m/s"), v=(v, "m/s"), z=(geopotential, "m2 s-2"))
    truth = make_dataset(make_truth, REGIONAL, **expected)
    scores = compute_score_table(truth, forecast, ["rmse"], variables=list(expected))
    assert (scores["value"] < [1e-3 * np.abs(values).mean() for values, _ in expected.values()]).all()


def test_global_vorticity_and_divergence_agree_with_ncl(real_data):
    pytest.importorskip("ducc0")
    wind, reference = (
        xr.load_dataset(real_data / f"spherical/era5_{name}.nc")
        for name in ("uv850_2025120100_2.5x2.5", "vodv850_2025120100_2.5x2.5_ncl")
    )
    grid = {"lat": wind.latitude.values, "lon": wind.longitude.values}
    # The wind file's rows run from south to north, contrary to its latitude coordinate: only in that
    # order is the wind in geostrophic balance with the sea-level pressure of the same time.
    u, v = wind.u.values[::-1], wind.v.values[::-1]
    forecast = make_dataset(make_forecast, grid, u=(u, "m/s"), v=(v, "m/s"))
    truth = make_dataset(make_truth, grid, vo=(reference.vo.values, "s-1"), d=(reference.dv.values, "s-1"))
    scores = compute_score_table(truth, forecast, ["rmse"], variables=["vorticity", "divergence"])
    relative_errors = scores["value"].to_numpy() / [reference.vo.std(), reference.dv.std()]
    assert (relative_errors < 1e-4).all()


@pytest.mark.slow
def test_sums_of_a_function_are_reused_until_its_code_changes(tmp_path):
    make_dataset(make_truth, a=([3.0], "m"), b=([1.0], "m")).to_netcdf(tmp_path / "truth.nc")
    make_dataset(make_forecast, a=([700.0], "cm"), b=([2.0], "m")).to_netcdf(tmp_path / "model.nc")
    (tmp_path / "recipe.yaml").write_text(
        "truth: truth.nc\nforecasts: {model: model.nc}\nvariables: [c]\nmetrics: [bias]\n"
        "derived: {c: {function: 'formulas.py:combine', inputs: {a: m, b: m}, units: m}}"
    )

    def run_recipe(expression):
        (tmp_path / "formulas.py").write_text(f"def combine(a, b):\n    return {expression}\n")
        bias = verify.run(tmp_path / "recipe.yaml", out=tmp_path / "out").scores["value"].item()
        return bias, {path.name: path.stat().st_mtime_ns for path in tmp_path.glob("out/sums/part-*")}

    bias, part_times = run_recipe("a - b")
    assert bias == pytest.approx(3) and part_times
    assert run_recipe("a - b") == (bias, part_times)
    assert run_recipe("a * b")[0] == pytest.approx(11)


def test_missing_inputs_and_bad_functions_are_reported():
    truth, forecast = make_truth([1.0]), make_forecast([1.0])
    with pytest.raises(verify.InputError, match="derived from u_component_of_wind and v_component"):
        compute_score_table(truth, forecast, ["bias"], variables=["vorticity"])
    derived = {"c": {"function": lambda t: t.sum(), "inputs": {"t": "K"}, "units": "K"}}
    with pytest.raises(verify.InputError, match="returned the shape"):
        compute_score_table(truth, forecast, ["bias"], variables=["c"], derived=derived)
