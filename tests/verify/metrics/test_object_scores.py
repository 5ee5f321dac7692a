"""Object scores of synthetic ellipses, against hand calculations."""

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import convolve

import verify
from regions.grids import ProjectedGrid
from verify.metrics.object_scores import MatchedObjects
from verify.metrics.objects.identification import sum_over_disks

SIZE, SPACING_KM = 140, 2.0
ROWS, COLUMNS = np.mgrid[:SIZE, :SIZE]
AXIS = 1000 * SPACING_KM * np.arange(SIZE)
NAMES = ["csi", "pod", "far", "centroid_error", "area_error", "peak_error", "count_error"]
NAMES += ["area_bias", "peak_bias", "count_bias"]


def make_ellipse(row=50, column=50, height=4, width=10, value=10.0):
    return value * (((ROWS - row) / height) ** 2 + ((COLUMNS - column) / width) ** 2 <= 1)


def compute_area(field):
    return np.count_nonzero(field) * SPACING_KM**2


def compute_scores(truth, members, coords=None, recipe=None, **settings):
    coords = coords or {name: (name, AXIS, {"units": "m"}) for name in ("y", "x")}
    time, members = np.datetime64("2020-01-01", "ns"), np.reshape(members, (1, 1, -1, *truth.shape))
    forecast_coords = {"init": [time], "lead": [np.timedelta64(0, "ns")], **coords}
    result = verify.compare(
        truth=xr.Dataset({"rain": (("time", *coords), truth[None])}, {"time": [time], **coords}),
        forecasts={
            "model": xr.Dataset({"rain": (("init", "lead", "member", *coords), members)}, forecast_coords)
        },
        metrics=[{f"object_{name}": {"thresholds": [5], "radius": 0} | settings} for name in NAMES],
        **recipe or {},
    )
    scores = result.scores.assign(metric=result.scores["metric"].str.removeprefix("object_"))
    return scores.set_index(["region", "metric"] if recipe else "metric")["value"].to_dict()


def compute_interest(observed, forecast):
    statistic = MatchedObjects(5.0, radius=0, min_interest=0.5)
    domain = statistic.build_domain(np.ones(SIZE**2, bool), ProjectedGrid(AXIS, AXIS))
    objects = (statistic.identify_objects(field.ravel(), 5.0, domain) for field in (observed, forecast))
    return statistic.find_matches(*objects, domain).interest


def compute_angle_confidence(field):
    ratio = np.sqrt((ROWS[field > 0].var() + 1 / 12) / (COLUMNS[field > 0].var() + 1 / 12))
    return ((ratio - 1) ** 2 / (ratio**2 + 1)) ** 0.3


def assert_scores(scores, **expected):
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-9, nan_ok=True)


def test_a_displaced_ellipse():
    scores = compute_scores(make_ellipse(), make_ellipse(53, 54, value=8))
    assert_scores(scores, csi=1, pod=1, far=0, centroid_error=10, area_error=0, peak_error=2, peak_bias=-2)
    # The centroids are 24 cells apart, and the boundaries 4.
    confidence = compute_angle_confidence(make_ellipse())
    expected = (2 * (1 - 9 / 135) + 4 * 0.96 + confidence + 1) / (9 + confidence)
    assert compute_interest(make_ellipse(), make_ellipse(column=74)) == pytest.approx([expected])


def test_a_distant_ellipse_is_a_miss_and_a_false_alarm():
    scores = compute_scores(make_ellipse(), make_ellipse(column=100))
    assert_scores(scores, csi=0, pod=0, far=1, centroid_error=np.nan, count_error=0)


def test_an_enlarged_ellipse():
    small, large = make_ellipse(), make_ellipse(height=8, width=20)
    difference, ratio = compute_area(large) - compute_area(small), compute_area(small) / compute_area(large)
    assert_scores(
        compute_scores(small, large), csi=1, centroid_error=0, area_error=difference, area_bias=difference
    )
    confidence = np.sqrt(compute_angle_confidence(small) * compute_angle_confidence(large))
    expected = (2 * ratio + 4 + confidence + ratio / 0.8 + 2) / (2 * ratio + 7 + confidence)
    assert compute_interest(small, large) == pytest.approx([expected])


def test_a_rotated_ellipse_loses_the_interest_of_its_angle():
    observed, rotated = make_ellipse(), make_ellipse(height=10, width=4)
    expected = 9 / (9 + compute_angle_confidence(observed))
    assert compute_interest(observed, rotated) == pytest.approx([expected])
    assert_scores(compute_scores(observed, rotated), csi=1, centroid_error=0, area_error=0)
    assert_scores(compute_scores(observed, rotated, min_interest=expected + 0.01), csi=0)


def test_both_parts_of_a_split_ellipse_match():
    observed = make_ellipse()
    larger = observed * (COLUMNS < 52)
    assert_scores(
        compute_scores(observed, observed * (COLUMNS != 52)),
        csi=1,
        far=0,
        count_bias=1,
        area_bias=compute_area(larger) - compute_area(observed),
        centroid_error=SPACING_KM * (50 - COLUMNS[larger > 0].mean()),
    )


def test_missing_ellipses_are_scored_by_member_and_by_region():
    first, second = make_ellipse(), make_ellipse(110, 110)
    scores = compute_scores(first + second, [first + second, first, 0 * first])
    assert_scores(scores, csi=0.5, pod=0.5, far=0, count_error=1, count_bias=-1)
    assert compute_scores(first + second, first, recipe={"centre": 60})["all", "csi"] == 1


@pytest.mark.parametrize("hidden_column", [-12, 125], ids=["edge", "gap"])
def test_a_hidden_partner_creates_no_miss_or_false_alarm(hidden_column):
    visible = make_ellipse(100, 6 if hidden_column < 0 else 105, width=4)
    fields = [make_ellipse() + visible, make_ellipse() + make_ellipse(100, hidden_column, width=4)]
    fields[1][80:, 115:] = np.nan
    assert_scores(compute_scores(*fields), csi=1, pod=1)
    assert_scores(compute_scores(*fields[::-1]), csi=1, far=0)
    assert_scores(compute_scores(*fields, margin=0), csi=0.5)


def test_smoothing_removes_specks_and_bridges_small_gaps():
    forecast = make_ellipse()
    forecast[100, 100], forecast[46:55, 50] = 20, np.nan
    assert_scores(compute_scores(make_ellipse(), forecast, radius=2), csi=1, count_error=0, peak_error=0)


def test_an_object_crosses_the_date_line():
    coords = {"lat": np.arange(-69.5, 70), "lon": np.arange(SIZE) * 360 / SIZE - 180}
    observed = np.roll(make_ellipse(69.5), -50, axis=1)
    scores = compute_scores(observed, np.roll(observed, -3, axis=1), coords, radius=1)
    assert_scores(scores, csi=1, count_error=0, centroid_error=6371 * 2 * np.pi * 3 / SIZE)


@pytest.mark.parametrize("radius", [0, 1, 4, 12])
def test_disk_sums_equal_a_convolution(radius):
    values, offsets = np.random.default_rng(0).random((9, 30)), np.arange(-radius, radius + 1)
    disk = np.hypot(*np.meshgrid(offsets, offsets)) <= radius
    np.testing.assert_allclose(sum_over_disks(values, radius, False), convolve(values, disk, mode="constant"))
