import re

import pytest
from builders import make_archive

import verify
from verify.core.errors import InputError

SECTIONS = [
    *("Model details", "Intended use", "Factors", "Metrics", "Evaluation data", "Training data"),
    *("Quantitative analyses", "Ethical considerations", "Caveats and recommendations", "Checklist"),
]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """The new system is better, but for the tropics at 850 hPa."""
    truth, forecasts = make_archive(inits=60, leads=2)
    forecasts["new"]["t"].loc[{"level": 850, "lat": 0}] += 2
    return verify.compare(
        truth=truth,
        forecasts=forecasts,
        baseline="old",
        metrics=["rmse"],
        regions=["n.hem", "tropics"],
        studies={
            "model_card": {"details": "A <b>net</b> | *v2*.\n\n- Small.", "responsible": "The model team"}
        },
        out=tmp_path_factory.mktemp("card"),
    )


def get_checks(study):
    return study["checklist"].set_index("check").met


@pytest.mark.slow
def test_the_sections_are_in_order_and_nothing_is_invented(result):
    markdown, html = (
        (result.folder / f"model-card.{suffix}").read_text("utf-8") for suffix in ("md", "html")
    )
    assert re.findall(r"^## (.*)", markdown, re.MULTILINE) == re.findall("<h2>(.*)</h2>", html) == SECTIONS
    empty_sections = [
        "Intended use",
        "Training data",
        "Ethical considerations",
        "Caveats and recommendations",
    ]
    assert re.findall(r"## (.*)\n\nnot provided", markdown) == empty_sections
    assert "60 initial times" in markdown
    assert "Cells by region and level together" in markdown
    assert "A \\<b\\>net\\</b\\> \\| \\*v2\\*.\n\n\\- Small." in markdown
    assert "A &lt;b&gt;net" in html


def test_the_weak_spots_are_those_planted(result):
    weak = result.studies["model_card"]["weak spots"]
    assert weak[["level", "region", "verdict"]].to_numpy().tolist() == [["850 hPa", "tropics", "worse"]] * 2


def test_the_checklist_is_ticked_from_facts(result):
    assert get_checks(result.studies["model_card"]).tolist() == [
        "yes",
        "yes",
        "yes",
        "unknown",
        "yes",
        "no",
        "yes",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("period", "met"),
    # The last forecast starts on 29 February, and is valid up to 2 March.
    [
        ([2010, 2019], "yes"),
        ([2010, 2020], "no"),
        (["2020-03-02", "2021"], "no"),
        (["2020-03-03", "2021"], "yes"),
    ],
)
def test_valid_times_count_as_overlap_with_training(result, period, met):
    study = verify.study(result.folder, "model_card", training_period=period)
    assert get_checks(study)["The cases were not trained on"] == met


@pytest.mark.slow
def test_a_poor_evaluation_fails_its_checks(tmp_path):
    truth, forecasts = make_archive(inits=5)
    forecasts["new"]["t"][..., :3] = float("nan")
    result = verify.compare(
        truth=truth, forecasts=forecasts, metrics=["rmse"], studies="model_card", out=tmp_path
    )
    assert set(get_checks(result.studies["model_card"])) == {"no", "unknown"}
    assert "no baseline" in (tmp_path / "model-card.md").read_text("utf-8")
    verify.report(tmp_path, studies=[])
    assert not list(tmp_path.glob("model-card.*"))


def test_an_unknown_system_is_refused(result):
    with pytest.raises(InputError, match='"nwe" is not a system'):
        verify.study(result.folder, "model_card", system="nwe")
