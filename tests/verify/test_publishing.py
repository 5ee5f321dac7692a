import base64
import functools
import http.server
import io
import re
import subprocess
import sys
import threading

import pandas as pd
import pytest
import xarray as xr
from builders import make_archive, run_cli, save_archive
from PIL import Image

import verify
from scorecards.sections import Picture, Section, Table
from verify import publishing


def list_card_files(directory):
    return sorted(path.name for path in directory.glob("scorecard*"))


@pytest.mark.slow
def test_formats_are_written_on_request_and_stale_ones_removed(tmp_path):
    truth, forecasts = make_archive()
    options = {"truth": truth, "forecasts": forecasts, "baseline": "old", "out": tmp_path}
    verify.compare(**options, card={"formats": ["pdf", "svg", "md", "tex"]})
    assert list_card_files(tmp_path) == [
        f"scorecard.{suffix}" for suffix in ("md", "pdf", "png", "svg", "tex")
    ]
    (tmp_path / "scorecard-mine.md").write_text("Not written by wxverify.")
    verify.compare(**options)
    assert list_card_files(tmp_path) == ["scorecard-mine.md", "scorecard.png"]


@pytest.mark.slow
def test_the_pdf_has_the_pages_that_the_pictures_leave_out(tmp_path):
    truth, forecasts = make_archive(leads=1, members=1)
    verify.compare(
        truth=truth,
        forecasts=forecasts,
        baseline="old",
        metrics=[{"csi": {"thresholds": list(range(230, 291))}}],
        card={"pages": 2, "formats": "pdf"},
        out=tmp_path,
    )
    assert list_card_files(tmp_path) == ["scorecard-2.png", "scorecard.pdf", "scorecard.png"]
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "scorecard.pdf").read_bytes())) == 3


@pytest.mark.slow
def test_importing_the_output_writers_loads_no_plotting_library():
    code = "import sys, verify.publishing; sys.exit(bool({'matplotlib', 'cartopy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_pictures_whose_names_differ_only_in_case_get_a_file_each(tmp_path, monkeypatch):
    pictures = [Picture(name, "", name.encode(), format="gif") for name in ("T", "t", "/")]
    monkeypatch.setattr(publishing, "SECTIONS", [lambda _: [Section("Cases", pictures=pictures)]])
    verify.run(save_archive(tmp_path), tmp_path / "out")
    written = {path.name: path.read_text() for path in (tmp_path / "out/figures").iterdir()}
    assert written == {"t.gif": "T", "t-2.gif": "t", "unnamed.gif": "/"}


@pytest.fixture
def server(tmp_path):
    """The address of a local HTTP server for `tmp_path`."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{http_server.server_port}"
        http_server.shutdown()


@pytest.mark.slow
def test_no_credential_reaches_an_output(tmp_path, server, monkeypatch, capsys):
    pytest.importorskip("aiohttp")
    truth, forecasts = make_archive()
    for name, dataset in {"truth": truth, **forecasts}.items():
        dataset.to_zarr(tmp_path / f"{name}.zarr", zarr_format=2)
    url = f"http://someone:SECRET1@{server}/truth.zarr"
    table = Table(url, url, pd.DataFrame({"file": [url]}))
    section = Section(
        "Files", sentences=[url], tables=[table], pictures=[Picture(url, url, b"", format="gif")]
    )
    monkeypatch.setattr(publishing, "SECTIONS", [lambda _: [section]])
    (tmp_path / "recipe.yaml").write_text(f"""
        truth: {url}
        forecasts:
          new:
            path: http://{server}/new.zarr
            storage_options: {{headers: {{X-Key: SECRET2}}}}
          old: old.zarr
        baseline: old
        card: {{formats: [md, tex]}}
    """)
    assert run_cli("run", tmp_path / "recipe.yaml", "--out", tmp_path / "out") == 0
    assert f"{server}/truth.zarr" in (tmp_path / "out/report.html").read_text("utf-8")
    assert "SECRET" not in capsys.readouterr().out
    for path in (tmp_path / "out").rglob("*"):
        assert not re.search(r"secret\d", path.name)
        assert path.is_dir() or b"SECRET" not in path.read_bytes(), path


def test_a_result_shows_its_verdicts_and_card_in_a_notebook():
    truth, forecasts = make_archive()
    result = verify.compare(truth=truth, forecasts={"<new>": forecasts["new"]}, baseline="persistence")
    html = result._repr_html_()
    assert "&lt;new&gt; against persistence" in html
    picture = base64.b64decode(re.search(r'base64,([^"]*)', html)[1])
    assert Image.open(io.BytesIO(picture)).width > 1000


@pytest.mark.slow
def test_a_stored_run_can_be_drawn_in_another_layout(tmp_path, capsys):
    out = tmp_path / "out"
    verify.run(save_archive(tmp_path, "card: {formats: md}"), out)
    assert run_cli("report", out, "--layout", "heatmap") == 0
    assert "targets won" in (out / "scorecard.md").read_text("utf-8")
    assert run_cli("report", out, "--across", "season") == 2
    assert "not among the strata" in capsys.readouterr().err
    assert run_cli("report", out, "--across", "season", "--strata", "season") == 0
    assert "**DJF**" in (out / "scorecard.md").read_text("utf-8")


def test_a_partial_result_is_marked_on_card_and_report(tmp_path):
    out = tmp_path / "out"
    assert run_cli("run", save_archive(tmp_path, "card: {formats: md}"), "--out", out, "--shard", "1/2") == 0
    assert run_cli("report", out, "--partial") == 0
    for name in ("scorecard.md", "report.html"):
        assert "shard 2 of 2 is missing" in (out / name).read_text("utf-8")


def test_the_netcdf_file_equals_the_dataset_of_the_result(tmp_path):
    result = verify.run(save_archive(tmp_path, "metrics: [rmse, psd]"), tmp_path / "out")
    written = xr.load_dataset(tmp_path / "out/scores.nc")
    xr.testing.assert_equal(written, result.to_dataset())
    assert written["verdict"].attrs["flag_meanings"] == "worse unclear better untested"
    assert written["value"].encoding["zlib"]


def test_failed_gates_are_in_the_verdict(tmp_path):
    verify.run(save_archive(tmp_path, "gates: {metrics: rmse}", noise=(3, 1), inits=40), tmp_path / "out")
    assert "6 of 6 gated cells failed" in (tmp_path / "out/report.html").read_text("utf-8")
