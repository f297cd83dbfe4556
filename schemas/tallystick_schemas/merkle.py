"""The Merkle tree of RFC 9162, with SHA-256."""

from collections.abc import Iterable
from hashlib import sha256

EMPTY = sha256(b"").digest()


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def root_of_hashes(level: list[bytes]) -> bytes:
    while len(level) > 1:
        # Carrying an odd node up unchanged gives the RFC's split at the largest power of two.
        level = [*map(node_hash, level[::2], level[1::2]), *level[len(level) & ~1 :]]
    return level[0] if level else EMPTY


def root(leaves: Iterable[bytes]) -> bytes:
    return root_of_hashes(list(map(leaf_hash, leaves)))


def run_root(event_hashes: Iterable[bytes]) -> str:
    """The root in a seal. Its leaves are in ascending order, so the order of arrival does not show."""
    return root(sorted(event_hashes)).hex()
