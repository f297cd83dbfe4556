"""The Chromium on the PATH, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.parts import missing

_NO_CALLS_HOME = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def _find():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    path = _find() or missing("Install Chromium, such as with `apt-get install chromium`.")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=[*_NO_CALLS_HOME, "--disable-gpu"]) as browser,
    ):
        yield browser
