"""What the run stage remembers of pruned runs, so that a replay of their events brings nothing back.

An event that says when it happened is turned away by the horizon. Only a run with other events needs a mark of its own.
"""

from hashlib import blake2b

from tallystick_schemas import times
from tallystick_schemas.entries import HorizonEntry, RedactionEntry, StrayEntry
from tallystick_stream.fold.messages.orders import Prune, Redact
from tallystick_stream.fold.messages.to_runs import RunEvent
from tallystick_stream.fold.state import Group, State

GROUP = "\0pruned"

_HORIZON = "horizon"


class Pruned:
    def __init__(self, state: State) -> None:
        self._state = state
        self._horizon: int | None = self._group().get(_HORIZON)

    def move_horizon(self, before: int) -> None:
        self._horizon = max(before, self._horizon or 0)
        self._group().put(_HORIZON, self._horizon)

    def mark(self, run: str) -> None:
        bucket, mark = _mark_of(run)
        if mark not in (marks := self._group().get(bucket) or b""):
            self._group().put(bucket, marks + mark)

    def covers(self, event: RunEvent) -> bool:
        """For an event of a run that the stage does not know."""
        if self._horizon is None:
            return False
        bucket, mark = _mark_of(event.run)
        return (event.time is not None and event.time < self._horizon) or mark in (self._group().get(bucket) or b"")

    def _group(self) -> Group:
        return self._state.group(GROUP, inline=0)


def entry(order: Prune | Redact) -> HorizonEntry | RedactionEntry:
    received = times.spell(order.received)
    if isinstance(order, Prune):
        return HorizonEntry(
            horizon=times.spell(order.before), received=received, asked_by=order.by, sender=order.sender
        )
    return RedactionEntry(run=order.run, reason=order.reason, received=received, asked_by=order.by, sender=order.sender)


def stray(run: str, received: int) -> StrayEntry:
    """It has no body, which would bring back what was pruned."""
    reason = "the run is from before the ledger's horizon, or was pruned, so its events were not kept"
    return StrayEntry(kind="rejected", reason=reason, run=run, body="", received=times.spell(received))


def _mark_of(run: str) -> tuple[str, bytes]:
    """One of 4,096 buckets and six bytes: 60 bits, which no two runs share by chance."""
    digest = blake2b(run.encode(), digest_size=8).digest()
    return digest[:2].hex()[:3], digest[2:]
