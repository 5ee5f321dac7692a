import json
import shutil

import numpy as np
import pytest
from batches import ROOT

import verify
from verify.store.manifest import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_store_of_every_format_still_opens(tmp_path, version):
    scores = verify.report(shutil.copytree(ROOT / f"tests/stores/format-{version}", tmp_path / "out")).scores
    values = scores.set_index(["system", "metric"]).value
    # Errors of n / 10 on days 1 to 12. From day 10 on, the two dry points are false alarms.
    assert values["new", "rmse"] == pytest.approx(np.sqrt(650 / 12) / 10)
    assert values["old", "bias"] == pytest.approx(6.5 / 5)
    assert values["new", "csi"] == pytest.approx(24 / 30)
    assert scores.query("system == 'new' and metric == 'rmse'").p_value.notna().all()


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "sums").mkdir()
    (tmp_path / "sums/wxverify-manifest.json").write_text(json.dumps({"format": FORMAT_VERSION + 1}))
    with pytest.raises(verify.InputError, match="newer wxverify"):
        verify.report(tmp_path)
