"""The format of a spool file.

    tallystick-spool 1
    1772330400000000 8a9136aa {"type":"start","run":"r1"}

A line holds the microsecond at which it was written, the event's CRC-32 and the event. An event with a line break in
it is in base64, and follows a star in place of the second space.
"""

import binascii
import re
from typing import NamedTuple

from tallystick_schemas import formats

HEADER = b"tallystick-spool %d\n" % formats.SPOOL.current
EVENTS = ".events"
CLAIM = ".claim"
UNNAMED = ".new"

_HEADER = re.compile(rb"tallystick-spool ([0-9]{1,9})\n")
_PREFIX = re.compile(rb"([0-9]{1,17}) ([0-9a-f]{8})([ *])")


class Line(NamedTuple):
    received: int
    data: bytes
    problem: str | None = None


def header_size(start: bytes, name: str) -> int:
    """0 if the header is damaged, so that it is read as a damaged line."""
    match = _HEADER.match(start)
    if match is None:
        return 0
    formats.SPOOL.check(int(match[1]), name)
    return match.end()


def encode(written: int, event: bytes) -> bytes:
    if b"\n" in event:
        return b"%d %08x*%s" % (written, binascii.crc32(event), binascii.b2a_base64(event))
    return b"%d %08x %s\n" % (written, binascii.crc32(event), event)


def decode(line: bytes, previous: int, *, torn: bool = False) -> Line:
    """Read a line that has no line break. A bad one takes the time of the one before it."""
    match = _PREFIX.match(line)
    data = line[match.end() :] if match else line
    if match:
        try:
            event = binascii.a2b_base64(data) if match[3] == b"*" else data
        except binascii.Error:
            event = data
        if binascii.crc32(event) == int(match[2], 16):
            return Line(int(match[1]), event)
    if torn:
        return Line(previous, data, "the line was cut short, because its writer died or the disk was full")
    return Line(previous, data, "the line was damaged on disk, and does not match its checksum")
