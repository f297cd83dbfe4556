"""Which partition of which stage each key of a single store's state belongs to, for moving it to Kafka."""

from typing import Literal

from tallystick_stream.fold.messages.base import shard_of
from tallystick_stream.fold.subjects.streams.lane import TIMER

_TIME_BYTES = 8


def place_of(key: bytes) -> tuple[Literal["runs", "subjects"], int | None] | None:
    """The stage, and the shard number or None for every partition. None if the key is the host's own."""
    space, kind, rest = key[:1], key[1:2], key[2:]
    if space not in (b"r", b"s"):
        return None
    if kind == b"t":
        return "runs" if space == b"r" else "subjects", _subject(rest[_TIME_BYTES:].decode().removeprefix(TIMER))
    group, _, within = rest.partition(b"\xff")
    if space == b"r":
        return "runs", _of_run_stage(group.decode(), within.decode())
    return "subjects", _of_subject_stage(group.decode())


def _of_run_stage(group: str, within: str) -> int | None:
    if group == "\0attached" and within:
        return int(within[:6], 16)
    return None if group.startswith("\0") else shard_of(group)


def _of_subject_stage(group: str) -> int | None:
    match group[0]:
        case "j" | "w" | "d" | "b" | "t" | "l":
            return _subject(group[1:])
        case "a":
            return int(group[1:], 16)
        case "e":
            return int(group[1:])
    if group != "clock":
        raise ValueError(f"no partition is known for the state group {group!r}")
    return None


def _subject(name: str) -> int:
    return shard_of(name.partition("\0")[0])
