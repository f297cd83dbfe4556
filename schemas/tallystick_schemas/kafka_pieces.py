"""A record that is too large for a broker's usual limit of 1 MB travels in pieces, each a record of its own.

The last piece has the record's headers, and names the offsets of the others. So other records may come between them,
a reader may start anywhere, and pieces whose sender died are simply passed over.
"""

from collections.abc import Iterable

BATCH_BYTES = 1_000_000
"""What every broker takes."""
PIECE_BYTES = 900_000
"""It leaves room for a key and headers."""

HEADER = "tallystick-pieces"
"""Empty on every piece but the last."""

_MOST_PIECES = 128


def cut(value: bytes) -> list[bytes]:
    return [value[start : start + PIECE_BYTES] for start in range(0, len(value), PIECE_BYTES)]


def header(earlier: Iterable[int] = ()) -> tuple[str, bytes]:
    return HEADER, b",".join(b"%d" % offset for offset in earlier)


def offsets_in(value: bytes) -> list[int]:
    """Empty if it is not what `header` makes."""
    texts = value.split(b",")
    is_sound = len(texts) <= _MOST_PIECES and all(text.isdigit() and len(text) < 19 for text in texts)
    return list(map(int, texts)) if is_sound else []
