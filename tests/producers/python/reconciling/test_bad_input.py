"""Whatever goes wrong is a clear error, is never "equal", and gives no secret away."""

import os
import resource
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, contextmanager, suppress

import pytest
import sqlalchemy.dialects

import tallystick
from tallystick.sources import workspace
from tests.support.parts import TALLYSTICK
from tests.support.places import kinds
from tests.support.postgres import free_port

ROWS = {"id": [1, 2], "amount": [10, 20]}
PASSWORD, TYPED_PASSWORD = "s3cret/#@", "s3cret%2F%23%40"


def refused(outcome, *words):
    assert outcome.status == 2, outcome
    assert all(word in outcome.err for word in words), outcome
    assert not any(word in outcome.out + outcome.err for word in ("Traceback", "s3cret", "equal")), outcome


def stored(cli):
    return b"".join(path.read_bytes() for path in cli.folder.rglob("*") if path.is_file())


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--key ib", "no column 'ib'"),
        ("--key id --ignore id", "cannot be ignored"),
        ("--rename amount", "amt=amount"),
        ("--rename amount=nope", "no column 'nope'"),
        ("--round amount=99", "0 to 15"),
        ("--settle 5s", "needs a --key"),
        ("--key id --settle soon", "--settle"),
        ("--where nope>1", "nope"),
        ("--in-database --values", "no value leaves"),
        ("postgresql://ann:s3cret@127.0.0.1/db#t", "Give two locations"),
    ],
)
def test_wrong_options(cli, put, options, words):
    refused(cli("reconcile", *[put("parquet", ROWS)] * 2, *options.split()), words)


@pytest.mark.parametrize("kind", kinds("sqlite", "alchemy", "duckdb", "postgres", "mariadb", "clickhouse"))
def test_a_missing_table_or_a_condition_that_writes(cli, put, kind):
    location = put(kind, ROWS, "kept")
    refused(cli("reconcile", location, location.replace("kept%22", "absent%22")), "absent", "Check")
    refused(cli("reconcile", location, location.partition("#")[0]), "names no table")
    refused(cli("reconcile", location, location, "--where", "1 = 1); DELETE FROM kept; SELECT (1"))
    assert tallystick.measure(tallystick.table(location), "count") == {"count": "2"}


@pytest.mark.integration
def test_it_reads_in_a_read_only_transaction(cli, put, postgres_server):
    postgres_server.sql("CREATE SEQUENCE tickets")
    refused(cli("measure", put("postgres", ROWS), "--where", "nextval('tickets') > 0"), "read-only")


@pytest.mark.parametrize("scheme", ["postgresql", "mysql", "clickhouse"])
def test_a_server_that_is_down_fails_the_run(cli, put, scheme):
    location = f"{scheme}://ann:{TYPED_PASSWORD}@127.0.0.1:{free_port()}/shop#orders"
    refused(cli("reconcile", location, put("parquet", ROWS), "--job", "copy"), "Check the host and the port")
    assert cli("gate", "copy").status == 1
    assert b"s3cret" not in stored(cli)


def test_a_missing_driver_is_named_with_its_install_command(cli, monkeypatch):
    place = f"ann:s3cret@127.0.0.1:{free_port()}/db#t"
    refused(cli("measure", f"snowflake://{place}"), "pip install snowflake-sqlalchemy")
    monkeypatch.setitem(sys.modules, "pymysql", None)
    refused(cli("measure", f"mysql://{place}"), "pip install", "[databases]")


@pytest.mark.integration
@pytest.mark.parametrize("scheme", ["postgresql", "mysql", "warehouse"])
def test_passwords(request, cli, put, monkeypatch, caplog, scheme):
    """`warehouse` stands for any database that only SQLAlchemy knows."""
    sqlalchemy.dialects.registry.register("warehouse", "sqlalchemy.dialects.mysql.pymysql", "MySQLDialect_pymysql")
    kind, variable = ("postgres", "PGPASSWORD") if scheme == "postgresql" else ("mariadb", "MYSQL_PWD")
    server, place = request.getfixturevalue(f"{kind}_server"), put(kind, ROWS).partition("@")[2]
    if kind == "postgres":
        server.sql(f"CREATE USER {scheme}_reader PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
    else:
        server.sql(f"GRANT SELECT ON test.* TO {scheme}_reader@localhost IDENTIFIED BY '{PASSWORD}'")
    caplog.set_level("DEBUG")
    copy, user = put("parquet", ROWS), f"{scheme}://{scheme}_reader"
    assert cli("reconcile", f"{user}:{TYPED_PASSWORD}@{place}", copy, "--key", "id").status == 0
    refused(cli("reconcile", f"{user}:s3cret-wrong@{place}", copy, "--job", "copy"), "Check the user and the password")
    assert cli("checkpoint", "read", "--file", f"{user}:{TYPED_PASSWORD}@{place}").status == 0
    if scheme != "warehouse":
        monkeypatch.setenv(variable, PASSWORD)
        assert cli("reconcile", f"{user}@{place}", copy).status == 0
    assert "s3cret" not in caplog.text
    assert b"s3cret" not in stored(cli)


@contextmanager
def relay(port, most_bytes=None):
    """A port that leads to the server, and what the server has sent through it. It hangs up after `most_bytes`."""
    received = bytearray()

    def carry(origin, destination, is_answer):
        with suppress(OSError):
            while (data := origin.recv(65_536)) and not (most_bytes and len(received) > most_bytes):
                received.extend(data if is_answer else b"")
                destination.sendall(data)
        with suppress(OSError), closing(destination):
            destination.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for ends in ((client, server, False), (server, client, True)):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1], received
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("kind", kinds("postgres", "mariadb"))
def test_a_connection_that_drops_half_way(request, cli, put, scratch, kind):
    location, port = (
        put(kind, {"id": range(60_000), "text": ["x" * 190] * 60_000}),
        request.getfixturevalue(f"{kind}_server").port,
    )
    with relay(port, most_bytes=9_000_000) as (other, _):
        cut = location.replace(f":{port}/", f":{other}/")
        refused(cli("reconcile", cut, location, "--key", "id"), "The connection dropped")
    assert cli.rows("select rule from alerts") == [("run_failed",)]
    assert list(scratch.glob("tallystick-rows-*")) == []


@pytest.mark.parametrize("kind", kinds("postgres", "mariadb"))
def test_in_database_no_value_leaves(request, put, kind):
    rows = {"id": range(20_000), "text": [f"private {n}" for n in range(20_000)]}
    location, port = put(kind, rows), request.getfixturevalue(f"{kind}_server").port
    copy = put("parquet", rows | {"text": ["other", *rows["text"][1:]]})
    with relay(port) as (other, received):
        table = tallystick.table(location.replace(f":{port}/", f":{other}/"), in_database=True)
        assert [record[:3] for record in tallystick.reconcile(table, copy, "id").records] == [
            ("0", "changed", ["text"])
        ]
    assert b"private" not in received
    assert 0 < len(received) < 300_000  # The rows take twice that.


def test_a_full_disk(put, scratch):
    location = put("sqlite", {"id": range(100_000), "text": ["x" * 50] * 100_000})
    done = subprocess.run(
        [TALLYSTICK, "reconcile", location, location, "--key", "id"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 2
    assert f"the disk of {scratch} is full" in done.stderr
    assert list(scratch.iterdir()) == []


@pytest.mark.integration
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_rows_are_private_and_removed_when_it_is_stopped(cli, put, scratch, stop):
    command = [TALLYSTICK, "reconcile", put("csv", ROWS), put("csv", {"id": [1], "amount": [10]}), "--key", "id"]
    screen, terminal = os.openpty()
    with subprocess.Popen([*command, "--settle", "1h"], stderr=terminal) as process, os.fdopen(screen) as progress:
        os.close(terminal)
        assert any("Waiting 3600 s for 1 record(s)" in line for line in progress)
        (folder,) = scratch.glob("tallystick-rows-*")
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        with workspace.opened():
            assert folder.exists()
        process.send_signal(stop)
        assert process.wait() not in (0, 1, 3)
    if stop == signal.SIGKILL:
        with workspace.opened():  # The next run removes what a killed one left.
            pass
    assert not folder.exists()
