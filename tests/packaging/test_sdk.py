"""The SDK's own package, installed where there is nothing else of ours."""

import os
import sys

import polars as pl
import pytest

import tallystick
from tallystick import engines
from tallystick_schemas import extras
from tests.support.environments import installed, output_of, uv
from tests.support.parts import ROOT, TALLYSTICK
from tests.support.served import serving

JOB = """
import tallystick
with tallystick.run("light", code="v1") as run:
    if run.skip_if_current():
        print("skipped")
    else:
        run.checkpoint("read", measures={"count": 3}, reads="source")
        run.checkpoint("loaded", measures={"count": 3}, writes="target")
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """From a wheel that was built from the sdist, which is the longest way."""
    folder = tmp_path_factory.mktemp("sdk")
    output_of(uv(), "build", "--out-dir", folder, ROOT / "producers/python")
    return installed(folder / "env", *folder.glob("*.whl")) / "python"


def test_an_engine_that_is_too_old_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.9.0")
    engines._engine_of_type.cache_clear()
    engines._load.cache_clear()
    with pytest.raises(extras.MissingPackage, match=r"needs polars 1\.34 or later, and this is 1\.9\.0: pip install"):
        tallystick.measure(pl.DataFrame({"id": [1]}))


def test_doctor_fails_if_both_packages_are_installed(cli, tmp_path, monkeypatch):
    (tmp_path / "tallystick_sdk-0.1.0.dist-info").mkdir()
    (tmp_path / "tallystick_sdk-0.1.0.dist-info/METADATA").write_text("Name: tallystick-sdk\nVersion: 0.1.0\n")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    done = cli("doctor")
    assert done.status == 1
    assert "own the same files" in done.out


@pytest.mark.integration
def test_from_git_it_brings_only_msgspec(tmp_path):
    folder = installed(tmp_path, f"git+{ROOT.as_uri()}#subdirectory=producers/python")
    packages = output_of(uv(), "pip", "list", "--python", tmp_path, "--format", "freeze").split()
    assert [package.partition("==")[0] for package in packages] == ["msgspec", "tallystick-sdk"]
    assert output_of(folder / "python", "-c", "import tallystick.testing; print('ok')", cwd=tmp_path) == "ok\n"


@pytest.mark.integration
def test_it_records_to_a_server(python, tmp_path):
    with serving(tmp_path / "ledger") as server:
        output_of(python, "-c", JOB, cwd=tmp_path, env=os.environ | {"TALLYSTICK_URL": server.url})
        assert server.sql("select job, verdict from runs") == [["light", "balanced"]]


@pytest.mark.integration
def test_it_records_to_a_folder_and_asks_the_command_whether_it_is_current(python, cli, tmp_path):
    settings = os.environ | {"TALLYSTICK_URL": str(cli.folder), "PATH": os.path.dirname(TALLYSTICK)}  # noqa: PTH120
    assert [output_of(python, "-c", JOB, cwd=tmp_path, env=settings) for _ in range(2)] == ["", "skipped\n"]
    assert cli.rows("select count(*) from checks where ok and measure = 'count' and checkpoint = 'loaded'") == [(1,)]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import tallystick.engines.hashing", "pip install 'tallystick-sdk[duckdb]'"),
        ("tallystick.run('job', url='kafka://127.0.0.1:1').end()", "pip install 'tallystick-sdk[kafka]'"),
        ("tallystick.run('job').skip_if_current()", "it is not on the PATH"),
    ],
)
def test_what_is_missing_is_named(python, tmp_path, code, advice):
    program = f"import sys, tallystick\nsys.stderr = sys.stdout\ntry: {code}\nexcept ImportError as error: print(error)"
    assert advice in output_of(python, "-c", program, cwd=tmp_path, env=os.environ | {"PATH": ""})
