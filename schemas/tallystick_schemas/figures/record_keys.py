"""Keys as the ledger shows them, and the way back from one to the hashes that find its rows."""

import json
import re
import struct
from typing import Any

from tallystick_schemas.figures.row_hashes import NULL, field_text, hash_of, row_text
from tallystick_schemas.figures.sketches import HASHED_TEXT, NO_INTEGER, PRIME, Mode

UNKNOWN = "?"
"""An `int` key that was null, or was not an integer of 64 bits."""

_HASH = re.compile(r"#[0-9a-f]{16}")
_FIELD = re.compile(rb"([0-9]{1,2}):|[^|]*")


def shown(limbs: tuple[int, ...], mode: Mode) -> str:
    """A hash is `#` and 16 hex digits. A key of several columns is a JSON array."""
    if mode == "hash":
        return f"#{limbs[0]:016x}"
    if mode == "int":
        return UNKNOWN if limbs[0] == NO_INTEGER else str(limbs[0] - PRIME * (limbs[0] > NO_INTEGER))
    raw = struct.pack(f">{len(limbs)}Q", *limbs)
    if raw.startswith(HASHED_TEXT):
        return f"#{int.from_bytes(raw[1:9], 'little'):016x}"
    fields = _fields(raw)
    if len(fields) == 1:
        return fields[0][0]
    return "[" + ",".join(spelled for _, spelled in fields) + "]"


def hashes_of(key: Any, columns: int) -> set[int]:
    """The hashes that a key may stand for. It is one that the ledger showed, a value, or a tuple of values."""
    if isinstance(key, tuple | list):
        return {hash_of(row_text(key))}
    if not isinstance(key, str):
        return {hash_of(field_text(key))}
    hashes = {int(key[1:], 16)} if _HASH.fullmatch(key) else set()
    if columns == 1:  # Text is shown bare, so `12` may be either text or a number.
        return hashes | {hash_of(field_text(key)), hash_of(NULL if key in ("null", UNKNOWN) else key)}
    if hashes:
        return hashes
    try:
        parts = json.loads(key, parse_int=_unquoted, parse_float=_unquoted)
    except ValueError:
        parts = None
    if not isinstance(parts, list) or len(parts) != columns:
        raise ValueError(f"{key[:60]!r} is not a key of {columns} columns. Give a hash, a JSON array or a tuple.")
    return {hash_of("|".join(part["raw"] if isinstance(part, dict) else field_text(part) for part in parts))}


def _unquoted(text: str) -> dict[str, str]:
    return {"raw": text}


def _fields(raw: bytes) -> list[tuple[str, str]]:
    """Each field of a key's text: bare, and as JSON."""
    fields, at = [], 0
    while (match := _FIELD.match(raw, at)) is not None:
        if match[1]:
            at = match.end() + int(match[1])
            text = raw[match.end() : at].decode(errors="replace")
            fields.append((text, json.dumps(text, ensure_ascii=False)))
        else:
            at, text = match.end(), match[0].rstrip(b"\0").decode(errors="replace")
            is_number = re.fullmatch(r"-?[0-9.]+", text)
            fields.append(
                ("null", "null") if text == NULL else (text, text if is_number else json.dumps({"raw": text}))
            )
        if raw[at : at + 1] != b"|":
            break
        at += 1
    return fields
