"""Spelling entries as the lines of `entry_lines` before they are stored, which spares reading them back to hash them.

DuckDB is given these lines, so what it spells from the rows is the same text again. That holds only for values of the
column's own type in their one spelling, which is all that the fold puts out. Anything else is left to DuckDB.
"""

import re
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from tallystick_ledger.store.tables import tables

_TYPES: dict[str, Any] = {
    "varchar": str,
    "varchar[]": list[str],
    "boolean": bool,
    "bigint": Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)],
    "timestamp": str,
    "json": dict[str, str | list[str] | dict[str, str]],
}
_ESCAPE = re.compile(rb"\\(?:\\|u00([01][a-f]))")
_TIME, _TO_ZEROS = b'"0000-00-00T00:00:00.000000Z",', bytes.maketrans(b"123456789", b"0" * 9)
_encode_lines = msgspec.json.Encoder().encode_lines


class Respelt(NamedTuple):
    text: bytes
    """A line for each entry."""
    rows: list[Any] | None
    """With an attribute for each column. None if the text is the entries as they came."""


def respell(table: str, encoded: list[bytes]) -> Respelt:
    try:
        rows = list(map(_decoder(table).decode, encoded))
        _check_times(table, rows)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return Respelt(b"\n".join(encoded), None)
    text = _encode_lines(rows)[:-1]
    return Respelt(_ESCAPE.sub(_in_capitals, text) if b"\\u00" in text else text, rows)


def _check_times(table: str, rows: list[Any]) -> None:
    """All at once, since a pattern for each would double the cost of decoding."""
    columns = [name for name, kind in tables()[table].columns.items() if kind == "timestamp"]
    found = {time for name in columns for time in map(attrgetter(name), rows)} - {None}
    text = msgspec.json.encode(found)
    msgspec.json.decode(text, type=list[datetime])
    if text[1:-1].translate(_TO_ZEROS) != (_TIME * len(found))[:-1]:
        raise ValueError("a time is spelt otherwise")


def _in_capitals(escape: re.Match[bytes]) -> bytes:
    return b"\\u00" + escape[1].upper() if escape[1] else escape[0]


@cache
def _decoder(table: str) -> msgspec.json.Decoder[Any]:
    fields = [(name, _TYPES[kind] | None, None) for name, kind in sorted(tables()[table].columns.items())]
    tag = "event" if table == "statement" else table
    return msgspec.json.Decoder(
        msgspec.defstruct("Row", fields, tag_field="entry", tag=tag, omit_defaults=True, gc=False)
    )
