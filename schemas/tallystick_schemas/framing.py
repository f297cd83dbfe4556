"""Cutting a file, request or record into messages: one object, an array, JSON lines, or objects end to end."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice

import msgspec

from tallystick_schemas.limits import Invalid

_whole = msgspec.json.Decoder(msgspec.Raw).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_NOT_JSON = (msgspec.DecodeError, RecursionError, UnicodeError)
_OBJECT_ON_ONE_LINE = re.compile(rb"^\{.*\},?[ \t\r]*$", re.MULTILINE)
_BETWEEN_VALUES = re.compile(rb"(?:[ \t\r\n\x0b\x0c\x1c-\x1f]|\xef\xbb\xbf)*+")
_AFTER_THE_VALUE = re.compile(r"trailing characters \(byte (\d+)\)")
_LINE_FEED, _RETURN = b"\n\r"  # As numbers, which are found several times sooner than bytes are.
_AROUND_A_LINE = b" \t\r\n\x1a\x1e"
_LINE = re.compile(rb"[^ \t\r\n\x1a\x1e][^\r\n]*")
# No event is shorter than 24 bytes. Data that has many more pieces than that allows is not events at all.
_SHORTEST_EVENT, _JUNK_PIECES = 24, 10_000
_ITEMS_UNCOUNTED = 1_000_000


class _TooMany(Exception):
    pass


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

    It raises Invalid only for more than `most` messages, and does so before they fill memory. With no `most`, a
    flood of scraps is returned whole, so that it makes one stray and not millions.
    """
    if data[:2] == b'{"' and data[-1:] == b"}" and _LINE_FEED not in data and _RETURN not in data:
        return [data]
    try:
        return _limited(_split, data, most)
    except _TooMany:
        if most is None:
            return [data]
        raise Invalid(f"it holds more than {most:,} messages, which is the limit; send less at once") from None


def split_line(line: bytes) -> list[bytes]:
    """The messages on one line of JSON lines, or on one line of an array that was cut short."""
    if line[:1] == b"{" and line[-1:] == b"}":
        return [line]
    try:
        return _limited(_split_line, line, None)
    except _TooMany:
        return [line]


def _limited(cut: Callable[[bytes, int], Iterable[bytes]], data: bytes, most: int | None) -> list[bytes]:
    most = _JUNK_PIECES + len(data) // _SHORTEST_EVENT if most is None else most
    messages = list(islice(cut(data, most), most + 1))
    if len(messages) > most:
        raise _TooMany
    return messages


def _split(data: bytes, most: int) -> Iterable[bytes]:
    data = as_utf8(data).strip(_AROUND_A_LINE)
    if not data:
        return []
    try:
        return _elements(data, most) if data[:1] == b"[" else [bytes(_whole(data))]
    except _NOT_JSON:
        pass
    if _OBJECT_ON_ONE_LINE.search(data) or data[:1] not in b"{[":
        return _lines(data, most)
    return _end_to_end(data)


def _lines(data: bytes, most: int) -> Iterator[bytes]:
    for number, found in enumerate(_LINE.finditer(data)):
        if (line := found[0])[:1] == b"{" and line[-1:] == b"}":
            yield line
        elif number > most + 1:  # A lone bracket is no message, and still takes time.
            raise _TooMany
        else:
            yield from _split_line(line, most)


def _split_line(line: bytes, most: int) -> Iterable[bytes]:
    line = line.removeprefix(codecs.BOM_UTF8).strip(_AROUND_A_LINE)
    if line in (b"", b"[", b"]"):
        return []
    try:
        return _elements(line, most) if line[:1] == b"[" else [line[:-1] if line.endswith(b"},") else line]
    except _NOT_JSON:
        return [line]


def _elements(array: bytes, most: int) -> Iterable[bytes]:
    if len(array) > _ITEMS_UNCOUNTED and array.count(b",") > max(most, _ITEMS_UNCOUNTED):
        _count_objects(array, most)
    return map(bytes, _items(array))


def _count_objects(array: bytes, most: int) -> None:
    """The parser holds 60 bytes for each item of an array, and an item can take two. So a long one is counted first."""
    seen = count(1)

    class Counted(msgspec.Struct, gc=False):
        def __post_init__(self) -> None:
            if next(seen) > most:
                raise _TooMany

    try:
        msgspec.json.decode(array, type=list[Counted])
    except msgspec.ValidationError:
        # Something in it is not an object, so estimate: a comma comes before each key but an object's first.
        if array.count(b",") - array.count(b'":') + array.count(b"{") > most + _ITEMS_UNCOUNTED:
            raise _TooMany from None


def _end_to_end(data: bytes) -> Iterator[bytes]:
    """The parser says where a value ends, without building it, only in its error."""
    view, start = memoryview(data), 0
    while start < len(data):
        end = len(data)
        try:
            _whole(view[start:])
        except _NOT_JSON as error:
            if found := _AFTER_THE_VALUE.search(str(error)):
                end = start + int(found[1]) - 1
        yield data[start:end].rstrip(_AROUND_A_LINE)
        gap = _BETWEEN_VALUES.match(data, end)
        start = gap.end() if gap else end
