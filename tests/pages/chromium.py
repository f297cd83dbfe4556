"""The Chromium on the PATH, driven by Playwright."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.parts import missing

_NO_CALLS_HOME = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def _find():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def _install():
    root = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
    for step in (["update"], ["install", "--yes", "--no-install-recommends", "chromium", "fonts-dejavu-core"]):
        subprocess.run([*root, "apt-get", "-o", "DPkg::Lock::Timeout=120", "-qq", *step], check=True)


@contextmanager
def chromium():
    if not _find() and os.environ.get("CI") and shutil.which("apt-get"):
        _install()
    path = _find() or missing("Install Chromium, such as with `apt-get install chromium`.")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=[*_NO_CALLS_HOME, "--disable-gpu"]) as browser,
    ):
        yield browser
