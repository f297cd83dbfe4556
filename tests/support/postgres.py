"""Debian's PostgreSQL, started on loopback with a cluster of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.parts import missing


class Server(NamedTuple):
    """The user `test` is a superuser and needs no password. Any other user needs one."""

    programs: Path
    port: int
    data: Path

    @property
    def url(self):
        return f"postgresql://test@127.0.0.1:{self.port}/postgres"

    @property
    def psql(self):
        return [str(self.programs / "psql"), "-X", "-v", "ON_ERROR_STOP=1", self.url]

    def sql(self, text, *options):
        """Run statements, and give their output as CSV. With `-c COPY…` in the options, the text is its input."""
        done = subprocess.run([*self.psql, "--csv", *options], input=text, text=True, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr[:2000]
        return done.stdout


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def started():
    """Its time zone is not UTC, so that nothing passes by assuming so."""
    is_root = os.geteuid() == 0
    programs = max((path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None)
    programs = programs or missing("Install PostgreSQL 14 or later: apt-get install postgresql")
    with tempfile.TemporaryDirectory() as folder:
        server = Server(programs, free_port(), Path(folder, "data"))
        if is_root:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "postgres")

        def run(program, *arguments):
            command = [programs / program, "-D", server.data, *arguments]
            subprocess.run(command, check=True, cwd=folder, user="postgres" if is_root else None, capture_output=True)

        run("initdb", "--no-sync", "--username=test", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8")
        (server.data / "pg_hba.conf").write_text(
            "local all all trust\nhost all test 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        options = f"-h 127.0.0.1 -p {server.port} -k {folder} -F -c timezone=America/New_York"
        run("pg_ctl", "start", "--wait", "--log", f"{folder}/log", "-o", options)
        try:
            yield server
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")


@contextmanager
def running():
    """Give the `psql` command that reaches it."""
    with started() as server:
        yield server.psql
