"""A source that is being written to: telling the copy's lag from its faults."""

from collections.abc import Mapping, Set
from time import sleep

from tallystick.reconciling.sides import Mark, Pulled

ROUNDS = 3


def settle(source: Pulled, target: Pulled, keys: Set[int], seconds: float) -> Set[int]:
    """Bring the rows of these keys up to date on both sides, and return the keys that keep moving."""
    before = source.marks(keys)
    for _ in range(ROUNDS):
        if not keys:
            break
        ours, theirs = source.numbers(keys), target.numbers(keys)
        numbers = None if ours is None or theirs is None else sorted({*ours, *theirs})
        for side in (source, target):
            side.source.release()
        source.workspace.progress(f"Waiting {seconds:g} s for {len(keys):,} record(s) to settle")
        sleep(seconds)
        # The source last, so that a row which has not moved was the same all the time that the target had to copy it.
        for side in (target, source):
            side.refresh(keys, numbers)
        now = source.marks(keys)
        keys, before = moving(keys, before, now, target.marks(keys)), now
    return keys


def moving(keys: Set[int], before: Mapping[int, Mark], now: Mapping[int, Mark], copy: Mapping[int, Mark]) -> set[int]:
    """Those that still differ, and whose rows in the source have changed since the last look."""
    absent = Mark()
    return {
        key
        for key in keys
        if now.get(key, absent).rows != copy.get(key, absent).rows and now.get(key) != before.get(key)
    }
