"""MySQL from conda-forge, started on loopback with data of its own."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pymysql

from tests.support.environments import from_conda_forge
from tests.support.postgres import free_port

_SMALL = ("--innodb-buffer-pool-size=32M", "--innodb-redo-log-capacity=8M", "--innodb-doublewrite=OFF")
_QUICK = ("--innodb-flush-method=nosync", "--skip-log-bin", "--performance-schema=OFF")


class Server(NamedTuple):
    """The user `root` needs no password, and has the database `test`."""

    port: int

    @property
    def url(self):
        return f"mysql://root@127.0.0.1:{self.port}/test"

    def connect(self, database="test"):
        return pymysql.connect(host="127.0.0.1", port=self.port, user="root", database=database, autocommit=True)

    def sql(self, *statements, rows=None):
        """Run statements in one session, in UTC and with no strict mode. `rows` are for the last."""
        with self.connect() as connection, connection.cursor() as cursor:
            for statement in ("SET time_zone = '+00:00', sql_mode = ''", *statements[:-1]):
                cursor.execute(statement)
            cursor.execute(statements[-1]) if rows is None else cursor.executemany(statements[-1], rows)
            return cursor.fetchall()


@contextmanager
def started():
    """Its time zone is not UTC, so that nothing passes by assuming so."""
    program = from_conda_forge("mysql-server=9.6.0") / "mysqld"
    with tempfile.TemporaryDirectory() as folder:
        server, log = Server(free_port()), Path(folder, "server.log")
        command = [program, "--no-defaults", f"--datadir={folder}/data", f"--log-error={log}", *_SMALL, *_QUICK]
        command += ["--user=root"] if os.geteuid() == 0 else []
        subprocess.run([*command, "--initialize-insecure"], check=True)
        listening = ["--bind-address=127.0.0.1", f"--port={server.port}", f"--socket={folder}/socket", "--mysqlx=OFF"]
        with subprocess.Popen([*command, *listening, "--default-time-zone=-05:00"]) as process:
            try:
                while "ready for connections" not in log.read_text():
                    assert process.poll() is None, log.read_text()
                    time.sleep(0.1)
                with server.connect(None) as connection:
                    connection.query("CREATE DATABASE test")
                    connection.query("INSTALL COMPONENT 'file://component_classic_hashing'")  # For MD5.
                yield server
            finally:
                process.kill()
