"""Debian's PostgreSQL, started on loopback with a cluster of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.parts import missing


def _programs():
    return max((path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None)


@contextmanager
def running():
    """Give the `psql` command that reaches it."""
    is_root = os.geteuid() == 0
    programs = _programs() or missing("Install PostgreSQL 14 or later: apt-get install postgresql")
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
        probe.close()
        if is_root:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "postgres")

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, cwd=folder, user="postgres" if is_root else None, capture_output=True)

        run("initdb", "--no-sync", "--username=test", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F -c timezone=America/New_York"
        run("pg_ctl", "start", "--wait", "--log", f"{folder}/log", "-o", options)
        try:
            yield [
                str(programs / "psql"),
                "-X",
                "-v",
                "ON_ERROR_STOP=1",
                "-h",
                "127.0.0.1",
                "-p",
                port,
                "postgres",
                "test",
            ]
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")
