import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if "FOREBANDIT_TEST_DATA" not in os.environ:
        pytest.skip("set FOREBANDIT_TEST_DATA to the folder of public data sets")
    return Path(os.environ["FOREBANDIT_TEST_DATA"])


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in `tmp_path`, and checks its exit status."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "forebandit", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def browser():
    """Chromium. One for each module, as Playwright holds an event loop while it is open."""
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium, args=quiet)
        yield launched
        launched.close()


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("FOREBANDIT_TEST_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("tests were skipped, and FOREBANDIT_TEST_NO_SKIPS forbids that")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
