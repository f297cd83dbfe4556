"""The proofs of RFC 9162, over leaf hashes that may be too many to hold."""

from collections.abc import Callable, Iterator, Sequence

from tallystick_schemas.merkle import EMPTY, node_hash

Subtree = Callable[[int, int], bytes]
"""The root of the leaves from `start` up to, and not including, `stop`."""


def split(start: int, stop: int) -> int:
    return start + (1 << (stop - start - 1).bit_length() - 1)


class Frontier:
    """The root of a growing tree, from one hash for each bit of its size."""

    def __init__(self) -> None:
        self.size = 0
        self._peaks: list[bytes] = []

    def add(self, hashed: bytes, leaves: int = 1) -> None:
        """A leaf, or the root of a full subtree that starts at a multiple of its size."""
        self.size += leaves
        for _ in range((self.size & -self.size).bit_length() - leaves.bit_length()):
            hashed = node_hash(self._peaks.pop(), hashed)
        self._peaks.append(hashed)

    def root(self) -> bytes:
        *left, root = self._peaks or [EMPTY]
        for peak in reversed(left):
            root = node_hash(peak, root)
        return root


def inclusion_proof(subtree: Subtree, index: int, size: int) -> list[bytes]:
    return [subtree(*sibling) for sibling in _siblings(index, index + 1, size)]


def is_included(hashed: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    siblings = _siblings(index, index + 1, size) if 0 <= index < size else None
    if siblings is None or len(siblings) != len(proof):
        return False
    for (start, _), other in zip(siblings, proof, strict=True):
        hashed = node_hash(other, hashed) if start < index else node_hash(hashed, other)
    return hashed == root


def consistency_proof(subtree: Subtree, old: int, size: int) -> list[bytes]:
    if old in (0, size):
        return []
    start = _last_peak(old)
    return [subtree(*part) for part in [*([(start, old)] if start else []), *_siblings(start, old, size)]]


def is_consistent(old: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]) -> bool:
    """Whether the tree of `size` leaves starts with the tree of `old` leaves."""
    if not 0 < old < size:
        return not proof and old <= size and old_root == (root if old else EMPTY)
    start = _last_peak(old)
    siblings, hashes = _siblings(start, old, size), [*([] if start else [old_root]), *proof]
    if len(hashes) != len(siblings) + 1:
        return False
    before = after = hashes[0]
    for (place, _), other in zip(siblings, hashes[1:], strict=True):
        if place < start:
            before, after = node_hash(other, before), node_hash(other, after)
        else:
            after = node_hash(after, other)
    return (before, after) == (old_root, root)


def _last_peak(size: int) -> int:
    """Where the last full subtree of a tree starts. That subtree is a node of every larger tree too."""
    return size & (size - 1)


def _siblings(start: int, stop: int, size: int) -> list[tuple[int, int]]:
    """The subtrees beside the way from one node up to the root."""

    def down(low: int, high: int) -> Iterator[tuple[int, int]]:
        while (low, high) != (start, stop):
            middle = split(low, high)
            yield (middle, high) if start < middle else (low, middle)
            low, high = (low, middle) if start < middle else (middle, high)

    return list(down(0, size))[::-1]
