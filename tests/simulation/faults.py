"""Faults to plant in the product, each with the host that shows it and a complaint that the model must then make."""

from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

import msgspec

from tallystick_ledger.ingest.embedded.commit import Committer
from tallystick_schemas import merkle
from tallystick_schemas.figures import balance
from tallystick_stream.fold.clock import Outage
from tallystick_stream.fold.runs import identity, life
from tallystick_stream.fold.subjects import reads
from tallystick_stream.fold.subjects.alerts import Alerts
from tallystick_stream.kafka.position import POSITION, Position
from tallystick_stream.worker import shard
from tallystick_stream.worker.block import Block


class Fault(NamedTuple):
    host: str
    complaint: str
    owner: object
    name: str
    spoil: Callable
    """From the real function to the faulty one."""


def _commit_position_apart(real):
    """The entries go in one transaction, and the state and position in the next."""

    async def commit(self):
        await self._log.begin()
        await self._log.send(self.sends)
        await self._log.commit()
        self.sends = {}
        await real(self)

    return commit


def _skip_the_redo(real):
    def store(self, lines, done):
        is_opening = not hasattr(self, "has_committed")
        real(self, lines[-1:] if is_opening else lines, 0 if is_opening else done)
        self.has_committed = True

    return store


def _allow_a_cent(real):
    return lambda expect, difference, allowed, rounding: real(expect, difference, allowed, rounding + Decimal("0.01"))


def _ignore_passes(real):
    return lambda self, finding: None if finding.result == "passed" else real(self, finding)


async def _trust_the_copy(log, state, copy, tombstones):
    stored = copy.get(POSITION)
    return stored and msgspec.json.decode(stored, type=Position)


FAULTS = {
    "a cent may go missing": Fault("folder", "is True, not False", balance, "_objection", _allow_a_cent),
    "a sealed run forgets its events": Fault("folder", "a stray", identity, "recall", lambda _: lambda *_: None),
    "a seal does not wait for a gap": Fault(
        "folder", "it was sealed as", life, "is_whole", lambda _: lambda head: bool(head.end and head.end.counted)
    ),
    "the root's leaves are out of order": Fault(
        "folder", "it was sealed as", merkle, "root", lambda real: lambda leaves: real(list(leaves)[::-1])
    ),
    "a write in doubt is taken as landed": Fault(
        "folder", "a false alarm", reads, "_worlds", lambda _: lambda *_: iter(())
    ),
    "a pass resolves nothing": Fault("folder", "a false alarm stands", Alerts, "hear", _ignore_passes),
    "a crash loses stored entries": Fault("server", "do not each count once", Committer, "_store", _skip_the_redo),
    "an outage counts as silence": Fault("server", "a false alarm fired", Outage, "extend", lambda _: lambda *_: None),
    "entries and position commit apart": Fault(
        "kafka", "do not each count once", Block, "commit", _commit_position_apart
    ),
    "a stale copy of the state is trusted": Fault(
        "kafka", "does not end with its one seal", shard, "_catch_up", lambda _: _trust_the_copy
    ),
}
