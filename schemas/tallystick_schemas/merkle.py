"""The Merkle tree of RFC 9162, with SHA-256."""

from collections.abc import Iterable
from hashlib import sha256


def root(leaves: Iterable[bytes]) -> bytes:
    level = [sha256(b"\x00" + leaf).digest() for leaf in leaves]
    if not level:
        return sha256(b"").digest()
    while len(level) > 1:
        # Carrying an odd node up unchanged gives the RFC's split at the largest power of two.
        odd = level[-1:] if len(level) % 2 else []
        level = [sha256(b"\x01" + level[i] + level[i + 1]).digest() for i in range(0, len(level) - 1, 2)] + odd
    return level[0]


def run_root(event_hashes: Iterable[bytes]) -> str:
    """The root in a seal. Its leaves are in ascending order, so the order of arrival does not show."""
    return root(sorted(event_hashes)).hex()
