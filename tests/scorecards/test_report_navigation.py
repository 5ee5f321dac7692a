"""Tests of the report's history entries, small screens and dark theme, in a browser."""

from dataclasses import replace

import pandas as pd
import pytest
from builders import make_archive

import verify
from scorecards.figures import subplots
from scorecards.sections import Picture, Section
from verify import publishing
from verify.reporting.table_sections import build_decision_sections

pytestmark = pytest.mark.slow

PHONE, DESKTOP = {"width": 390, "height": 700}, {"width": 1280, "height": 600}
LONG_REGION = "the tropical belt of both hemispheres"
IS_IN_VIEWPORT = """element => {
    const box = element.getBoundingClientRect();
    return document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2) === element;
}"""


def build_wide_figure_section(result):
    with subplots(1, 3) as (figure, _):
        pass
    yield Section("Wide", pictures=[Picture("wide", "A wide figure.", figure, {"metric": "rmse"})])


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    truth, forecasts = make_archive(inits=30, noise=(1.0, 1.3))
    for dataset in (truth, *forecasts.values()):
        dataset["t"].attrs["units"] = "m**2 s**-2"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(publishing, "SECTIONS", [build_wide_figure_section])
        return verify.compare(
            truth=truth,
            forecasts=forecasts,
            baseline="old",
            metrics=["rmse", "mae", {"csi": {"thresholds": [270.125, 270.126]}}],
            regions=["global", {LONG_REGION: {"lat": [-30, 30]}}],
            strata=["season"],
            out=tmp_path_factory.mktemp("navigation"),
        )


@pytest.fixture
def page(browser, result):
    page, errors = browser.new_page(viewport=DESKTOP), []
    page.set_default_timeout(15_000)
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.goto((result.folder / "report.html").as_uri())
    page.wait_for_selector("#card td")
    yield page
    page.close()
    assert not errors


def move_in_history(page, step):
    page.evaluate(
        """step => new Promise(resolve => {
            addEventListener("popstate", () => requestAnimationFrame(() => resolve()), {once: true});
            history.go(step);
        })""",
        step,
    )


def read_view(page):
    rows = page.locator("#card [data-row]").evaluate_all("cells => cells.map(cell => cell.dataset.row)")
    return page.input_value("[name=metric]"), rows, page.inner_text("#detail")


def test_back_and_forward_restore_each_view(page):
    views = [read_view(page)]
    for act in (
        lambda: page.select_option("[name=metric]", "mae"),
        lambda: page.click("#card [data-row]"),
        lambda: page.click("#verdict dt.better + dd a"),
    ):
        act()
        assert read_view(page) not in views
        views.append(read_view(page))
    for step, expected_views in ((-1, views[-2::-1]), (1, views[1:])):
        for expected in expected_views:
            move_in_history(page, step)
            assert read_view(page) == expected


def test_back_returns_from_a_section_link(page):
    page.click("nav >> text=Method")
    assert page.evaluate("scrollY") > 500
    move_in_history(page, -1)
    page.wait_for_function("() => scrollY === 0")


def test_a_filter_closes_the_details_only_if_it_removes_the_cell(page):
    page.click("#card [data-row]")
    page.select_option("[name=metric]", "rmse")
    assert "RMSE [m² s⁻²] by lead" in page.inner_text("#detail")
    page.select_option("[name=metric]", "mae")
    assert "Choose a cell" in page.inner_text("#detail")
    assert "cell=" not in page.url


def test_the_details_of_a_new_cell_start_at_the_top(page):
    page.locator("#card [data-row]").nth(0).click()
    assert page.locator("#detail").evaluate("panel => { panel.scrollTop = 150; return panel.scrollTop; }") > 0
    page.locator("#card [data-row]").nth(1).click()
    assert page.locator("#detail").evaluate("panel => panel.scrollTop") == 0


def test_a_shared_url_scrolls_to_its_cell(page):
    page.set_viewport_size(PHONE)
    page.select_option("[name=stratum]", "by season")
    page.locator("#card [data-row]").last.click()
    url = page.url
    page.goto("about:blank")
    page.goto(url)
    assert page.locator("[aria-selected]").evaluate(IS_IN_VIEWPORT)


def test_the_download_follows_the_confidence_level(page):
    page.select_option("[name=confidence]", "99.9")
    with page.expect_download() as download:
        page.click("#download")
    table = pd.read_csv(download.value.path())
    assert table["q_value"].between(0.001, 0.05).any()
    assert (table["verdict"].isin(["better", "worse"]) == (table["q_value"] < 0.001)).all()
    assert set(table["confidence"].dropna()) <= {99.9}


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_labels_wrap_instead_of_being_truncated(page, viewport):
    page.set_viewport_size(viewport)
    page.select_option("[name=stratum]", "by season")
    headers = page.locator("#card :is(.block, .row-header)")
    assert f"{LONG_REGION}, DJF" in headers.all_text_contents()
    assert headers.evaluate_all("all => all.filter(th => th.scrollWidth > th.clientWidth + 1).length") == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_figures_are_legible_on_a_phone_and_enlarge_above_the_details(page):
    page.set_viewport_size(PHONE)
    read_scale = "image => image.getBoundingClientRect().width / image.naturalWidth"
    assert page.locator("#diagnostics img").evaluate(read_scale) > 0.69
    page.click("#card [data-row]")
    page.click("#detail .enlarge")
    assert page.locator("#viewer img").evaluate(read_scale) == 1
    assert page.evaluate("document.elementFromPoint(195, 650).closest('dialog') !== null")
    move_in_history(page, -1)
    assert not page.is_visible("#viewer")
    assert page.is_visible("#detail h3")


def test_the_report_explains_the_counts_of_the_command(page, result):
    counts = result.verdicts[0].split(": ")[1]
    assert f"of single strata, which gives {counts}." in page.inner_text("#verdict")


def test_the_theme_follows_the_system_except_in_the_cells(page):
    def read_brightness(selector, name):
        colour = page.locator(selector).first.evaluate(f"element => getComputedStyle(element).{name}")
        return sum(map(int, colour.strip("rgb()").split(","))) / 3

    cell_brightness = read_brightness("#card [data-row]", "backgroundColor")
    assert read_brightness("body", "color") < 50 < 200 < read_brightness("body", "backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert read_brightness("body", "backgroundColor") < 50 < 200 < read_brightness("body", "color")
    assert read_brightness("#card [data-row]", "backgroundColor") == cell_brightness


@pytest.mark.parametrize("gate", ["groups", "1"])
def test_the_gates_caption_describes_the_gates_in_the_table(result, gate):
    gates = pd.DataFrame({"gate": [gate], "passed": [True]}).reindex(columns=result.gates.columns)
    sections = {section.title: section for section in build_decision_sections(replace(result, gates=gates))}
    caption = sections["Gates"].tables[0].caption
    assert ("ratio" in caption, "interval of its gain" in caption) == (gate == "groups", gate != "groups")
