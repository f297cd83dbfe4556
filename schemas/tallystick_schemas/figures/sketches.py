"""Record sketches: small tables of sums that add and subtract as the rows behind them do.

A sketch is an invertible Bloom lookup table with four parts. Each row is added to one cell of each part. A cell holds
a count and a sum of checks, modulo 2³², and the sums of the rows' hashes and of their keys' limbs, modulo the prime.
"""

import binascii
import struct
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from typing import Any, Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from tallystick_schemas import limits
from tallystick_schemas.figures.row_hashes import field_text, hash_of, row_text

SKETCH_FORMAT = 1
PRIME = 2**64 - 59
PARTS = 4
WORD = 2**32
DEFAULT_WIDTH = 128
LEAST_WIDTH = 16
TEXT_KEY_BYTES = 40
HASHED_TEXT = b"\xfe"
"""No UTF-8 text holds this byte. It starts a text key that was too long, and the key's hash follows it."""
NO_INTEGER = PRIME // 2
"""Stands for an `int` key that is null, or is not a whole number nearer to zero than this."""

Mode = Literal["hash", "int", "text"]
Cell = list[int]


class Sketch(Struct, array_like=True, frozen=True, gc=False):
    measure: str
    """The fingerprint whose rows it holds."""
    key: tuple[int, ...]
    """Which of that fingerprint's columns are the key, counting from 0."""
    mode: Mode
    data: bytes

    @property
    def width(self) -> int:
        """The cells in each part."""
        return len(self.data) // (PARTS * cell_bytes(self.mode))

    @property
    def shape(self) -> str:
        """Two sketches can be added if this is the same."""
        return f"{self.mode}{self.key}{self.measure}"

    def cells(self) -> list[Cell]:
        return list(map(list, struct.iter_unpack(_layout(self.mode), self.data)))

    def fingerprint(self) -> int:
        return sum(cell[2] for cell in self.cells()[: self.width]) % PRIME

    def holding(self, cells: Iterable[Sequence[int]]) -> "Sketch":
        """The same kind of sketch with other cells, whose sums need not be reduced."""
        pack = struct.Struct(_layout(self.mode)).pack
        packed = (pack(count % WORD, check % WORD, *[lane % PRIME for lane in rest]) for count, check, *rest in cells)
        return replace(self, data=b"".join(packed))


def limbs_of(mode: Mode) -> int:
    return TEXT_KEY_BYTES // 8 if mode == "text" else 1


def cell_bytes(mode: Mode) -> int:
    return 16 + 8 * limbs_of(mode)


def empty(measure: str, key: Sequence[int], mode: Mode = "hash", width: int = DEFAULT_WIDTH) -> Sketch:
    return Sketch(measure, tuple(key), mode, bytes(PARTS * width * cell_bytes(mode)))


def check_of(row_hash: int) -> int:
    """It is not linear in the hash, so the sum of several rows' checks is not the check of their mean."""
    return (((row_hash >> 33) * ((row_hash % WORD) >> 1)) >> 15) % WORD


def places_of(row_hash: int, width: int) -> list[int]:
    return [part * width + (row_hash >> 16 * part) % width for part in range(PARTS)]


def with_rows(sketch: Sketch, rows: Iterable[Sequence[Any]]) -> Sketch:
    """Add rows one by one. Engines do the same in a query."""
    cells, width = sketch.cells(), sketch.width
    for row in rows:
        row_hash = hash_of(row_text(row))
        lanes = [1, check_of(row_hash), row_hash, *_key_limbs([row[place] for place in sketch.key], sketch.mode)]
        for place in places_of(row_hash, width):
            cells[place] = [ours + theirs for ours, theirs in zip(cells[place], lanes, strict=True)]
    return sketch.holding(cells)


def add(sketches: Sequence[Sketch | None]) -> Sketch | None:
    """The sketch of all the rows, as wide as the narrowest. None unless all are there, with one shape."""
    present = [sketch for sketch in sketches if sketch is not None]
    if len(present) < len(sketches) or len({sketch.shape for sketch in present}) != 1:
        return None
    if len(present) == 1:
        return present[0]
    width = min(sketch.width for sketch in present)
    return present[0].holding(map(_summed, zip(*(fold(sketch, width).cells() for sketch in present), strict=True)))


def negate(sketch: Sketch) -> Sketch:
    return sketch.holding([-lane for lane in cell] for cell in sketch.cells())


def subtract(after: Sketch, before: Sketch) -> Sketch | None:
    return add([after, negate(before)])


def fold(sketch: Sketch, width: int) -> Sketch:
    """The sketch that the same rows would have given at a smaller width."""
    wide = sketch.width
    if wide == width:
        return sketch
    cells = sketch.cells()
    parts = (cells[start : start + wide] for start in range(0, len(cells), wide))
    return sketch.holding(_summed(part[place::width]) for part in parts for place in range(width))


def to_json(sketch: Sketch) -> dict[str, Any]:
    about = {"format": SKETCH_FORMAT, "of": sketch.measure, "key": list(sketch.key), "mode": sketch.mode}
    return about | {"cells": b64encode(sketch.data).decode()}


def from_json(value: Any) -> Sketch:
    """Raise ValueError, with the reason, for anything but a well-formed sketch."""
    if not isinstance(value, dict) or type(value.get("format")) is not int or value["format"] < 1:
        raise ValueError("must be an object with format, of, key, mode and cells")
    if value["format"] > SKETCH_FORMAT:
        raise ValueError(f"it has format {value['format']}, and this release reads {SKETCH_FORMAT}; upgrade Tallystick")
    measure, key, mode, cells = map(value.get, ("of", "key", "mode", "cells"))
    if not isinstance(measure, str) or not (measure.startswith("fingerprint(") and measure.endswith(")")):
        raise ValueError('of must name a fingerprint, such as "fingerprint(id,amount)"')
    if not isinstance(key, list) or not 0 < len(key) <= limits.MEASURES or not all(map(_is_place, key)):
        raise ValueError("key must list places among the fingerprint's columns, counting from 0, such as [0]")
    if mode is None or mode not in get_args(Mode):
        raise ValueError("mode must be hash, int or text")
    try:
        sketch = Sketch(measure, tuple(key), mode, b64decode(cells if isinstance(cells, str) else "?", validate=True))
    except (binascii.Error, ValueError):
        raise ValueError("cells must be base64 text") from None
    if len(sketch.data) > limits.SKETCH_BYTES:
        raise ValueError(f"its {len(sketch.data):,} bytes are more than the limit of {limits.SKETCH_BYTES:,}")
    width = sketch.width
    if width < LEAST_WIDTH or width.bit_count() != 1 or len(sketch.data) != PARTS * width * cell_bytes(mode):
        raise ValueError(f"cells must hold {PARTS} parts, each a power of two of cells, and at least {LEAST_WIDTH}")
    narrowest = fold(sketch, 1).cells()
    if any(cell != narrowest[0] for cell in narrowest):
        raise ValueError("its parts do not hold the same rows, so it was damaged or wrongly made")
    return sketch


def _is_place(value: Any) -> bool:
    return type(value) is int and 0 <= value < limits.MEASURES


def _layout(mode: Mode) -> str:
    return f"<II{1 + limbs_of(mode)}Q"


def _summed(cells: Iterable[Cell]) -> Cell:
    return list(map(sum, zip(*cells, strict=True)))


def _key_limbs(values: Sequence[Any], mode: Mode) -> Sequence[int]:
    if mode == "int":
        text = field_text(values[0])
        return [int(text) if text.lstrip("-").isdecimal() and abs(int(text)) < NO_INTEGER else NO_INTEGER]
    text = row_text(values)
    if mode == "hash":
        return [hash_of(text)]
    raw = text.encode()
    if len(raw) > TEXT_KEY_BYTES:
        raw = HASHED_TEXT + hash_of(text).to_bytes(8, "little")
    return struct.unpack(f">{limbs_of(mode)}Q", raw.ljust(TEXT_KEY_BYTES, b"\0"))
