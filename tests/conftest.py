import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

SHARED_DIRECTORY = Path(os.environ.get("WXVERIFY_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.fixture(scope="session")
def real_data():
    """The directory of real forecasts and observations, which is not part of the repository."""
    if not (SHARED_DIRECTORY / "data").is_dir():
        pytest.skip("the real test data are not installed; docs/how-to/test-data.md says how to obtain them")
    return SHARED_DIRECTORY / "data"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
