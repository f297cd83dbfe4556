import os
import subprocess
import uuid
from contextlib import ExitStack
from functools import cache

import pytest

from tests.producers.polyglot import toolchains


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    return cache(lambda language: toolchains.install(language, tmp_path_factory.mktemp(language)))


@pytest.fixture(params=["go", "java", "node"])
def producer(request, installed):
    return installed(request.param)


@pytest.fixture
def job():
    return f"job-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def launch(tmp_path):
    """Starts a program whose home and temporary folder are the test's own, and stops it after the test."""

    def start(command, url, **settings):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TALLYSTICK_")}
        places = {"HOME": tmp_path, "TMPDIR": tmp_path, "JDK_JAVA_OPTIONS": f"-Djava.io.tmpdir={tmp_path}"}
        environment = inherited | places | {"TALLYSTICK_URL": url, "END_TIMEOUT": 60} | settings
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen(
            command, env={name: str(value) for name, value in environment.items()}, encoding="utf-8", **pipes
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield start


@pytest.fixture
def finish(launch):
    """Runs a program to its end."""

    def run(command, url, text="", status=0, **settings):
        process = launch(command, url, **settings)
        out, err = process.communicate(text, timeout=120)
        assert process.returncode == status, err
        return subprocess.CompletedProcess(command, status, out, err)

    return run
