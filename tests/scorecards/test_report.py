"""Tests of report.html in a browser."""

import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from builders import make_archive, make_forecast, make_truth

import verify
from scorecards.figures import subplots
from scorecards.html import report
from scorecards.sections import Picture, Section, Table
from verify import publishing
from verify.reporting.card_files import build_result_card
from verify.reporting.report_contents import build_report_contents

pytestmark = pytest.mark.slow

SPECIAL_NAME = """=</script><img src=x onerror=alert(1)>"'&$\\x$ {{7*7}}"""


def build_test_sections(result):
    with subplots() as (figure, axes):
        axes[0, 0].loglog([1, 100], [1, 1e-8], label=SPECIAL_NAME)
        axes[0, 0].legend()
    cells = {"variable": "t", "level": [850], "metric": "rmse"}
    picture = Picture(f"../{SPECIAL_NAME}", f"Spectrum of {SPECIAL_NAME}", figure, cells)
    table = Table("table", SPECIAL_NAME, pd.DataFrame({SPECIAL_NAME: [SPECIAL_NAME], "score": [0.123456]}))
    yield Section(SPECIAL_NAME, "case studies", [SPECIAL_NAME], [table], [picture])


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """A result in which "new" is better except at one initial time, and SPECIAL_NAME is worse."""
    truth, forecasts = make_archive(inits=30)
    forecasts["new"]["t"][17] += 1
    forecasts[SPECIAL_NAME] = make_archive(inits=30, noise=(1.0, 1.6))[1]["old"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(publishing, "SECTIONS", [build_test_sections])
        return verify.compare(
            truth=truth,
            forecasts=forecasts,
            baseline="old",
            metrics=["rmse", "mae", "spread"],
            regions=["global", "tropics"],
            strata=["season"],
            title=SPECIAL_NAME,
            out=tmp_path_factory.mktemp("report"),
        )


@pytest.fixture(scope="module")
def scores(result):
    """The unstratified rows, indexed by their row number in scores.csv."""
    return pd.read_csv(result.folder / "scores.csv").query("stratum == 'all'")


@pytest.fixture
def page(browser, result):
    """The open report. Any test fails on a console message, a dialog or a request."""
    page, errors = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.set_default_timeout(15_000)
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda error: errors.append(str(error)))
    page.on("request", lambda r: r.url.split("#")[0].endswith("/report.html") or errors.append(r.url))
    page.goto((result.folder / "report.html").as_uri())
    page.wait_for_selector("#card td")
    yield page
    page.close()
    assert not errors


def list_shown_rows(page):
    return sorted(page.locator("#card [data-row]").evaluate_all("cells => cells.map(c => +c.dataset.row)"))


def read_numbers(page, selector):
    text = page.inner_text(selector).replace("−", "-")
    return [float(number) for number in re.findall(r"-?\d+\.?\d*(?:e-?\d+)?", text)]


def click_cell(page, scores, query):
    (row,) = scores.query(f"system == 'new' and region == 'tropics' and lead_hours == 48 and {query}").index
    page.click(f'#card [data-row="{row}"]')
    return row


def test_it_opens_on_the_verdict_and_the_card(page, scores):
    verdicts = scores[scores.system == "new"].verdict
    text = page.locator(".verdict").first.inner_text()
    assert f"In {(verdicts == 'better').sum()} of {verdicts.count()} cells" in text
    assert "Worse\nIn no cell." in text
    assert list_shown_rows(page) == list(verdicts.index)


def test_the_verdict_links_to_the_largest_loss(page, scores):
    page.click("#verdict dt.worse + dd a")
    row = scores[scores.verdict == "worse"].improvement.idxmin()
    assert page.get_attribute("[aria-selected]", "data-row") == str(row)


def test_filters_choose_the_cells_and_the_download_has_their_rows(page, scores):
    for name, value in {"system": SPECIAL_NAME, "metric": "mae", "region": "tropics"}.items():
        page.select_option(f"[name={name}]", value)
    expected = scores[
        (scores.system == f"'{SPECIAL_NAME}") & (scores.metric == "mae") & (scores.region == "tropics")
    ]
    assert len(expected) == 6
    assert list_shown_rows(page) == list(expected.index)
    with page.expect_download() as download:
        page.click("#download")
    table = pd.read_csv(download.value.path())
    written = pd.read_csv(io.StringIO(expected.to_csv(index=False)))
    pd.testing.assert_frame_equal(table, written, check_dtype=False, rtol=1e-12)


def test_strata_show_alone_or_side_by_side(page, result):
    new = result.scores[result.scores.system == "new"]
    page.select_option("[name=stratum]", "DJF")
    assert list_shown_rows(page) == list(new.index[new.stratum == "DJF"])
    page.select_option("[name=stratum]", "by season")
    assert list_shown_rows(page) == list(new.index)
    assert page.locator("#card .block").all_inner_texts()[:2] == ["global, all cases", "global, DJF"]


def test_a_higher_confidence_leaves_the_cells_that_reach_it(page, scores):
    page.select_option("[name=system]", "")
    significant_counts = []
    for level in (95, 99.9):
        page.select_option("[name=confidence]", str(level))
        significant_counts.append(
            page.locator("#card [aria-label^=better], #card [aria-label^=worse]").count()
        )
        assert significant_counts[-1] == (scores.q_value < 1 - level / 100).sum()
    assert significant_counts[0] > significant_counts[1]


@pytest.mark.parametrize("selector", ["#tooltip", "#detail"])
def test_a_cell_shows_the_numbers_of_the_table(page, scores, selector):
    row = click_cell(page, scores, "metric == 'rmse' and level == 500")
    if selector == "#tooltip":
        row = scores.index[scores.index > row][0]
        page.hover(f'#card [data-row="{row}"]')
    for columns, error in {
        ("value", "lower", "upper"): 5e-4,
        ("baseline_value",): 5e-4,
        ("gain", "gain_lower", "gain_upper"): 5e-4,
        ("improvement",): 5e-3,
        ("p_value", "q_value"): 5e-2,
    }.items():
        expected = scores.loc[row, list(columns)].tolist()
        assert read_numbers(page, f"{selector} [data-column={columns[0]}]") == pytest.approx(
            expected, rel=error
        )
    assert read_numbers(page, f"{selector} [data-column=n_times]")[0] == 30
    assert read_numbers(page, f"{selector} [data-column=coverage]") == [100]


def test_values_can_stand_in_the_cells(page, scores):
    page.select_option("[name=cells]", "values")
    for row in list_shown_rows(page)[::7]:
        assert read_numbers(page, f'#card [data-row="{row}"]') == [pytest.approx(scores.value[row], rel=5e-3)]


def test_a_click_shows_the_history_the_worst_case_and_the_tagged_picture(page, scores, result):
    click_cell(page, scores, "metric == 'rmse' and level == 500")
    assert page.locator("#detail img").count() == 0
    row = click_cell(page, scores, "metric == 'rmse' and level == 850")
    assert (
        page.locator("#detail img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 100
    )
    assert page.locator("#detail svg").count() == 3
    assert scores.loc[row, ["system", "region", "lead_hours"]].tolist() == ["new", "tropics", 48]
    truth, forecasts = make_archive(inits=30)
    forecasts["new"]["t"][17] += 1
    # The equator is the only row of the tropics, and the lead time is the second of three.
    observed = truth["t"].values[2:32, 1, 3]
    new, old = (
        np.sqrt(((forecasts[name]["t"].values[:, 1, :, 1, 3].mean(axis=1) - observed) ** 2).mean(axis=1))
        for name in ("new", "old")
    )
    assert result.series.gains(row).to_numpy() == pytest.approx(old - new, abs=1e-4)
    worst_time = pd.Timestamp(truth["time"].values[(old - new).argmin()])
    assert page.locator("#detail .worst").first.inner_text().startswith(f"{worst_time:%Y-%m-%d %H:%M}")
    stems = (
        page.locator("#detail svg")
        .last.locator("path[opacity]")
        .evaluate_all("p => p.map(s => s.getAttribute('d'))")
    )
    drawn = sorted(tuple(map(float, stem)) for stem in re.findall(r"M(.+?),(.+?)V([\d.]+)", "".join(stems)))
    gains = result.series.gains(row) / result.series.gains(row).abs().max()
    lengths = np.array([zero - end for _, zero, end in drawn])
    visible = gains[gains.abs() > 1 / 254]  # the page keeps a byte for each
    assert lengths / np.abs(lengths).max() == pytest.approx(visible.to_numpy(), abs=1 / 250)


def test_the_address_keeps_the_view(page, scores):
    page.select_option("[name=region]", "tropics")
    click_cell(page, scores, "metric == 'mae' and level == 850")
    before = page.url, list_shown_rows(page), page.inner_text("#detail")
    page.click("nav >> text=Method")
    page.reload()
    page.wait_for_selector("#card td")
    assert (page.url, list_shown_rows(page), page.inner_text("#detail")) == before


def test_the_keyboard_reaches_a_cell(page, scores):
    page.focus("#download")
    for key in ("Tab", "ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert "t 500 hPa, MAE\n\nglobal, lead 2 days" in page.inner_text("#detail")
    page.keyboard.press("Escape")
    assert "Choose a cell" in page.inner_text("#detail")


def test_a_phone_needs_no_sideways_scrolling(page, scores):
    page.set_viewport_size({"width": 360, "height": 700})
    page.select_option("[name=cells]", "values")
    assert page.locator("#card table").count() == 2
    click_cell(page, scores, "metric == 'rmse' and level == 850")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_names_stay_text(page, result):
    page.select_option("[name=system]", SPECIAL_NAME)
    page.click("#card [data-row]")
    assert page.title() == page.inner_text("h1") == page.inner_text("#detail dt") == SPECIAL_NAME
    assert page.inner_text("#case-studies").count(SPECIAL_NAME) == 6
    assert page.locator("img").count() == 1
    (figure,) = (result.folder / "figures").iterdir()
    assert re.fullmatch(r"[a-z0-9][a-z0-9_.-]*\.png", figure.name)
    assert pd.read_csv(result.folder / "tables/table.csv").to_dict("list")[f"'{SPECIAL_NAME}"] == [
        f"'{SPECIAL_NAME}"
    ]


def test_a_large_report_keeps_every_score_and_leaves_out_what_does_not_fit(
    page, result, tmp_path, monkeypatch
):
    monkeypatch.setattr(report, "MAX_REPORT_BYTES", 0)
    monkeypatch.setattr(report, "MIN_HISTORY_BYTES", 100)
    pooled = result.scores.query("stratum == 'all'")
    copies = [pooled.assign(variable=f"v{n}", value=pooled.value + n) for n in range(290)]
    large = pd.concat([result.scores, *copies], ignore_index=True)
    section = Section("Maps", pictures=[Picture("figures/map.png", "A map.", b"12345")])
    contents = build_report_contents(
        result, build_result_card(replace(result, scores=large)), b"", "", [section]
    )
    report.write_report(contents, tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    page.click("#card [data-row]")
    assert "left out" in page.inner_text("#detail")
    assert page.get_attribute("#diagnostics a", "href") == "figures/map.png"
    page.click("#more")
    rows = list_shown_rows(page)
    assert rows == list(large.query("system == 'new' and stratum == 'all'").index)
    page.click(f'#card [data-row="{rows[-2]}"]')
    assert read_numbers(page, "#detail [data-column=value]")[0] == pytest.approx(
        large.value[rows[-2]], rel=5e-4
    )


@pytest.mark.parametrize("metric", ["psd", {"psd": {"taper": False}}])
def test_a_spectral_cell_shows_its_own_spectrum_over_the_truths(page, tmp_path, metric):
    fields = np.random.default_rng(0).standard_normal((2, 16, 16))
    forecasts = {"loud": make_forecast(10 * fields), "louder": make_forecast(100 * fields)}
    verify.compare(truth=make_truth(fields), forecasts=forecasts, metrics=[metric], out=tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    page.click("#card [data-row]")
    paths = page.locator("#detail .spectrum").evaluate_all("p => p.map(s => s.getAttribute('d'))")
    truth, loud, louder = (np.array(re.findall(r",([\d.]+)", path), float) for path in paths)
    assert (loud < truth).all()
    assert truth - louder == pytest.approx(2 * (truth - loud), rel=1e-4)  # 40 dB and 20 dB
