"""Imported sums give MET's own scores, and those of a direct run on the same fields."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import uniform_filter

import verify
from tests.support.builders import make_ensemble, make_forecast, make_truth, run_cli
from tests.support.met_files import (
    compute_counts,
    compute_scalar_means,
    format_line,
    score_directory,
    write_stat_file,
)

pytestmark = pytest.mark.slow

# For each metric, the line type that has it, and its position after TOTAL.
MET_COLUMNS = {
    "corr": ("CNT", 21),
    "bias": ("CNT", 31),
    "mae": ("CNT", 44),
    "rmse": ("CNT", 53),
    "accuracy": ("CTS", 11),
    "frequency_bias": ("CTS", 16),
    "pod": ("CTS", 19),
    "pofd": ("CTS", 29),
    "far": ("CTS", 34),
    "csi": ("CTS", 39),
    "ets": ("CTS", 44),
    "pss": ("CTS", 47),
    "hss": ("CTS", 52),
    "vector_rmse": ("VCNT", 16),
}
COMPARED_COLUMNS = ["value", "lower", "upper", "gain", "gain_lower", "p_value", "q_value", "n_times"]


def import_scores(directory, lines, **keys):
    verify.import_met(write_stat_file(directory / "input.stat", lines), directory / "out", **keys)
    return score_directory(directory / "out").scores


def assert_same_scores(imported, direct, tolerance=1e-6):
    keys = ["system", "metric", "options", "threshold", "window", "lead_hours"]
    imported, direct = (
        table.assign(options=table["options"].astype("string")) for table in (imported, direct)
    )
    imported, direct = (table.sort_values(keys).reset_index(drop=True) for table in (imported, direct))
    columns = [*keys, *COMPARED_COLUMNS, "verdict", "members", "units"]
    pd.testing.assert_frame_equal(
        imported[columns], direct[columns], check_dtype=False, rtol=tolerance, atol=tolerance
    )


def test_real_partial_sums_give_the_scores_of_met(real_data, tmp_path):
    (path,) = (real_data / "met").glob("*.stat")
    summary = verify.import_met(path, tmp_path, metrics=list(MET_COLUMNS))
    assert summary.line_counts == {"SL1L2": 10, "VL1L2": 1, "CTC": 18}
    scores, compared_count = score_directory(tmp_path).scores, 0
    for words in map(str.split, path.read_text().splitlines()):
        for metric, (line_type, index) in MET_COLUMNS.items():
            if words[23] != line_type or (line_type == "CTS" and ("&" in words[19] or words[19] == "NA")):
                continue
            rows = scores[(scores["variable"] == f"{words[9]}_{words[11]}") & (scores["metric"] == metric)]
            if line_type == "CTS":
                is_below = rows["options"] == "below"
                is_threshold = rows["threshold"] == float(words[19].lstrip("<>="))
                rows = rows[is_threshold & (is_below == words[19].startswith("<"))]
            expected = float(words[24 + index].replace("NA", "nan"))
            if metric == "corr" and words[9] == "HGT":
                # The forecast ceiling is 20,000 m everywhere, so MET's 2.6e-7 is rounding error.
                expected = np.nan
            assert rows["value"].item() == pytest.approx(expected, rel=1e-4, abs=2e-5, nan_ok=True), words[
                :24
            ]
            compared_count += 1
    assert compared_count == 10 * 4 + 18 * 9 + 1


def test_a_90_day_archive_gives_the_card_of_a_direct_run(tmp_path):
    rng = np.random.default_rng(0)
    truth = 280 + 5 * rng.standard_normal((90, 8, 9))
    errors = {"new": (0.0, 1.0), "old": (0.03, 1.05)}
    fields = {name: truth + rng.normal(*error, truth.shape) for name, error in errors.items()}
    for day in range(90):
        for name, values in fields.items():
            f, y, columns = values[day], truth[day], {"MODEL": name, "decimals": 5}
            lines = [
                format_line("SL1L2", compute_scalar_means(f, y), day, **columns),
                format_line("CTC", compute_counts(f >= 283, y >= 283), day, threshold=">=283", **columns),
            ]
            write_stat_file(tmp_path / f"{name}_{day}.stat", lines)
    options = ["--baseline", "old", "--metrics", "rmse,mae,bias,corr,csi,ets", "--out", tmp_path / "out"]
    assert run_cli("import", "met", tmp_path, *options) == 0
    direct = verify.compare(
        truth=make_truth(truth),
        forecasts={name: make_forecast(values) for name, values in fields.items()},
        baseline="old",
        metrics=["rmse", "mae", "bias", "corr", *({name: {"thresholds": 283}} for name in ("csi", "ets"))],
    ).scores
    imported = pd.read_csv(tmp_path / "out/scores.csv")
    assert {"better", "unclear"} <= set(direct["verdict"])
    assert_same_scores(imported, direct, 1e-4)
    assert (tmp_path / "out/scorecard.png").exists()


def test_anomalies_fractions_and_gradients_match_a_direct_run(tmp_path):
    rng = np.random.default_rng(1)
    truth = rng.standard_normal((12, 8, 9))
    forecast, lines = truth + rng.normal(0.3, 0.7, truth.shape), []
    for day, (f, y) in enumerate(zip(forecast, truth, strict=True)):
        window_sizes = uniform_filter(np.ones(f.shape), 3, mode="constant")
        pf, py = (uniform_filter((x >= 1) * 1.0, 3, mode="constant") / window_sizes for x in (f, y))
        error = ((pf - py) ** 2).mean()
        fractions = [error, 1 - error / (pf**2 + py**2).mean(), 0.0, 0.0, (f >= 1).mean(), (y >= 1).mean()]
        fractions = [item for value in fractions for item in (value, "NA", "NA")]
        gf, gy = (np.array([np.diff(x, axis=0)[:, :-1], np.diff(x, axis=1)[:-1]]) for x in (f, y))
        gradients = [values.sum(axis=0).mean() for values in (np.maximum(abs(gf), abs(gy)), abs(gf - gy))]
        lines += [
            format_line("SAL1L2", compute_scalar_means(f, y), day),
            format_line(
                "NBRCNT", [72, *fractions], day, threshold=">=1", INTERP_MTHD="NBRHD_SQUARE", INTERP_PNTS=9
            ),
            format_line("GRAD", [56, "NA", "NA", *gradients, "NA", "NA", "NA", 1, 1], day),
        ]
    metrics = ["acc", {"acc": {"centred": True}}, "activity", "noise_error", "s1"]
    direct = verify.compare(
        truth=make_truth(truth),
        forecasts={"new": make_forecast(forecast)},
        climatology={
            "path": make_truth(0 * truth).isel(time=0, drop=True).expand_dims(dayofyear=range(1, 367))
        },
        metrics=[*metrics, {"fss": {"thresholds": 1, "windows": 3}}],
    )
    assert_same_scores(import_scores(tmp_path, lines, metrics=[*metrics, "fss"]), direct.scores)


@pytest.mark.parametrize(("version", "column_count"), [("V10.1.1", 16), ("V11.1.0", 25), ("V12.0.0", 27)])
def test_ensemble_lines_give_only_the_metrics_that_their_version_has(tmp_path, version, column_count):
    rng = np.random.default_rng(2)
    truth, lines = rng.standard_normal((12, 4, 5)), []
    ensembles = {
        "new": truth + rng.normal(0, 1, (5, 12, 4, 5)),
        "old": truth + rng.normal(1, 1, (3, 12, 4, 5)),
    }
    for name, members in ensembles.items():
        for day, y in enumerate(truth):
            x, count = members[:, day], len(members)
            error, distance, pairs = x.mean(axis=0) - y, abs(x - y).mean(), abs(x - x[:, None]).mean()
            mean_difference = pairs * count / (count - 1)
            values = [20, count, "NA", "NA", "NA", error.mean(), np.sqrt((error**2).mean())]
            values += [np.sqrt(x.var(axis=0, ddof=1).mean()), *["NA"] * 5, distance - pairs / 2, "NA", "NA"]
            values += [distance - mean_difference / 2, mean_difference, abs(error).mean(), *["NA"] * 8]
            lines.append(format_line("ECNT", values[:column_count], day, MODEL=name, VERSION=version))
    metrics = [{"crps": {"estimator": "ecdf"}}] if column_count == 16 else ["crps", "mae"]
    direct = verify.compare(
        truth=make_truth(truth),
        forecasts={name: make_ensemble(members) for name, members in ensembles.items()},
        baseline="old",
        metrics=["rmse", "bias", "spread", "ssr", *metrics],
    )
    assert_same_scores(import_scores(tmp_path, lines, baseline="old"), direct.scores)
    if column_count == 16:
        with pytest.raises(verify.InputError, match="mae cannot be computed from the imported lines"):
            import_scores(tmp_path, lines, metrics=["mae"])
