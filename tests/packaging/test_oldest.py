"""The lowest versions that we declare do work. `make ci-oldest` runs these."""

import os

import pytest

from tallystick_schemas.extras import OLDEST
from tests.support import served
from tests.support.environments import installed, output_of
from tests.support.pages import examples
from tests.support.parts import ROOT

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

# The engines' figures against the definitions in plain Python. It runs in the other environment.
FIGURES = """
from tallystick import Key, measure
from tallystick.engines import reading_of
from tests.support.frames import ENGINES
from tests.support.measure_cases import CASES, expected_of
from tests.support.record_cases import awkward, fingerprints_of, sketch_of
import pyarrow as pa

rows = awkward()
for name, frame_of in ENGINES.items():
    for kind, values, figures in CASES:
        expected = expected_of(figures)
        assert measure(frame_of(pa.table({"x": pa.array(values, kind)})), expected) == expected, (name, values)
    assert measure(frame_of(rows), fingerprints_of(rows)) == fingerprints_of(rows), name
    for key in (Key("id"), Key("name", mode="text")):
        assert reading_of(frame_of(rows), "fingerprint(name,id)", key).sketch == sketch_of(rows, ["name", "id"], key)
"""


def test_the_demo_and_a_server_run_on_the_lowest_dependencies(tmp_path, monkeypatch):
    lowest = ("--resolution", "lowest-direct", "--requirements", ROOT / "pyproject.toml", "--all-extras")
    command = installed(tmp_path / "env", *lowest, ROOT) / "tallystick"
    assert "MISMATCH" in output_of(command, "demo", "--url", tmp_path / "ledger")
    assert "worker" in output_of(command, "--help")
    monkeypatch.setattr(served, "TALLYSTICK", command)
    with served.serving(tmp_path / "ledger") as server:
        for path in ("/", "/runs", "/lineage", "/api/v1/alerts", "/metrics", "/openapi.json"):
            assert server.http.get(path, follow_redirects=True).status_code == 200, path
        assert "load_payments" in output_of(command, "alerts", "--url", server.url)


def test_the_sdk_gives_the_right_figures_on_the_oldest_engines(tmp_path):
    engines = [f"{package}=={version}" for package, version in OLDEST.items()]
    sdk = ("--resolution", "lowest-direct", "--requirements", ROOT / "producers/python/pyproject.toml")
    python = installed(tmp_path / "env", *sdk, ROOT / "producers/python", *engines) / "python"
    settings = os.environ | {"PYTHONPATH": str(ROOT), "PYSPARK_PYTHON": str(python), "SPARK_LOCAL_IP": "127.0.0.1"}
    for code in (FIGURES, *examples("engines.md", "python")):
        output_of(python, "-c", code, cwd=tmp_path, env=settings)
