"""Cutting a file, request or record into messages: one object, an array, JSON lines, or objects end to end."""

import codecs
import json
import re

import msgspec

from tallystick_schemas.limits import Invalid

_whole = msgspec.json.Decoder(msgspec.Raw).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_NOT_JSON = (msgspec.DecodeError, RecursionError, UnicodeError)
_OBJECT_ON_ONE_LINE = re.compile(rb"^\{.*\},?[ \t\r]*$", re.MULTILINE)
_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")
_AROUND_A_LINE = b" \t\r\n\x1a\x1e"


def as_utf8(data: bytes) -> bytes:
    """Drop a byte order mark, and convert what Windows saves as Unicode. Other bytes pass unchanged."""
    encoding = json.detect_encoding(data)
    if encoding == "utf-8":
        return data
    if encoding == "utf-8-sig":
        return data[len(codecs.BOM_UTF8) :]
    try:
        return data.decode(encoding).encode()
    except UnicodeError:
        return data


def split(data: bytes, most: int | None = None) -> list[bytes]:
    """A piece that is not JSON is returned as a message too, to be refused with a reason.

    It raises Invalid only for more than `most` messages, and for line breaks it does so before they fill memory.
    """
    if most is not None and data.count(b"\n") > 8 * most:
        raise Invalid(f"it has more than {8 * most:,} lines, which is the limit; send less at once")
    messages = _split(data)
    if most is not None and len(messages) > most:
        raise Invalid(f"it holds more than {most:,} messages, which is the limit; send less at once")
    return messages


def _split(data: bytes) -> list[bytes]:
    if data[:2] == b'{"' and data[-1:] == b"}" and b"\n" not in data and b"\r" not in data:
        return [data]
    data = as_utf8(data).strip(_AROUND_A_LINE)
    if not data:
        return []
    try:
        return _elements(data) if data[:1] == b"[" else [bytes(_whole(data))]
    except _NOT_JSON:
        pass
    if _OBJECT_ON_ONE_LINE.search(data) or data[:1] not in b"{[":
        return [message for line in data.splitlines() for message in split_line(line)]
    return _end_to_end(data)


def split_line(line: bytes) -> list[bytes]:
    """The messages on one line of JSON lines, or on one line of an array that was cut short."""
    if line[:1] == b"{" and line[-1:] == b"}":
        return [line]
    line = line.removeprefix(codecs.BOM_UTF8).strip(_AROUND_A_LINE)
    if line in (b"", b"[", b"]"):
        return []
    try:
        return _elements(line) if line[:1] == b"[" else [line[:-1] if line.endswith(b"},") else line]
    except _NOT_JSON:
        return [line]


def _elements(array: bytes) -> list[bytes]:
    return [bytes(item) for item in _items(array)]


def _end_to_end(data: bytes) -> list[bytes]:
    text = data.decode(errors="surrogateescape")
    skip = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
    found, start = [], 0
    while start < len(text):
        try:
            _, end = skip(text, start)
        except (ValueError, RecursionError):
            end = len(text)
        found.append(text[start:end].encode(errors="surrogateescape"))
        gap = _BETWEEN_VALUES.match(text, end)
        start = gap.end() if gap else end
    return found
