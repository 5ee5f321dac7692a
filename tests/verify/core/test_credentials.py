import functools
import http.server
import logging
import sys
import threading
import warnings

import pytest
from builders import make_forecast, make_truth, run_cli

import verify
from verify.core import credentials
from verify.core.credentials import redact_credentials, redact_url, register_credentials

PASSWORDS = ["s3cr3t w0rd", "s3cr3t/w0rd", "s3cr3t?w0rd", "s3cr3t#w0rd", "s3cr3t@w0rd", "s3cr3t'[w0rd"]


@pytest.fixture(autouse=True)
def isolate_hooks(monkeypatch):
    for module, name in ((warnings, "formatwarning"), (sys, "excepthook")):
        monkeypatch.setattr(module, name, getattr(module, name))
    monkeypatch.setattr(credentials, "_secrets", set())
    monkeypatch.setattr(credentials, "_url_components", set())
    factory = logging.getLogRecordFactory()
    credentials._install_hooks.cache_clear()
    yield
    logging.setLogRecordFactory(factory)
    credentials._install_hooks.cache_clear()


@pytest.fixture
def address(tmp_path):
    """The address of a local server for the Zarr store /truth.zarr."""
    make_truth([1]).to_zarr(tmp_path / "site/truth.zarr", zarr_format=2)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with (
        pytest.MonkeyPatch.context() as patch,
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
    ):
        patch.setattr(http.server.SimpleHTTPRequestHandler, "log_message", lambda *_: None)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("password", [*PASSWORDS, "123/w0rd", "pä℀ss"])
def test_password_and_query_are_removed(password):
    url = f"https://user:{password}@example.org:8080/a b.zarr?token=t0k3n value&x=1"
    assert redact_url(url) == "https://example.org:8080/a b.zarr"
    register_credentials({"truth": [url]})
    assert redact_credentials(f"Cannot open {url}.") == "Cannot open https://example.org:8080/a b.zarr."


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("/data/a@b/file?.nc", "/data/a@b/file?.nc"),
        ("https://example.org/data@v1/a.zarr", "https://example.org/data@v1/a.zarr"),
        ("https://t0k3n@example.org/a.zarr#key", "https://example.org/a.zarr"),
        ("https://example.org/a.zarr?mail=a@b&token=t0k3n", "https://example.org/a.zarr"),
        ("https://example.org:80/a.zarr?mail=a@b&token=t0k3n", "https://..."),
        ("zip://a::https://u:p@example.org/a.zip?t0k3n", "zip://a::https://example.org/a.zip"),
    ],
)
def test_url_forms(url, expected):
    assert redact_url(url) == expected


def test_warnings_logs_and_tracebacks_are_redacted(caplog, capsys):
    url = "https://user:s3cr3t w0rd@example.org/a.zarr?token=t0k3n-value"
    register_credentials(url)
    error = OSError(f"{url}: t0k3n-value has expired for s3cr3t%20w0rd")
    logging.getLogger("library").error("GET %s", url, exc_info=error)
    sys.excepthook(OSError, error, None)
    for text in (caplog.text, capsys.readouterr().err, warnings.formatwarning(error, UserWarning, "a.py", 1)):
        assert "https://example.org/a.zarr" in text
        assert not any(secret in text for secret in ("s3cr3t", "w0rd", "t0k3n"))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["", "?token=t0k3n-value"])
def test_no_channel_of_a_run_has_credentials(tmp_path, address, suffix, caplog, capsys, recwarn):
    caplog.set_level(logging.DEBUG, "fsspec")
    url = f"http://user:s3cr3t w0rd@{address}/truth.zarr{suffix}"
    make_forecast([3]).to_netcdf(tmp_path / "model.nc")
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(f'truth: "{url}"\nforecasts: {{model: model.nc}}\nmetrics: [mae]')
    assert run_cli("run", recipe, "--out", tmp_path / "out") == (2 if suffix else 0)
    run_cli("check", recipe)
    run_cli("submit", recipe, "--out", tmp_path / "out", "--dry-run")
    text = "".join([*capsys.readouterr(), caplog.text, *(str(warning.message) for warning in recwarn)])
    files = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert address in text
    for secret in ("s3cr3t", "t0k3n"):
        assert secret not in text
        assert secret.encode() not in files


def test_a_validation_error_does_not_quote_a_truncated_url():
    url = f"https://user:s3cr3t{'x' * 80}@example.org/a.zarr"
    with pytest.raises(verify.InputError) as error:
        verify.compare(truth="a.nc", forecasts=[url])
    assert "s3cr3t" not in str(error.value)
