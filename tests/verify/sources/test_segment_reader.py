import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from builders import compute_metric_value, compute_score_table, make_archive, make_forecast, make_truth
from opened import open_test_field
from zarr.codecs import BloscCodec, Crc32cCodec

import verify
from verify.core.case_index import CaseIndex


@pytest.mark.parametrize("dim", ["init", "lead", "member", "level"])
@pytest.mark.slow
def test_a_file_for_each_step_of_any_axis(tmp_path, dim):
    truth, forecasts = make_archive(inits=3)
    for step in range(forecasts["new"].sizes[dim]):
        forecasts["new"].isel({dim: step}).to_netcdf(tmp_path / f"{9 - step}.nc")
    expected = compute_score_table(truth, forecasts["new"], ["crps"]).value
    assert compute_score_table(truth, tmp_path / "*.nc", ["crps"]).value.tolist() == pytest.approx(
        expected.tolist(), rel=1e-12
    )


def test_duplicate_times_must_have_equal_values(tmp_path):
    make_truth([1]).to_netcdf(tmp_path / "a.nc")
    make_truth([1]).to_netcdf(tmp_path / "b.nc")
    assert compute_metric_value(tmp_path / "*.nc", make_forecast([3]), "mae") == 2
    xr.concat([make_truth([1]), make_truth([2])], "time").to_netcdf(tmp_path / "c.nc")
    with pytest.raises(verify.InputError, match=r"c\.nc contain different values"):
        compute_metric_value(tmp_path / "*.nc", make_forecast([3]), "mae")


def test_values_never_written_are_missing(tmp_path):
    make_forecast(np.float32([3, 9.96921e36])).to_netcdf(
        tmp_path / "f.nc", encoding={"t": {"_FillValue": None}}
    )
    assert compute_metric_value(make_truth([1, 1]), tmp_path / "f.nc", "mae") == 2


@pytest.mark.parametrize(
    ("zarr_format", "encoding", "key", "cause"),
    [
        (2, {}, "0.0.0.0", "the chunk 0.0.0.0 is incomplete"),
        (
            3,
            {"compressors": [BloscCodec(), Crc32cCodec()]},  # read by zarrs
            "c/0/0/0/0",
            "",
        ),
    ],
)
def test_a_truncated_zarr_chunk_is_named(tmp_path, zarr_format, encoding, key, cause):
    forecast = make_forecast(np.random.default_rng(0).random((20, 20)))
    forecast.to_zarr(tmp_path / "f.zarr", zarr_format=zarr_format, encoding={"t": encoding})
    chunk = tmp_path / "f.zarr/t" / key
    chunk.write_bytes(chunk.read_bytes()[:100])
    with pytest.raises(verify.InputError, match=rf"f\.zarr: cannot be read \({cause}"):
        compute_metric_value(make_truth(np.zeros((20, 20))), tmp_path / "f.zarr", "mae")


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("chunks", [(1, 40, 40), (4, 40, 40)])
@pytest.mark.parametrize("indices", [[0], [0, 1, 3]])
def test_zarr_chunk_without_its_last_bytes_is_rejected(tmp_path, zarr_format, chunks, indices):
    values = np.random.default_rng(0).random((4, 40, 40))
    codec = numcodecs.Blosc() if zarr_format == 2 else zarr.codecs.BloscCodec()
    encoding = {"t": {"chunks": chunks, "compressors": [codec]}}
    make_truth(values).to_zarr(tmp_path / "o.zarr", zarr_format=zarr_format, encoding=encoding)
    chunk = tmp_path / "o.zarr/t" / ("0.0.0" if zarr_format == 2 else "c/0/0/0")
    chunk.write_bytes(chunk.read_bytes()[:-3])
    field = open_test_field(tmp_path / "o.zarr", is_truth=True)
    with pytest.raises(verify.InputError, match=r"o\.zarr: cannot be read"):
        field.reader.read(CaseIndex.from_product(field.inits[indices], field.leads, field.levels))
