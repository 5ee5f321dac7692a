"""The blinded page, and simulated or scripted answers to it."""

import base64
import io
import json
import re
import shutil

import numpy as np
import pytest
import yaml
from builders import make_ensemble, make_forecast, make_truth
from PIL import Image

import verify
from verify.core.errors import InputError
from verify.studies.answers import read_blinding_keys, simulate_answers

SYSTEMS = ("sharp-net", "rough-net", "wrong-net")


def compare(out, **keys):
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((12, 8, 8))
    sharp, rough, wrong = (truth + size * rng.standard_normal(truth.shape) for size in (0.1, 1, 3))
    rough[:, :3] = np.nan
    forecasts = dict(
        zip(SYSTEMS, [make_ensemble([sharp] * 3), make_forecast(rough), make_forecast(wrong)], strict=True)
    )
    return verify.compare(
        truth=make_truth(truth), forecasts=forecasts, metrics=["mae"], studies={"experts": keys}, out=out
    )


@pytest.fixture(scope="module")
def study_result(tmp_path_factory):
    return compare(tmp_path_factory.mktemp("experts"), cases=9)


@pytest.fixture
def out(study_result, tmp_path):
    return shutil.copytree(study_result.folder, tmp_path / "out")


def read_key(out):
    return next(iter(read_blinding_keys(out).values()))


def split_pictures_from_text(out):
    source, pattern = (out / "blinded/study.html").read_text("utf-8"), r"data:image/png;base64,([^\"]+)"
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(pattern, source)], re.sub(
        pattern, "", source
    )


@pytest.mark.slow
def test_the_page_identifies_no_system(study_result):
    pictures, text = split_pictures_from_text(study_result.folder)
    assert "No answers are in yet" in study_result.studies["experts"].sentences[0]
    assert [path.name for path in (study_result.folder / "blinded").iterdir()] == ["study.html"]
    assert not re.search("sharp|rough|wrong|members", text)
    assert [set(picture.info) for picture in pictures] == [{"dpi"}] * 9
    for letter in "ABC":
        assert sorted(case.systems[letter] for case in read_key(study_result.folder).cases) == sorted(
            SYSTEMS * 3
        )


@pytest.mark.slow
def test_each_letter_shows_its_system_with_the_gaps_of_all(tmp_path, monkeypatch):
    from verify.reporting.studies import blinded_page

    drawn, plot = [], blinded_page.plot_case_maps
    monkeypatch.setattr(
        blinded_page, "plot_case_maps", lambda study, frames: drawn.append(study) or plot(study, frames)
    )
    compare(tmp_path, cases=["2020-01-02", "2020-01-05"])
    for study, case in zip(drawn, read_key(tmp_path).cases, strict=True):
        truth, *panels = study.fields.to_numpy()[0]
        assert study.fields["heading"].to_numpy().tolist() == ["Observed", *case.systems]
        assert np.isnan(panels).sum(axis=1).tolist() == [24] * 3
        by_error = np.array(list(case.systems.values()))[np.nanmean(np.abs(panels - truth), axis=1).argsort()]
        assert tuple(by_error) == SYSTEMS


@pytest.mark.slow
def test_a_second_run_keeps_the_page_and_a_changed_one_keeps_the_key(tmp_path):
    compare(tmp_path, cases=2)
    page = (tmp_path / "blinded/study.html").read_bytes()
    simulate_answers(tmp_path, {})
    compare(tmp_path, cases=2)
    assert (tmp_path / "blinded/study.html").read_bytes() == page
    assert compare(tmp_path, cases=1).studies["experts"]["preferences"]["of"][0] == 16
    assert len(read_blinding_keys(tmp_path)) == 2


@pytest.mark.slow
def test_a_known_preference_is_found_and_called_simulated(out):
    simulate_answers(out, {"sharp-net": 2, "wrong-net": -2})
    study = verify.report(out).studies["experts"]
    assert "simulated" in study.title
    assert any(sentence.startswith("sharp-net is preferred") for sentence in study.sentences)
    assert study["preferences"].lower[0] > 1 / 3
    assert study["metric agreement"].agreement.item() > 0.85
    assert (out / "figures/expert-preferences.png").exists()


def test_no_preference_is_found_where_there_is_none(out):
    simulate_answers(out, {})
    assert any(s.startswith("No preference is shown") for s in verify.study(out, "experts").sentences)


def test_a_file_saved_twice_counts_once(out):
    simulate_answers(out, {}, raters=2)
    first = out / "answers/simulated-1.json"
    (out / "answers/again (1).txt").write_text(first.read_text(), "utf-8-sig")
    study = verify.study(out, "experts")
    assert study["preferences"]["of"][0] == 18
    assert any("a later file of the same rater replaces" in sentence for sentence in study.sentences)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"page": "0123"}, "whose key is not here"),
        ({"cases": [{"marks": {"A": 7}}] * 9}, "marks that are not on its page"),
        ({"rater": " "}, "not a file of answers"),
        ({"simulated": False}, "other answers are real"),
    ],
)
def test_answers_that_do_not_fit_are_refused(out, change, message):
    simulate_answers(out, {}, raters=2)
    path = out / "answers/simulated-1.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        verify.study(out, "experts")


def test_a_question_that_names_a_system_is_refused(tmp_path):
    with pytest.raises(InputError, match="names the system"):
        compare(tmp_path, question="Is Sharp-Net the best?")


def answer_in_browser(browser, out, marks, comment):
    """As a rater who closes the page half way, and leaves the last case out."""
    page, page_errors = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda error: page_errors.append(str(error)))
    page.on("request", lambda request: request.url.endswith("/study.html") or page_errors.append(request.url))
    page.goto((out / "blinded/study.html").as_uri())
    *cases, _ = read_key(out).cases
    for number, case in enumerate(cases, 1):
        for letter, system in case.systems.items():
            page.check(f'[name="mark-{number}-{letter}"][value="{marks[system]}"]')
    page.locator("section").first.get_by_label("Comment on B").fill(comment)
    page.reload()
    assert page.inner_text("[role=status]") == f"{len(cases)} of {len(cases) + 1} cases done"
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 500)")
    page.get_by_label("Your name or code").fill("Rater Ø")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save answers").click()
    download.value.save_as(out / "answers" / download.value.suggested_filename)
    page.close()
    assert not page_errors
    return verify.report(out).studies["experts"]


@pytest.mark.slow
def test_ratings_given_in_a_browser_come_back_by_system(browser, tmp_path):
    compare(tmp_path, cases=3, task="rate")
    comment = '<b>too "smooth"</b>'
    study = answer_in_browser(browser, tmp_path, dict(zip(SYSTEMS, [2, 5, 1], strict=True)), comment)
    assert study["preferences"][["preferred", "mean_rating"]].to_numpy().tolist() == [[0, 2], [2, 5], [0, 1]]
    comments = study["comments"][["system", "rater", "comment"]].to_numpy().tolist()
    assert comments == [[read_key(tmp_path).cases[0].systems["B"], "Rater Ø", comment]]
    assert "<b>too" not in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_the_brisbane_nowcasts(real_data, browser, tmp_path, monkeypatch):
    monkeypatch.chdir(real_data / "nowcast-bom")
    keys = yaml.safe_load((real_data / "nowcast-bom/recipe.yaml").read_text())
    studies = ["dropped_modes", {"experts": {"cases": 3}}]
    result = verify.compare(
        **keys | {"metrics": ["crps"], "leads": ["30min", "60min"]}, studies=studies, out=tmp_path
    )
    modes = result.studies["dropped_modes"]
    assert modes["dropped modes"].cases.tolist() == [24] * 3
    # One afternoon is too short for a test.
    assert all("could be chance" in sentence for sentence in modes.sentences)
    assert not re.search(
        "steps|extrapolation|persistence", split_pictures_from_text(tmp_path)[1], re.IGNORECASE
    )
    study = answer_in_browser(browser, tmp_path, {"steps": 1, "extrapolation": 2, "persistence": 3}, "")
    assert study["preferences"].set_index("system").mean_rank.to_dict() == {
        "steps": 1,
        "extrapolation": 2,
        "persistence": 3,
    }
