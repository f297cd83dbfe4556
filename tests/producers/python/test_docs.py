import os
import subprocess
from pathlib import Path

import pytest

from tallystick.testing import capture
from tests.support.pages import examples
from tests.support.parts import TALLYSTICK

# Spark's example runs with the other Spark tests.
PYTHON = [code for page in ("python.md", "engines.md") for code in examples(page, "python") if "pyspark" not in code]
SHELL = [code for page in ("shell.md", "atum.md") for code in examples(page, "sh")]


@pytest.mark.parametrize("code", PYTHON, ids=range(len(PYTHON)))
def test_python_examples_balance(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with capture() as captured:
        exec(code, {})
    if "capture" not in code:
        captured.assert_balanced()


@pytest.mark.parametrize("code", SHELL, ids=range(len(SHELL)))
def test_shell_examples_succeed(code, tmp_path):
    path = f"{Path(TALLYSTICK).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "TALLYSTICK_URL": str(tmp_path / "ledger")}
    result = subprocess.run(["sh", "-ec", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
