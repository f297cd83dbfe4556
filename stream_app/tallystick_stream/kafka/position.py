"""How far a stage has come in its input, as its state topic records it."""

from typing import NamedTuple

from msgspec import Struct

POSITION = b"\0position"


class Cursor(NamedTuple):
    """How far a partition has been handled."""

    offset: int = 0
    done: int = 0
    """How many messages of the record at `offset`. One record can hold more than fits in a transaction."""
    received: int = 0
    ticked: int = 0
    """The last tick sent by the route stage, or taken in full by the subject stage."""


class Position(Struct, frozen=True):
    """The last change of every transaction."""

    format: int
    input_id: str
    cursor: Cursor
    owners: list[tuple[str, int]]
    """Who has held the shard lately, oldest first, and how many commits each made."""
