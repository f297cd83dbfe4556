"""Parts of a message that are stored apart from it, once, however many messages hold them.

A marker takes each part's place. Putting the parts back gives the message as it came, byte for byte.
"""

from collections.abc import Iterable
from hashlib import sha256

from tallystick_schemas.limits import MIB

MARKER = b'{"$attachment":"'
LEAST_BYTES = 512
"""A smaller part compresses better where it is."""

_MOST_LEFT_BYTES = MIB


def cut(message: bytes, sections: Iterable[Iterable[bytes]]) -> tuple[str, dict[str, str]]:
    """Return what is left of the message, and its parts by digest. Each section lists parts in their order in it."""
    spans: dict[int, bytes] = {}
    size = len(message)
    for section in sections:
        at = 0
        for part in section:
            at = message.find(part, at)
            while at in spans:
                at = message.find(part, at + 1)
            if at < 0:
                break
            spans[at] = part
            at += len(part)
            size += 64 - len(part)
    # A marker that the sender wrote must not be taken for one of ours.
    if size > _MOST_LEFT_BYTES or message.find(MARKER) >= 0:
        spans = {0: message}
    left, parts, end = list[bytes](), {}, 0
    for at in sorted(spans):
        if at >= end:
            part = spans[at]
            digest = sha256(part).hexdigest()[:32]
            parts[digest] = part.decode()
            left += (message[end:at], MARKER, digest.encode(), b'"}')
            end = at + len(part)
    left.append(message[end:])
    return b"".join(left).decode(), parts
