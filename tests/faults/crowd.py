"""Jobs and readers as real processes on one folder. Each goes on until it is killed."""

import multiprocessing
import os
import random
import time
from itertools import count

import tallystick
from tallystick.delivery.spool import lines
from tallystick_ledger.client.connection import connect
from tallystick_ledger.errors import LedgerError

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "tallystick_ledger.client.local"])

_WHOLE = """
    select count(*), count(distinct run),
           count(*) filter (where events != (select count(*) from events where run = s.run))
    from seals s
"""


def note(path, text):
    with path.open("a") as file:
        file.write(f"{text}\n")


def noted(path):
    return path.read_text().split("\n")[:-1] if path.exists() else []


def write(folder, notes, name):
    """A correct job. Now and then it dies half way through a line."""
    rng = random.Random(name)
    for number in count():
        with tallystick.run(name, url=str(folder)) as run:
            first = run.checkpoint("in", measures={"count": number})
            time.sleep(rng.uniform(0, 0.3))
            if rng.random() < 0.03:
                _tear(folder, notes)
            run.checkpoint("out", measures={"count": number}, after=[first])
        note(notes / "acknowledged", run.id)


def _tear(folder, notes):
    for descriptor in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
        if os.path.realpath(f"/proc/self/fd/{descriptor}").endswith(lines.EVENTS):
            os.write(descriptor, lines.encode(time.time_ns() // 1000, b'{"type":"end","run":"torn"}')[:-9])
            note(notes / "torn", folder)
            os._exit(1)


def read(folder, notes, name):
    """Whatever was acknowledged before a query is in its answer, once."""
    while True:
        least = len(noted(notes / "acknowledged"))
        try:
            with connect(folder) as ledger:
                ((seals, runs, partial),) = ledger.query(_WHOLE).rows
        except LedgerError as error:
            if "did not answer" not in str(error):
                note(notes / "wrong", error)
        else:
            is_right = least <= seals == runs and not partial
            note(notes / ("read" if is_right else "wrong"), f"{name}: {least=} {seals=} {runs=} {partial=}")
        time.sleep(0.1)
