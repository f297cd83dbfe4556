"""Bytes that people saved, as text."""

from tallystick_schemas import extras

_ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "utf-32-be",
    "cp1252",
]
# Exports separate fields and end files with control characters, which say nothing of the encoding.
_CONTROLS = bytes([*range(1, 9), *range(14, 32)])
_WITHOUT_CONTROLS = bytes.maketrans(_CONTROLS, b" " * len(_CONTROLS))


def encoding_of(data: bytes) -> str:
    """A form of Unicode, or Windows-1252. Raises UnicodeError for what is not text."""
    chardet = extras.require("chardet", extra="duckdb", purpose="Reading a file")
    sample = data.translate(_WITHOUT_CONTROLS)
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(data) + 1, compat_names=False)
    if found["encoding"] is None:
        raise UnicodeError("it is not text")
    return str(found["encoding"])


def decode(data: bytes) -> str:
    """Without its byte order mark. Raises UnicodeError."""
    return data.decode(encoding_of(data))
