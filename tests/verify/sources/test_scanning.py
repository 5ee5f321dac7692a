import functools
import http.server
import sys
import threading
from concurrent.futures import ProcessPoolExecutor

import netCDF4
import numpy as np
import pytest
from builders import compute_metric_value, make_forecast, make_truth
from opened import open_test_field, read_values

import verify
from verify import InputError
from verify.sources.formats.hdf5_chunks import Hdf5ChunkArray
from verify.sources.formats.netcdf_classic import read_variable_locations

NOISE = np.random.default_rng(0).random((3, 80, 80))


@pytest.mark.parametrize("unlimited", [[], ["time"]])
@pytest.mark.parametrize("file_format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA", "NETCDF4"])
def test_truncated_netcdf_file_is_rejected(tmp_path, file_format, unlimited):
    path = tmp_path / "o.nc"
    make_truth(NOISE).to_netcdf(path, format=file_format, engine="netcdf4", unlimited_dims=unlimited)
    read_variable_locations(str(path))
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match=r"o\.nc: cannot be read .* skip_unreadable: true"):
        open_test_field(path, is_truth=True)


@pytest.mark.parametrize("damage", ["empty", "page", "cut", "inside"])
@pytest.mark.slow
def test_unreadable_files_stop_the_run_or_are_skipped_and_listed(tmp_path, damage):
    for step in range(3):
        make_truth(NOISE).isel(time=[step]).to_netcdf(tmp_path / f"{step}.nc", encoding={"t": {"zlib": True}})
    content = (tmp_path / "1.nc").read_bytes()
    damaged = {
        "empty": b"",
        "page": b"<html>404</html>",
        "cut": content[:-999],
        "inside": content[:-20000] + bytes(500) + content[-19500:],
    }
    (tmp_path / "1.nc").write_bytes(damaged[damage])
    forecasts = {"model": make_forecast(NOISE + 1)}
    with pytest.raises(InputError, match=r"1\.nc: cannot be read"):
        verify.compare(truth=tmp_path, forecasts=forecasts)
    result = verify.compare(
        truth={"path": tmp_path, "skip_unreadable": True}, forecasts=forecasts, metrics="mae"
    )
    assert (result.scores.n_times.item(), result.scores.value.item()) == (2, pytest.approx(1))
    assert any(note.kind == "skipped" and "1.nc" in note.text for note in result.notes)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"lon": [5, 6]}, "must share one grid"),
        ({"units": "m"}, r"the variable is in m, but in K in .*a\.nc"),
    ],
)
def test_incompatible_files_are_rejected(tmp_path, second, message):
    grid = {"lat": [0], "lon": [0, 1]}
    make_truth([1, 1], **grid).to_netcdf(tmp_path / "a.nc")
    make_truth([1, 1], **(grid | second)).to_netcdf(tmp_path / "b.nc")
    with pytest.raises(InputError, match=rf"b\.nc.*{message}"):
        open_test_field(tmp_path, is_truth=True)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "<i2", ">i2", "f4", "f8"])
def test_deflated_chunks_read_as_the_library_reads_them(tmp_path, dtype, shuffle):
    with netCDF4.Dataset(tmp_path / "o.nc", "w") as file:
        for dim, size in (("time", None), ("y", 80), ("x", 80)):
            file.createDimension(dim, size)
        file.createVariable("time", "i4", "time")[:] = 2001 + np.arange(6)
        options = {"chunksizes": (2, 50, 50), "fill_value": 0, "endian": "big" if ">" in dtype else "native"}
        variable = file.createVariable("t", dtype, ("time", "y", "x"), zlib=True, shuffle=shuffle, **options)
        variable[:3] = NOISE * (255 if dtype == "u1" else 30000)  # the last times are never written
        expected = variable[:].astype(float).filled(np.nan)
    field = open_test_field(tmp_path, is_truth=True)
    assert isinstance(field.reader.segments[0].array, Hdf5ChunkArray)
    np.testing.assert_array_equal(read_values(field).reshape(expected.shape), expected)


def test_unusable_scan_cache_is_ignored(tmp_path, monkeypatch):
    monkeypatch.setattr("verify.sources.scan_cache.MIN_SCAN_SECONDS", 0)
    make_truth([1]).to_netcdf(path := tmp_path / "o.nc")
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))  # a file, so that the cache directory cannot be created
    assert read_values(open_test_field(path, is_truth=True)).item() == 1
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    open_test_field(path, is_truth=True)
    (cache_file,) = (tmp_path / "cache").rglob("*.pickle")
    cache_file.write_bytes(cache_file.read_bytes()[:50])
    assert read_values(open_test_field(path, is_truth=True)).item() == 1


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve tmp_path/site to requests that have the correct token."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if (token := self.headers["X-Token"]) == "right-token":
                super().do_GET()
            else:
                self.send_error(403, f"{token} is refused")

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "site")
    ) as site:
        threading.Thread(target=site.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield f"127.0.0.1:{site.server_port}"
        site.shutdown()


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.slow
def test_remote_zarr_credentials_are_redacted(tmp_path, server, version):
    make_truth([1]).to_zarr(tmp_path / "site/o.zarr", zarr_format=version)

    def compare_with_token(token):
        truth = {
            "path": f"http://me:pass-word@{server}/o.zarr",
            "storage_options": {"headers": {"X-Token": token}},
        }
        return verify.compare(
            truth=truth, forecasts={"m": make_forecast([3])}, metrics="mae", out=tmp_path / "out"
        )

    result = compare_with_token("right-token")
    assert result.scores.value.item() == 2
    with pytest.raises(InputError, match="403") as error_info:
        compare_with_token("wrong-token")
    written = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    for secret in ("right-token", "wrong-token", "pass-word"):
        assert secret.encode() not in written + f"{error_info.value} {result.recipe!r}".encode()


def test_dangling_symlink_can_be_skipped(tmp_path):
    make_truth([1]).to_netcdf(tmp_path / "a")
    (tmp_path / "b").symlink_to(tmp_path / "gone")
    with pytest.raises(InputError, match=r"b: cannot be read \(No such file"):
        open_test_field(tmp_path, is_truth=True)
    assert read_values(open_test_field(tmp_path, is_truth=True, skip_unreadable=True)).item() == 1


@pytest.mark.parametrize(("workers", "expected_counts"), [(1, []), (2, [2, 2])])
@pytest.mark.slow
def test_many_files_are_scanned_in_as_many_processes_as_there_are_workers(
    tmp_path, monkeypatch, workers, expected_counts
):
    process_counts = []
    monkeypatch.setattr("verify.sources.scanning.FILES_PER_PROCESS", 1)
    monkeypatch.setattr("verify.sources.scan_cache.MIN_SCAN_SECONDS", np.inf)
    monkeypatch.setattr(
        "verify.sources.scanning.ProcessPoolExecutor",
        lambda count, context: process_counts.append(count) or ProcessPoolExecutor(count, context),
    )
    for step in range(3):
        make_truth(NOISE).isel(time=[step]).to_netcdf(tmp_path / f"{step}.nc")
    assert compute_metric_value(tmp_path, make_forecast(NOISE), "mae", workers=workers) == 0
    (tmp_path / "3.nc").touch()
    with pytest.raises(InputError, match=r"3\.nc: cannot be read \(the file is empty"):
        compute_metric_value(tmp_path, make_forecast(NOISE), "mae", workers=workers)
    assert process_counts == expected_counts


@pytest.mark.parametrize(
    ("scheme", "module", "package"), [("s3", "s3fs", "s3fs"), ("gs", "gcsfs", '"wxverify[remote]"')]
)
def test_a_url_names_the_package_that_it_needs(monkeypatch, scheme, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError) as error_info:
        open_test_field(f"{scheme}://bucket/era5.zarr", is_truth=True)
    assert str(error_info.value).endswith(f"pip install {package}.")


def test_glob_pattern_skips_index_files(tmp_path):
    make_truth([1]).to_netcdf(tmp_path / "o")
    (tmp_path / "o.923a8.idx").write_text("1:0:d=2020")
    assert compute_metric_value(tmp_path / "*", make_forecast([3]), "mae") == 2
