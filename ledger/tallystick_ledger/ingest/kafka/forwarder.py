"""Passing on to Kafka what jobs write to the ledger's folder. A crash sends a batch twice, and repeats count once."""

from collections.abc import Callable
from contextlib import closing
from itertools import groupby
from pathlib import Path

from tallystick.delivery import spool
from tallystick_ledger.ingest.kafka import event_records
from tallystick_ledger.ingest.kafka.event_records import EventRecord
from tallystick_ledger.store.folder import Folder
from tallystick_schemas import framing
from tallystick_stream.sqlite_state import Disk

_FILE = "forwarded.sqlite"


class Forwarder:
    def __init__(self, folder: Path, send: Callable[[list[EventRecord]], None]) -> None:
        self._reader, self._send = spool.Reader(Folder(folder).inbox), send
        self._disk = Disk(folder / _FILE, durable=True)

    def forward(self) -> None:
        dead = self._reader.dead_runs()
        positions = {name.decode(): int(position) for name, position in self._disk.scan(b"", b"\xff")}
        for batch in self._reader.batches(positions):
            if batch.lines:
                self._send(_event_records(batch.lines))
            self._disk.apply(
                {name.encode(): None if at is None else b"%d" % at for name, at in batch.positions.items()}
            )
        if dead:
            self._send([event_records.death(claim.run) for claim in dead])
        for claim in dead:
            claim.forget()

    def close(self) -> None:
        self._disk.close()


def start_from(folder: Path, positions: dict[str, int]) -> None:
    """The inbox has been folded up to these positions by the embedded host."""
    with closing(Disk(folder / _FILE, durable=True)) as disk:
        disk.apply({name.encode(): b"%d" % at for name, at in positions.items()})


def _event_records(lines: list[spool.Line]) -> list[EventRecord]:
    found = []
    for problem, alike in groupby(lines, lambda line: line.problem):
        if problem is None:
            # These reach Kafka only while the server runs, so its outages must excuse their silence too.
            found += event_records.wrap((message for line in alike for message in framing.split(line.data)), "http")[0]
        else:
            found += [event_records.stray(line.data, problem) for line in alike]
    return found
