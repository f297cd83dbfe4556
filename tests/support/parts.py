"""Finding the real parts that tests need. A missing one skips the test, except in CI, where it fails."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TALLYSTICK = str(Path(sys.executable).with_name("tallystick"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tallystick-tests"


def missing(how_to_get_it):
    if os.environ.get("CI"):
        pytest.fail(how_to_get_it)
    pytest.skip(how_to_get_it)


def repeats(*values):
    """More parameters for a slow scenario that CI already runs with others. `make test-repeats` runs them."""
    return [pytest.param(value, marks=[pytest.mark.long, pytest.mark.repeat]) for value in values]


@pytest.fixture(scope="session")
def samples():
    """Public files with known values, which are not ours to redistribute."""
    if os.environ.get("TALLYSTICK_SAMPLES") == "none":
        pytest.skip("TALLYSTICK_SAMPLES is none.")
    folder = Path(os.environ.get("TALLYSTICK_SAMPLES") or ROOT.parent / "shared" / "samples")
    if not folder.is_dir():
        missing("Set TALLYSTICK_SAMPLES to the folder of public sample files.")
    return folder


@pytest.fixture(autouse=True)
def _no_real_ledger(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TALLYSTICK_URL", str(tmp_path_factory.getbasetemp() / "default-ledger"))
    monkeypatch.setenv("TALLYSTICK_OUTBOX", str(tmp_path_factory.getbasetemp() / "default-outbox"))
    for name in ("RUN", "TOKEN", "TOKENS", "TOKENS_FILE", "PREFIX", "PARTITION", "CODE"):
        monkeypatch.delenv(f"TALLYSTICK_{name}", raising=False)
