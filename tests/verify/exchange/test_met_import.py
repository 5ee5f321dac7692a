"""The sample rule, repeated imports and invalid input of `verify.import_met`."""

import gzip

import pytest

import verify
from tests.support.builders import run_cli
from tests.support.met_files import compute_scalar_means, format_line, score_directory, write_stat_file
from verify.exchange.met.line_labels import parse_event


def make_line(error=1.0, day=0, total=4, observed=280.0, **columns):
    return format_line(
        "SL1L2", compute_scalar_means([observed + error] * total, [observed] * total), day, **columns
    )


@pytest.fixture
def import_lines(tmp_path):
    def import_and_score(lines, **keys):
        summary = verify.import_met(write_stat_file(tmp_path / "a.stat", lines), tmp_path / "out", **keys)
        return summary, score_directory(tmp_path / "out")

    return import_and_score


def get_values(result, column="value", metric="bias", keys="system"):
    return result.scores[result.scores["metric"] == metric].set_index(keys)[column].to_dict()


@pytest.mark.parametrize("difference", [{"total": 3}, {"observed": 280.1}])
@pytest.mark.parametrize("is_one_import", [True, False])
def test_a_case_with_another_sample_is_dropped_for_all(import_lines, difference, is_one_import):
    new = [make_line(1, 0), make_line(50, 1), make_line(3, 2)]
    old = [make_line(4, day, MODEL="old", **(difference if day == 1 else {})) for day in range(3)]
    if not is_one_import:
        import_lines(new)
    summary, result = import_lines(old + new if is_one_import else old, baseline="new")
    assert get_values(result) == pytest.approx({"new": 2, "old": 4})
    dropped_total = 4 if "observed" in difference else pytest.approx(3.5, abs=0.5)
    coverage = get_values(result, "coverage")
    assert coverage["new"] == coverage["old"]
    assert round(8 / coverage["new"] - 8, 9) == dropped_total
    assert get_values(result, "n_times") == {"new": 2, "old": 2}
    assert [note.fields["count"] for note in result.notes if note.code == "cases_unmatched"] == [1]
    assert [note.fields["count"] for note in summary.notes] == ([1] if is_one_import else [])


def test_own_analyses_may_differ(import_lines):
    lines = [make_line(1, OBTYPE="new"), make_line(2, observed=281.0, MODEL="old", OBTYPE="old")]
    with pytest.raises(verify.InputError, match="--own-analysis"):
        import_lines(lines)
    result = import_lines(lines, own_analysis=True)[1]
    assert get_values(result) == pytest.approx({"new": 1, "old": 2})
    assert result.scores["own_analysis"].all()


def test_a_region_that_one_system_lacks_is_dropped_only_there(import_lines):
    lines = [make_line(day + 1, day, VX_MASK=region) for day in range(2) for region in ("FULL", "land")]
    lines += [make_line(5, day, MODEL="old") for day in range(2)] + [
        make_line(7, MODEL="old", VX_MASK="land")
    ]
    assert get_values(import_lines(lines)[1], keys=["system", "region"]) == pytest.approx(
        {("new", "FULL"): 1.5, ("new", "land"): 1, ("old", "FULL"): 5, ("old", "land"): 7}
    )


def test_a_table_that_one_system_lacks_in_one_region_is_not_compared(import_lines):
    lines = []
    for day, system, region in [(d, s, r) for d in (0, 1) for s in ("new", "old") for r in ("A", "B")]:
        columns = {"MODEL": system, "VX_MASK": region}
        lines.append(make_line(1, day, **columns))
        if (day, system, region) != (1, "old", "B"):
            lines.append(format_line("CTC", [4, 1 + day, 1 - day, 0, 2], day, threshold=">=1", **columns))
    assert set(get_values(import_lines(lines)[1], metric="csi", keys=["system", "region"]).values()) == {0.5}


def test_times_are_weighted_by_their_total(import_lines):
    assert get_values(import_lines([make_line(1, 0, 1), make_line(5, 1, 3)])[1]) == pytest.approx({"new": 4})


def test_later_imports_add_replace_and_keep_the_settings(import_lines):
    first = [make_line(1), make_line(2, MODEL="old")]
    import_lines(first, baseline="old", title="Upgrade")
    import_lines(first)
    import_lines([make_line(3, 1, OBTYPE="ADPUPA")])
    import_lines([make_line(9, 1), make_line(4, 1, MODEL="old")])
    result = import_lines([make_line(5, 1)])[1]
    assert get_values(result, keys=["system", "truth"]) == pytest.approx(
        {("new", "ANALYS"): 3, ("old", "ANALYS"): 3, ("new", "ADPUPA"): 3}
    )
    assert (result.recipe.baseline, result.recipe.title) == ("old", "Upgrade")


def test_a_later_import_adds_default_metrics_only_for_new_sums(import_lines):
    import_lines([make_line()], metrics="stde")
    result = import_lines([make_line(day=1), make_line(day=1, FCST_VAR="RH")])[1]
    assert result.scores.groupby("variable")["metric"].agg(list).to_dict() == {
        "TMP": ["stde"],
        "RH": ["rmse", "mae", "bias"],
    }


def test_a_case_can_be_imported_again_if_only_other_cases_have_more_regions(import_lines):
    import_lines([make_line(), make_line(day=1), make_line(day=1, VX_MASK="CONUS")])
    assert get_values(import_lines([make_line(3)])[1], keys="region") == pytest.approx(
        {"FULL": 2, "CONUS": 1}
    )


def test_an_import_does_not_hide_the_stored_lines_of_its_cases(import_lines):
    import_lines([make_line()])
    with pytest.raises(verify.InputError, match=r"lack the region FULL\. Import all files"):
        import_lines([make_line(VX_MASK="CONUS")])
    with pytest.raises(verify.InputError, match=r"lack Errors\(\)"):
        import_lines([format_line("CTC", [4, 1, 1, 1, 1], threshold=">=1")])
    assert len(get_values(import_lines([make_line(day=1, VX_MASK="CONUS")])[1], keys="region")) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("day_count", "total", "status"), [(30, 4, 0), (15, 4, 3), (30, 3, 3)])
def test_gates_fail_for_absent_or_unmatched_cases(tmp_path, day_count, total, status):
    lines = [make_line(2 + day % 3 / 10, day, MODEL="old") for day in range(30)]
    lines += [make_line(1 + day % 4 / 10, day, 4 if day < 15 else total) for day in range(day_count)]
    (tmp_path / "keys.yaml").write_text("baseline: old\nmetrics: [rmse]\ngates:\n  - metrics: rmse\n")
    path = write_stat_file(tmp_path / "a.stat", lines)
    arguments = ["import", "met", path, "--recipe", tmp_path / "keys.yaml", "--out", tmp_path / "out"]
    assert run_cli(*arguments) == status


def test_levels_become_an_axis_or_part_of_the_name(import_lines):
    levels = ["P850", "P500", "Z2", "P850-700", "*,*", "20200102_000000,3,*,*"]
    names = ["TMP"] * 4 + ["sst"] * 2
    lines = [make_line(FCST_LEV=level, FCST_VAR=name) for level, name in zip(levels, names, strict=True)]
    rows = import_lines(lines)[1].scores.query("metric == 'bias'").fillna({"level": 0})
    assert sorted(zip(rows["variable"], rows["level"], strict=True)) == [
        ("TMP", 500), ("TMP", 850), ("TMP_P850-700", 0), ("TMP_Z2", 0), ("sst", 0), ("sst_3", 0),
    ]  # fmt: skip


def test_strict_and_inclusive_thresholds_are_distinct_events():
    assert parse_event(">=5") == parse_event("ge5.0") == (5, False)
    assert parse_event("<5") == (5, True)
    assert parse_event(">5") == (5.000000000005, False)
    assert parse_event("<=5") == (5.000000000005, True)
    assert parse_event(">=1&&<2") is parse_event(">SFP50(3.1)") is parse_event("==1") is None


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (make_line(9, 1, threshold=">273"), "a threshold selected their points"),
        (make_line(9, 1, FCST_VALID_END="20200301_000000"), "they combine several times"),
        (format_line("SL1L2", [4, *["NA"] * 6], 1), "their sums are missing"),
        (format_line("CTC", [4, 1, 1, 1, 1], threshold=">1", OBS_THRESH=">2"), "the observed event differs"),
    ],
)
def test_lines_of_another_meaning_are_skipped(import_lines, line, reason):
    summary, result = import_lines([make_line(), line])
    assert [note.fields["reason"] for note in summary.notes] == [reason]
    assert result.scores["value"].tolist() == pytest.approx([1, 1, 1])


def test_conflicting_lines_name_the_column_that_resolves_them(import_lines):
    lines = [make_line(1), make_line(1), make_line(2, INTERP_MTHD="BILIN")]
    with pytest.raises(verify.InputError, match=r"line 2 and .*line 4 .* --select INTERP_MTHD=NEAREST"):
        import_lines(lines)
    assert get_values(import_lines(lines, select={"interp_mthd": "BILIN"})[1]) == pytest.approx({"new": 2})


def test_compressed_and_concatenated_files_are_read(tmp_path):
    texts = [write_stat_file(tmp_path / "part", [make_line(1 + day, day)]).read_text() for day in range(2)]
    content = "\n".join(texts).replace("\n", "\r\n").encode("utf-8-sig")
    (tmp_path / "all.stat.gz").write_bytes(gzip.compress(content))
    assert verify.import_met(tmp_path / "*.gz", tmp_path / "out").line_counts == {"SL1L2": 2}


@pytest.mark.parametrize(
    ("lines", "keys", "message"),
    [
        ([make_line(), make_line(day=1).rsplit(None, 2)[0]], {}, "line 3: 5 values follow SL1L2"),
        ([make_line()[:60]], {}, "line 2: the line has only"),
        ([make_line(VERSION="V8.0")], {}, 'starts with "V8.0"'),
        ([make_line(FCST_LEAD="24")], {}, 'line 2: FCST_LEAD is "24"'),
        ([make_line(FCST_VALID_BEG="x", FCST_VALID_END="x")], {}, 'FCST_VALID_BEG is "x"'),
        ([format_line("SL1L2", [4, "1,5", 1, 1, 1, 1, 1])], {}, 'line 2: FBAR is "1,5"'),
        ([format_line("CNT", [4, 1])], {}, "no selected line has a type among"),
        ([make_line(threshold=">1")], {}, "no line can be imported: 1 SL1L2 lines"),
        ([make_line(), make_line(MODEL="old", FCST_UNITS="C")], {}, "FCST_UNITS C, K"),
        ([make_line()], {"select": {"VX_MASK": "FUL"}}, 'Did you mean "FULL"'),
        ([make_line()], {"metrics": "csi"}, "csi cannot be computed"),
        ([make_line()], {"metrics": "rsme"}, "unknown metric"),
        ([make_line()], {"baseline": "old"}, "is not a forecast"),
        ([make_line()], {"regions": "europe"}, "does not apply to imported sums"),
    ],
)
def test_invalid_input_stores_nothing(import_lines, tmp_path, lines, keys, message):
    with pytest.raises(verify.InputError, match=message):
        import_lines(lines, **keys)
    assert not (tmp_path / "out").exists()
