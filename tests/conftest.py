import gc
import os
import re
from pathlib import Path

import pytest
from hypothesis import settings

import planted
import tones

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

# These submit and cancel jobs, so they run only on the Slurm of scripts/test_on_slurm.sh.
collect_ignore_glob = [] if os.environ.get("SEEALIKE_TEST_SLURM") else ["slurm/*"]


def _strictly(report):
    """In CI everything is installed, so a skip is a failure unless it is for want of a GPU."""
    allowed = os.environ.get("SEEALIKE_MAY_SKIP", "GPU")
    if report.skipped and os.environ.get("CI") and not re.search(allowed, str(report.longrepr)):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _strictly((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _strictly((yield))


@pytest.fixture(scope="module", autouse=True)
def _few_objects_to_collect():
    """A run collects garbage after each model, which would go through every library's objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SEEALIKE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SEEALIKE_TEST_DATA does not name the folder of real test data")
    return Path(folder)


@pytest.fixture(scope="session")
def blobs(tmp_path_factory):
    """32 pictures of a coloured square. Its colour is the class."""
    return planted.write_blobs(tmp_path_factory.mktemp("data") / "blobs")


@pytest.fixture(scope="session")
def layouts(tmp_path_factory):
    """32 pictures whose class shows both in their colour and in their arrangement."""
    return planted.write_layouts(tmp_path_factory.mktemp("data") / "layouts")


@pytest.fixture(scope="session")
def finished(blobs, tmp_path_factory):
    """Two planted models on all four benchmarks. Copy the folder before changing it."""
    return planted.run(["conv", "coarse"], data=blobs, out=tmp_path_factory.mktemp("finished"))


@pytest.fixture(scope="session")
def browser():
    import shutil

    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("no Chromium or Chrome on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(browser):
    """Opens a file offline, and fails the test on a script error or any request for more."""
    context, trouble = browser.new_context(offline=True), []

    def open_page(path, width=1300):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        own = (path.as_uri(), "data:")
        page.on("request", lambda r: r.url.startswith(own) or trouble.append(r.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert trouble == []


@pytest.fixture(scope="session")
def pitches(tmp_path_factory):
    """24 recordings of a tone that comes and goes. Its pitch is the word."""
    return tones.write_tones(tmp_path_factory.mktemp("data") / "pitches")


@pytest.fixture(scope="session")
def heard(pitches, tmp_path_factory):
    """A planted audio model's metamers. Copy the folder before changing it."""
    return tones.run(pitches, tmp_path_factory.mktemp("heard"))


@pytest.fixture(scope="session")
def mixtures(tmp_path_factory):
    """120 pictures of squares in four colours, the concepts. The commonest is the class."""
    return planted.write_mixtures(tmp_path_factory.mktemp("data") / "mixtures")
