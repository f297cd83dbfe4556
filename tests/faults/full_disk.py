"""A folder on a small disk that fills and is cleared, again and again. test_full_disk.py runs it."""

import json
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from tests.support.kafka import wait_for
from tests.support.parts import TALLYSTICK
from tests.support.served import environment, serving

ROOMS = [0, 40_000, 150_000, 600_000, 2_500_000]
"""With each, another write is the first to fail."""

_numbers = count()


@contextmanager
def filled(disk, room):
    with (disk / "ballast").open("wb", buffering=0) as ballast:
        with suppress(OSError):
            while True:
                ballast.write(bytes(65_536))
        ballast.truncate(max(ballast.tell() - room, 0))
    try:
        yield
    finally:
        (disk / "ballast").unlink()


def batch(runs):
    names = [f"run-{next(_numbers)}" for _ in range(runs)]
    steps = [{"type": "checkpoint", "name": name, "measures": {"count": 1}} for name in "ab"]
    return [step | {"run": run, "job": "j"} for run in names for step in [*steps, {"type": "end", "emitters": {}}]]


def command(folder, *arguments, events=()):
    text, line = "\n".join(map(json.dumps, events)), [TALLYSTICK, *map(str, arguments), "--url", folder]
    return subprocess.run(line, input=text, capture_output=True, text=True, env=environment(), check=False)


def check(folder, sent):
    sql = (
        "select count(*), count(distinct run), (select count(*) from events), (select count(*) from strays) from seals"
    )
    answer = command(folder, "sql", sql, "--format", "json")
    assert list(json.loads(answer.stdout)[0].values()) == [sent // 3, sent // 3, sent, 0], answer
    assert (verified := command(folder, "verify")).returncode == 0, verified


def with_commands(disk):
    folder, sent = disk / "commands", 0
    for room in [300_000, *ROOMS]:
        with filled(disk, room):
            while (done := command(folder, "emit", "-", events=(events := batch(700)))).returncode == 0:
                sent += len(events)
            assert done.returncode == 2 and "Traceback" not in done.stderr and "space" in done.stderr, done
        assert (done := command(folder, "emit", "-", events=events)).returncode == 0, done
        sent += len(events)
    with filled(disk, 100_000):
        assert command(folder, "backup", disk / "backup").returncode == 2
        assert list(disk.glob("backup*")) == []
    check(folder, sent)


def with_a_server(disk, logs):
    sent, folder = 0, logs / "served"
    (disk / "served").mkdir()
    folder.symlink_to(disk / "served")
    with serving(folder) as server:

        def post(events):
            return server.http.post("/api/v1/events", json=events)

        for room in [*ROOMS, 9_000_000, 14_000_000, 20_000_000]:
            with filled(disk, room):
                while (answer := post(events := batch(300))).status_code == 202:
                    sent += len(events)
                assert answer.status_code == 503 and "space" in answer.text, answer.text
            wait_for(
                lambda events=events: post(events).status_code == 202,
                lambda events=events: post(events).text,
                20,
            )
            sent += len(events)
        wait_for(lambda: server.http.get("/readyz").status_code == 200, "readiness")
        check(folder, sent)
    check(folder, sent)


if __name__ == "__main__":
    if sys.argv[3] == "commands":
        with_commands(Path(sys.argv[1]))
    else:
        with_a_server(Path(sys.argv[1]), Path(sys.argv[2]))
