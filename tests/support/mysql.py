"""Debian's MariaDB, or MySQL from conda-forge, started on loopback with data of its own."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pymysql

from tests.support.environments import from_conda_forge
from tests.support.parts import missing
from tests.support.postgres import free_port

_SMALL = ("--innodb-buffer-pool-size=32M", "--innodb-doublewrite=OFF", "--skip-log-bin", "--performance-schema=OFF")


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
def mariadb():
    program = shutil.which("mariadbd", path="/usr/sbin") or missing("Install MariaDB: apt-get install mariadb-server")
    with tempfile.TemporaryDirectory() as folder:
        options = [*_options(folder), "--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]
        install = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(install, check=True, capture_output=True)
        with _serving([program, *options], folder) as server:
            yield server


@contextmanager
def mysql():
    program = from_conda_forge("mysql-server=9.6.0") / "mysqld"
    with tempfile.TemporaryDirectory() as folder:
        command = [program, *_options(folder), "--innodb-redo-log-capacity=8M", "--innodb-flush-method=nosync"]
        subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
        with _serving([*command, "--mysqlx=OFF"], folder) as server:
            server.sql("INSTALL COMPONENT 'file://component_classic_hashing'")  # For MD5.
            yield server


def _options(folder):
    return ["--no-defaults", f"--datadir={folder}/data", *_SMALL, *["--user=root"] * (os.geteuid() == 0)]


@contextmanager
def _serving(command, folder):
    """Its time zone is not UTC, so that nothing passes by assuming so."""
    server, log = Server(free_port()), Path(folder, "server.log")
    listening = ["--bind-address=127.0.0.1", f"--port={server.port}", f"--socket={folder}/socket"]
    log.touch()
    with subprocess.Popen([*command, *listening, f"--log-error={log}", "--default-time-zone=-05:00"]) as process:
        try:
            while "ready for connections" not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            with server.connect(None) as connection:
                connection.query("CREATE DATABASE test CHARACTER SET utf8mb4")
            yield server
        finally:
            process.kill()
