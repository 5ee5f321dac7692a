"""Tests of the drafts, marks and warnings of the blinded page, in a browser."""

import json
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from scorecards.html.blinded_page import render_blinded_page
from verify.studies.answers import BlindingKey, read_answers

pytestmark = pytest.mark.slow


@pytest.fixture
def open_tab(browser, tmp_path):
    """A function that opens a page of two cases in a new tab of one browser profile."""
    path, context, errors = tmp_path / "study.html", browser.new_context(), []
    path.write_text(render_blinded_page([Figure((1, 1))] * 2, ["A", "B"], "id", "rank", 2, "Which?"), "utf-8")
    context.on("weberror", errors.append)

    def open_page():
        tab = context.new_page()
        tab.goto(path.as_uri())
        return tab

    yield open_page
    context.close()
    assert not errors


def answer_cases(tab, rater, cases):
    tab.fill("[name=rater]", rater)
    for case in cases:
        for mark, letter in enumerate("AB", start=1):
            tab.check(f'[name="mark-{case}-{letter}"][value="{mark}"]')


def read_form(tab):
    return tab.input_value("[name=rater]"), tab.locator("input:checked").count()


def save_answers(tab, path):
    with tab.expect_download() as download:
        tab.click("#save")
    download.value.save_as(path)
    return path


def test_tabs_keep_separate_drafts(open_tab):
    first, second = open_tab(), open_tab()
    answer_cases(first, "one", [1, 2])
    answer_cases(second, "two", [1])
    for tab in (first, second):
        tab.reload()
    assert [read_form(first), read_form(second)] == [("one", 4), ("two", 2)]


def test_a_new_tab_is_empty_and_resumes_a_draft_on_request(open_tab):
    answer_cases(first := open_tab(), "one", [1])
    first.close()
    second = open_tab()
    assert read_form(second) == ("", 0)
    second.get_by_role("button", name="Resume the draft of one (1 of 2 cases)").click()
    assert read_form(second) == ("one", 2)
    second.once("dialog", lambda dialog: dialog.accept())
    second.get_by_role("button", name="New rater").click()
    assert read_form(second) == ("", 0)


def test_a_complete_save_leaves_nothing_for_the_next_rater(open_tab, tmp_path):
    answer_cases(tab := open_tab(), "one", [1, 2])
    save_answers(tab, tmp_path / "answers.json")
    assert tab.text_content("[role=alert]") == ""
    tab.reload()
    assert (read_form(tab), tab.locator("#drafts button").count()) == (("", 0), 0)


def test_a_cleared_mark_warns_on_saving_and_the_final_save_supersedes_it(open_tab, tmp_path):
    answer_cases(tab := open_tab(), "one", [1, 2])
    tab.get_by_label("Clear the mark of B").last.click()
    halfway = save_answers(tab, tmp_path / "halfway.json")
    assert json.loads(Path(halfway).read_text())["cases"][1]["marks"] == {"A": 1}
    assert "marks are missing in case 2." in tab.inner_text("[role=alert]")
    answer_cases(tab, "one", [2])
    final = save_answers(tab, tmp_path / "final.json")
    cases = [{"init": init, "systems": {"A": "new", "B": "old"}} for init in (0, 3600)]
    keys = {"id": BlindingKey(page="id", content="", task="rank", subject="t", cases=cases)}
    assert read_answers([halfway], keys, "t").incomplete_count == 1
    assert read_answers([halfway, final], keys, "t").incomplete_count == 0
