"""A real Keycloak on loopback, with one realm."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.environments import output_of
from tests.support.kafka import free_port, wait_for
from tests.support.parts import CACHE, missing

VERSION = "26.5.6"
_QUICK_START = {"JAVA_OPTS_APPEND": "-XX:TieredStopAtLevel=1 -Xmx512m"}


def _distribution():
    """Fetched and built once, which takes longer than starting it does."""
    folder = CACHE / f"keycloak-{VERSION}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "keycloak.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            if not shutil.which("mvn"):
                missing("Install Maven and Java 17 or later to run Keycloak.")
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"
                artifact = f"-Dartifact=org.keycloak:keycloak-quarkus-dist:{VERSION}:tar.gz"
                output_of("mvn", "-q", "-B", goal, artifact, f"-DoutputDirectory={scratch}", cwd=scratch)
                output_of("tar", "xzf", *Path(scratch).glob("*.tar.gz"), cwd=scratch)
                output_of(
                    Path(scratch, folder.name, "bin/kc.sh"), "build", "--db=dev-mem", env=os.environ | _QUICK_START
                )
                Path(scratch, folder.name).rename(folder)
    return folder


@contextmanager
def started(realm, scratch):
    """Gives the realm's issuer."""
    home, port, log = scratch / "keycloak", free_port(), scratch / "keycloak.log"
    shutil.copytree(_distribution(), home)
    (home / "data/import").mkdir(parents=True)
    (home / f"data/import/{realm['realm']}-realm.json").write_text(json.dumps(realm | {"enabled": True}))
    issuer = f"http://127.0.0.1:{port}/realms/{realm['realm']}"
    options = ["--optimized", "--import-realm", "--cache=local", "--hostname-strict=false", "--http-enabled=true"]
    command = [home / "bin/kc.sh", "start", *options, "--http-host=127.0.0.1", f"--http-port={port}"]

    def answers():
        assert process.poll() is None, log.read_text()
        try:
            return httpx.get(f"{issuer}/.well-known/openid-configuration", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with (
        log.open("w") as output,
        subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | _QUICK_START, process_group=0
        ) as process,
    ):
        try:
            wait_for(answers, log.read_text, 400, 0.5)
            yield issuer
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # The script does not hand its process to Java.
            shutil.rmtree(home)
