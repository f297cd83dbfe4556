"""State values too large for one Kafka record. Compaction keeps one record a key, so each piece has its own."""

import sys
from collections.abc import Iterable

from tallystick_schemas import kafka_pieces
from tallystick_stream.fold.state import Backing, Changes

_PIECES = b"\0piece"
_IN_PIECES = b"\xc1"  # No MessagePack value starts so.
_NUMBER_BYTES = 2


def cut(key: bytes, value: bytes) -> dict[bytes, bytes]:
    if len(value) <= kafka_pieces.PIECE_BYTES:
        return {key: value}
    pieces = {_key(key, number): piece for number, piece in enumerate(kafka_pieces.cut(value))}
    return pieces | {key: _IN_PIECES + len(pieces).to_bytes(_NUMBER_BYTES)}


class WholeValues:
    """A copy of a state topic, as the fold sees it."""

    def __init__(self, copy: Backing) -> None:
        self._copy = copy
        self._large = {key[len(_PIECES) : -_NUMBER_BYTES] for key, _ in copy.scan(_PIECES, _PIECES + b"\xff")}

    def get(self, key: bytes) -> bytes | None:
        value = self._copy.get(key)
        return value and self._joined(key, value)

    def scan(self, start: bytes, stop: bytes, most: int = sys.maxsize) -> Iterable[tuple[bytes, bytes]]:
        return [(key, self._joined(key, value)) for key, value in self._copy.scan(start, stop, most)]

    def to_store(self, changes: Changes) -> Changes:
        """The same changes as the topic and the copy take them, with the deletion of the pieces that they replace."""
        stored = dict(changes)
        for key in self._large & changes.keys():
            stored |= dict.fromkeys(_keys(key, self._copy.get(key) or b""))
        for key, value in changes.items():
            if value and len(value) > kafka_pieces.PIECE_BYTES:
                self._large.add(key)
                stored |= cut(key, value)
        return stored

    def _joined(self, key: bytes, value: bytes) -> bytes:
        return (
            b"".join(self._copy.get(name) or b"" for name in _keys(key, value))
            if value.startswith(_IN_PIECES)
            else value
        )


def _keys(key: bytes, value: bytes) -> list[bytes]:
    count = int.from_bytes(value[1:]) if value.startswith(_IN_PIECES) else 0
    return [_key(key, number) for number in range(count)]


def _key(key: bytes, number: int) -> bytes:
    return _PIECES + key + number.to_bytes(_NUMBER_BYTES)
