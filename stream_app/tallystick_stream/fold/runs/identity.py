"""Telling a new event from a repeat or a conflict, before the seal and after it."""

from hashlib import blake2b
from typing import Literal

from tallystick_schemas import times
from tallystick_schemas.entries import Entry, StrayEntry
from tallystick_schemas.limits import quoted
from tallystick_stream.fold.messages import ToSubjects
from tallystick_stream.fold.messages.to_runs import Reported, RunEvent
from tallystick_stream.fold.messages.to_subjects import Finding
from tallystick_stream.fold.runs.state import RunMemory, Tombstone

_ID_BYTES, _HASH_BYTES = 8, 12
_BUCKETS = 256


def shrink_to_digests(run: RunMemory, hashes: dict[str, bytes], tombstone: Tombstone) -> None:
    """Replace all that an open run needed with 20 bytes for each event, which is enough to know it again."""
    tombstone.buckets = 1 if len(hashes) <= _BUCKETS else _BUCKETS
    buckets: dict[int, list[bytes]] = {}
    for event_id, digest in hashes.items():
        key = _key(event_id)
        buckets.setdefault(key[0] % tombstone.buckets, []).append(key + digest[:_HASH_BYTES])
    run.shrink(tombstone, {bucket: b"".join(keys) for bucket, keys in buckets.items()})


def recall(run: RunMemory, tombstone: Tombstone, event_id: str) -> bytes | None:
    """The start of the hash of the sealed run's event with this id."""
    key = _key(event_id)
    digests = run.digests(key[0] % tombstone.buckets)
    found = digests.find(key)
    while found > 0 and found % (_ID_BYTES + _HASH_BYTES):
        found = digests.find(key, found + 1)
    return None if found < 0 else digests[found + _ID_BYTES : found + _ID_BYTES + _HASH_BYTES]


def reused_id(event: RunEvent) -> str:
    return f"id: {quoted(event.id)} was already used in this run for other content, and the first stands"


def reused_seq(event: RunEvent) -> str:
    return f"seq: {event.seq} of emitter {quoted(event.emitter)} was already used in this run, and the first stands"


def is_of_step(event: RunEvent) -> bool:
    return isinstance(event.detail, Reported) and bool(event.detail.step)


def other_job(event: RunEvent, job: str, *, named_by_step: bool) -> str | None:
    """Why the event cannot be of the run that has its id. A run that no event has named goes by that id."""
    if event.job in (None, job) or job == event.run or named_by_step or is_of_step(event):
        return None
    return f"job: this run is one of {quoted(job)}, not of {quoted(event.job)}; each run needs an id of its own"


def set_aside(
    run: RunMemory,
    event: RunEvent,
    kind: Literal["rejected", "conflict", "late"],
    reason: str,
    job: str,
    entries: list[Entry],
    messages: list[ToSubjects],
    *,
    is_harmless: bool = False,
) -> bool:
    """Record a stray, unless this very event is one already. Return whether it is new."""
    if not run.add_stray(event.hash):
        return False
    at = event.received
    body = (event.type == "report" and event.message) or event.body
    entries.append(
        StrayEntry(kind=kind, reason=reason, run=event.run, body=body, received=times.spell(at), sender=event.sender)
    )
    if kind != "rejected" and not is_harmless:
        rule: Literal["late_event", "conflict"] = "late_event" if kind == "late" else "conflict"
        message = f"a {event.type} event of run {event.run} was set aside: {reason}"
        # It counts from when it came: runs that were sealed before then say nothing about it.
        messages.append(
            Finding("failed", rule, job, None, None, None, at, at, event.run, event.run, job, None, message)
        )
    return True


def _key(event_id: str) -> bytes:
    return blake2b(event_id.encode(), digest_size=_ID_BYTES).digest()
