"""`--settle`: the copy's lag is no fault, and a fault is no lag. The writes happen during each wait."""

from itertools import count

import pytest

import tallystick
from tallystick.reconciling import settling
from tests.support.places import kinds

ROWS = {"id": range(1, 9), "n": [0] * 8}


@pytest.fixture
def while_waiting(monkeypatch):
    """Takes what happens in place of each wait, which is given its number."""

    def arrange(happen):
        waits = count(1)
        monkeypatch.setattr(settling, "sleep", lambda seconds: happen(next(waits)))

    return arrange


@pytest.mark.parametrize("kind", kinds("sqlite", "postgres", "mariadb"))
@pytest.mark.parametrize("in_database", [False, pytest.param(True, marks=pytest.mark.integration)])
def test_lag_is_forgiven_and_faults_are_named(cli, put, change, while_waiting, kind, in_database):
    source, target = put(kind, ROWS), put(kind, ROWS)
    lagging = ["UPDATE {} SET n = 1 WHERE id = 1", "DELETE FROM {} WHERE id = 2", "INSERT INTO {} VALUES (9, 0)"]
    change(source, *lagging, "UPDATE {} SET n = 1 WHERE id = 3")
    change(target, "UPDATE {} SET n = 7 WHERE id = 4", "DELETE FROM {} WHERE id = 5")

    def happen(wait):
        if wait == 1:
            change(target, *lagging)
            change(source, "UPDATE {} SET n = 2 WHERE id IN (3, 6)")  # 6 was equal when it was read.
        else:
            change(target, "UPDATE {} SET n = 2 WHERE id = 3")

    while_waiting(happen)
    found = tallystick.reconcile(source, target, "id", settle=30, in_database=in_database)
    assert [record[:3] for record in found.records] == [("5", "missing", []), ("4", "changed", ["n"])]
    assert cli.rows("select key, change from records where scope = 'run' order by 1") == [
        ("4", "changed"),
        ("5", "missing"),
    ]


def test_a_copy_that_catches_up_raises_no_alert(cli, put, change, while_waiting):
    rows = {"code": ["a", "b", None], "at": ["x", "y", "z"]}
    source, target = put("csv", rows), put("sqlite", rows)
    change(target, "DELETE FROM {} WHERE code IS NULL")
    while_waiting(lambda wait: change(target, "INSERT INTO {} VALUES (NULL, 'z')"))
    outcome = cli("reconcile", source, target, "--key", "code", "--settle", "2m")
    assert outcome.status == 0, outcome
    assert "after 120 s" in outcome.out
    assert cli.rows("select * from alerts") == []


@pytest.mark.parametrize(
    ("kind", "write"),
    [
        ("sqlite", "UPDATE {} SET n = n + 1 WHERE id = 1"),
        # Its value is the same at every look, and only its version shows that it moves.
        pytest.param("postgres", "UPDATE {} SET n = 5 WHERE id = 1", marks=pytest.mark.integration),
    ],
)
def test_a_record_that_keeps_moving_leaves_it_unchecked(cli, put, change, while_waiting, kind, write):
    source, target = put(kind, ROWS), put("csv", ROWS)
    change(source, write)
    while_waiting(lambda wait: change(source, write))
    outcome = cli("reconcile", source, target, "--key", "id", "--settle", "1s", "--job", "copy")
    assert outcome.status == 3, outcome
    assert "UNCHECKED: 1 unsettled" in outcome.out
    assert cli("gate", "copy").status == 3
    assert cli.rows("select * from alerts") == []
