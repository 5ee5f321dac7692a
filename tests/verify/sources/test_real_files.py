"""Every real sample file opens, or is rejected with the expected message."""

import numpy as np
import pytest
from opened import open_test_field, open_test_source, read_values, to_dates, to_hours

from verify.core.case_index import CaseIndex
from verify.sources.formats.grib.framing import iter_fields, read_message_bytes
from verify.sources.formats.grib.messages import open_message

# The source configuration of files whose metadata are incomplete.
SOURCE_CONFIGS = {
    "aifs_tp_2015.nc": {"coordinates": {"day": "lead"}, "lead_units": "days"},
    "ifs_2015.nc": {"coordinates": {"day": "lead"}, "lead_units": "days"},
    "CESM-DP-LE.SST.global.nc": {"lead_units": "years"},
    "CESM-DP-LE.SST.eastern_pacific.nc": {"lead_units": "years"},
    "MPIESM_miklip_baseline1-hind-SST-global.nc": {"lead_units": "years"},
}
EXPECTED_ERRORS = {
    "tp_on_different_grid_resolutions.grib": ("tp", "must share one grid"),
    "mercator_sample.nc": ("T2", "the grid moves"),
}
GRIDDED_SUFFIXES = (".nc", ".grib", ".grib2", ".h5", ".hdf")
# Only the first file of each of these series is tested.
SKIPPED_SUFFIXES = ("000200.grib2", "000400.grib2", "181500.hdf", "183000.hdf")


def test_every_gridded_file(real_data):
    paths = [
        p
        for p in sorted(real_data.glob("*/*"))
        if p.suffix in GRIDDED_SUFFIXES and not p.name.endswith(SKIPPED_SUFFIXES)
    ]
    paths = [path for path in paths if not path.name.startswith("IBTrACS")]  # cyclone tracks, not fields
    assert len(paths) > 60
    for path in paths:
        source = open_test_source(
            path, is_truth=path.name not in SOURCE_CONFIGS, **SOURCE_CONFIGS.get(path.name, {})
        )
        if path.name in EXPECTED_ERRORS:
            variable, reason = EXPECTED_ERRORS[path.name]
            assert reason in str(source.errors[variable])
            continue
        assert source.fields, path
        assert not source.errors
        for field in source.fields.values():
            field = field.period_variants[-1] if field.period_variants else field
            cases = CaseIndex.from_product(field.inits, field.leads, field.levels)
            values = field.reader.read(cases[field.reader.has_cases(cases)][:1]).values
            assert np.isfinite(values).any(), (path, field.variable)


@pytest.mark.parametrize(
    ("path", "variable"),
    [("cfgrib/era5-levels-members.grib", "z"), ("metview/t_n48.grib", "t"), ("cfgrib/step_60m.grib", "2t")],
)
@pytest.mark.slow
def test_grib_values_are_those_of_cfgrib(real_data, path, variable):
    cfgrib = pytest.importorskip("cfgrib")
    field = open_test_field(real_data / path, variable)
    reference = cfgrib.open_dataset(real_data / path, indexpath="")[{"2t": "t2m"}.get(variable, variable)]
    order = [dim for dim in ("time", "step", "isobaricInhPa", "number") if dim in reference.dims]
    expected = reference.sortby(order).transpose(*order, ...).values
    np.testing.assert_array_equal(read_values(field).ravel(), expected.ravel())


@pytest.mark.slow
def test_a_whole_gfs_file(real_data):
    fields = open_test_source(real_data / "pygrib/gfs.t12z.pgrbf120.2p5deg.grib2").fields
    assert to_hours(fields["tp"].accumulation_period) == 6
    # v is the second field of the messages that contain u.
    assert fields["v"].levels.tolist() == fields["u"].levels.tolist()
    assert not np.array_equal(read_values(fields["10u"]), read_values(fields["10v"]))


@pytest.mark.slow
def test_lambert_grid_positions_match_eccodes(real_data):
    path = real_data / "herbie/subset_20201214_hrrr.t00z.wrfsfcf12.grib2"
    grid = open_test_field(path, "tp").grid
    lat, lon = grid.to_lat_lon(grid.y[-1:], grid.x[-1:])
    with (
        path.open("rb") as file,
        open_message(read_message_bytes(file, next(iter_fields(file))[0])) as message,
    ):
        assert (lat.item(), lon.item() % 360) == pytest.approx(
            (message.get_array("latitudes")[-1], message.get_array("longitudes")[-1])
        )


def test_control_and_perturbed_members_are_one_ensemble(real_data):
    gusts = open_test_field(real_data / "metview/ens_storm.grib", "10fg3")
    assert (gusts.member_count, to_hours(gusts.accumulation_period), gusts.cell_method) == (51, 3, "maximum")


def test_lagged_seasonal_members_share_their_start(real_data):
    field = open_test_field(real_data / "cfgrib/forecast_monthly_ukmo.grib", "2t")
    assert to_dates(field.inits) == ["2016-01-01T00", "2016-02-01T00"]
    assert read_values(field).shape == (6, 28, 66)
    assert np.isfinite(read_values(field)).all()


@pytest.mark.parametrize(
    ("name", "variable", "corner"),
    [
        ("RAD_NL25_RAP_5min_201008260345.h5", "precipitation", (48.895, 9.009)),
        ("T_PASH22_C_EUOC_20241126010000.hdf", "ACRR", (31.9876, 29.4210)),
    ],
)
def test_composite_ends_at_its_declared_corner(real_data, name, variable, corner):
    grid = open_test_field(real_data / "radar-formats" / name, variable, is_truth=True).grid
    y, x = (1.5 * axis[-1:] - 0.5 * axis[-2:-1] for axis in (grid.y, grid.x))
    assert np.ravel(grid.to_lat_lon(y, x)) == pytest.approx(corner, abs=1e-3)
