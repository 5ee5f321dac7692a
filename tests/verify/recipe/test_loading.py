import pytest

from verify import InputError
from verify.recipe.loading import load_recipe

MINIMAL_RECIPE = "truth: a.nc\nforecasts: {x: b.nc}\n"


def load_recipe_text(tmp_path, text):
    (tmp_path / "r.yaml").write_text(text, "utf-8")
    return load_recipe(tmp_path / "r.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL_RECIPE + "metrcs: [rmse]", 'unknown key "metrcs". Did you mean "metrics"'),
        (MINIMAL_RECIPE + "metrics: [rmes]", 'Did you mean "rmse"'),
        (MINIMAL_RECIPE + "metrics: [{csi: {threshold: 1}}]", 'Did you mean "thresholds"'),
        (MINIMAL_RECIPE + "metrics: [csi]", '"thresholds" is missing'),
        (MINIMAL_RECIPE + "metrics: [{csi: {thresholds: [a]}}]", "is not a threshold"),
        (MINIMAL_RECIPE + "regions: [eurpe]", 'Did you mean "europe"'),
        (MINIMAL_RECIPE + "baseline: y", '"y" is not a forecast'),
        (MINIMAL_RECIPE + "truth: c.nc", 'line 3: the key "truth" is given twice'),
        ("truth: {path: a.nc, renam: {}}\nforecasts: {x: b.nc}", 'Did you mean "rename"'),
        ("truth: *.nc", "put quotes"),
        ("forecasts: {x: b.nc}", '"truth" is missing'),
        ("", "a recipe is a mapping"),
        ("a: " + "[" * 500 + "]" * 500, "may nest 20 deep"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)),
            "200,000 items",
        ),
    ],
    ids=range(14),
)
def test_error_names_the_recipe_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=r"r\.yaml") as error_info:
        load_recipe_text(tmp_path, text)
    assert message in str(error_info.value)


def test_names_that_look_like_numbers_stay_as_written(tmp_path):
    recipe = load_recipe_text(
        tmp_path, "\ufefftruth: a.nc\nforecasts: {1.10: b.nc, NO: c.nc, 010: d.nc}\nbaseline: 1.10"
    )
    assert recipe.systems == ["1.10", "NO", "010"]
