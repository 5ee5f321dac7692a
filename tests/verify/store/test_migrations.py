import json
import shutil
from pathlib import Path

import pytest

import verify
from verify.core.diagnostics import Diagnostic
from verify.store.migrations import migrate_diagnostic

FIRST_RELEASE_STORE = Path(__file__).parents[2] / "stores/format-1"


def test_a_legacy_diagnostic_receives_its_code_and_fields():
    text = "6 of 18 fields are dropped for all systems because 2020 lacks them (6 initial times: ...)"
    fields = {"dropped_count": 6, "total_count": 18, "source": "2020"}
    expected = Diagnostic("dropped", "rain", text, "cases_dropped", fields)
    assert migrate_diagnostic(Diagnostic("dropped", "rain", text)) == expected


@pytest.mark.parametrize(
    ("text", "code"), [("K is converted to °C", ""), ("a.nc is skipped: damaged", "other")]
)
def test_other_diagnostics_are_unchanged(text, code):
    diagnostic = Diagnostic("skipped", "rain", text, code)
    assert migrate_diagnostic(diagnostic) == diagnostic


def test_only_a_skipped_metric_may_lack_sums_in_a_legacy_store(tmp_path):
    directory = shutil.copytree(FIRST_RELEASE_STORE, tmp_path / "out")
    path = directory / "sums/wxverify-manifest.json"
    manifest = json.loads(path.read_text("utf-8"))
    manifest["recipe"]["metrics"].append("acc")

    def report_with_note(text):
        for variable in manifest["variables"]:
            variable["notes"] = [{"kind": "skipped", "variable": variable["name"], "text": text}]
        path.write_text(json.dumps(manifest), "utf-8")
        return verify.report(directory, figures="none")

    with pytest.raises(verify.InputError, match="another definition of acc"):
        report_with_note("multiclass_accuracy is skipped: no edges")
    metrics = set(report_with_note("acc is skipped: no climatology").scores["metric"])
    assert "rmse" in metrics
    assert "acc" not in metrics
