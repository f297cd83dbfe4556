"""Environments of their own, for programs whose dependencies clash with ours. Each is built once."""

import fcntl
import os
import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

from tests.support.parts import CACHE, ROOT, TALLYSTICK, missing

AIRFLOW = ("apache-airflow==3.3.2",)
DAGSTER = ("dagster==1.13.35",)
# dbt-core 1.12 has a dependency that downloads a program from outside the registry when it is built.
DBT = ("openlineage-dbt==1.54.0", "dbt-core==1.11.16", "dbt-duckdb==1.12.0", "dbt-postgres==1.10.0")


def uv():
    return shutil.which("uv") or shutil.which(ROOT / ".tools/bin/uv") or missing("Run `make setup` to get uv.")


def installed(folder, *arguments, python=sys.executable):
    """The `bin` folder of a new environment, after `pip install` with these arguments."""
    output_of(uv(), "venv", "--no-project", "--clear", "--python", python, folder)
    output_of(uv(), "pip", "install", "--python", folder, *arguments)
    return folder / "bin"


def programs(requirements, python=sys.executable):
    """The `bin` folder of an environment that has these packages."""
    # Not by the path of the interpreter, which is another in each checkout.
    wanted = repr([requirements, sys.version if python == sys.executable else str(python)])
    folder = CACHE / "environments" / sha256(wanted.encode()).hexdigest()[:16]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists() or not (folder / "bin/python").exists():
            installed(folder, *requirements, python=python)
            (folder / "ready").write_text(wanted)
    return folder / "bin"


def from_conda_forge(*packages):
    """The `bin` folder of an environment that has these programs."""
    folder = CACHE / "environments" / sha256(repr(packages).encode()).hexdigest()[:16]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            micromamba = shutil.which("micromamba") or missing(f"Install micromamba, which fetches {packages[0]}.")
            shutil.rmtree(folder, ignore_errors=True)
            output_of(micromamba, "create", "--yes", "--prefix", folder, "--channel", "conda-forge", *packages)
            (folder / "ready").write_text(repr(packages))
    return folder / "bin"


def variables(folder, **settings):
    """For a process of that environment, in which `tallystick` is a command too."""
    path = [str(folder), str(Path(TALLYSTICK).parent), os.environ["PATH"]]
    return os.environ | {"PATH": os.pathsep.join(path)} | {name: str(value) for name, value in settings.items()}


def output_of(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout[-6000:] + done.stderr[-6000:]
    return done.stdout
