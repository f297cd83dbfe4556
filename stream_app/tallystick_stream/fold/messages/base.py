"""What every message has, and those that tell the time."""

from zlib import crc32

from msgspec import Struct


class Record(Struct, array_like=True, gc=False, tag_field="_"):
    """Times are microseconds since 1970, and spans are microseconds."""


def shard_of(name: str) -> int:
    """A stable number for a run, job or dataset. Its partition is this modulo the partition count."""
    return crc32(name.encode()) & 0xFFFFFF


def shard_of_id(alert: str) -> int:
    """An alert's id starts with its subject's shard."""
    return int(alert[:6], 16)


class Tick(Record, tag="tick"):
    """All that had reached partition `source` of the stage before by `at` has been handed on.

    It goes to every partition. More than `longest_gap` between two ticks is an outage of ours; None says that
    intake does not depend on whoever ticks, as with the embedded inbox.
    """

    at: int
    source: int = 0
    sources: int = 1
    longest_gap: int | None = None
    pulsed: int = 0
    """The latest Pulse, which the run stage passes on."""


class ServerAlive(Record, tag="pulse"):
    """Our server was taking events at `at`. It goes to every partition of the run stage."""

    at: int
