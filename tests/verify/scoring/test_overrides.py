import pandas as pd
import pytest
from builders import make_archive, run_cli

import verify


@pytest.fixture(scope="module")
def stored_run(tmp_path_factory):
    truth, forecasts = make_archive(inits=45, leads=1)
    config = {"truth": truth, "forecasts": forecasts, "metrics": ["rmse"]}
    return config, verify.compare(**config, baseline="persistence", out=tmp_path_factory.mktemp("out")).folder


@pytest.mark.slow
def test_a_report_with_overrides_equals_a_fresh_run(stored_run):
    config, output_directory = stored_run
    options = ["--baseline", "old", "--period", "2020-01-05,2020-01", "--test", "circular-bootstrap"]
    assert run_cli("report", output_directory, *options, "--multiplicity", "holm", "--levels", "90,68") == 0
    settings = {"test": "circular-bootstrap", "multiplicity": "holm", "levels": [68, 90]}
    fresh = verify.compare(**config, baseline="old", period=["2020-01-05", "2020-01"], significance=settings)
    again, columns = pd.read_csv(output_directory / "scores.csv"), ["value", "gain_lower", "q_value"]
    pd.testing.assert_frame_equal(again[columns], fresh.scores[columns], rtol=1e-9)
    assert set(again.n_times) == {27}
    assert set(again.confidence.dropna()) == {90}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"baseline": "olt"}, 'no sums of "olt".*Did you mean "old"'),
        ({"period": "2019"}, "The sums of .* range from 2020-01-0"),
        ({"metrics": ["mae"]}, "without recomputing the sums"),
        ({"test": "t"}, "spectral"),
    ],
)
def test_an_override_without_matching_sums_is_refused(stored_run, changes, cause):
    with pytest.raises(verify.InputError, match=cause):
        verify.report(stored_run[1], **changes)
