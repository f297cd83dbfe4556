"""The rule of trust: what stands against some content, what that makes it, and what a reader inherits from it."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple, replace

from tallystick_schemas import partitions
from tallystick_schemas.entries import TrustLevel

_CAUSES_KEPT = 64
_RUNS_KEPT = 4


class Cause(NamedTuple):
    """A failure that lies behind some content. Once it has damaged a partition, it carries that partition's name."""

    alert: str
    failure: str
    dataset: str = ""
    partition: str = ""


class Trust(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False, cache_hash=True):
    """Each text is the reason, and names the run, check or input at the root. Stored: add fields only at the end."""

    loose: str | None = None
    """What only a strict gate objects to."""
    unchecked: str | None = None
    waits_for: tuple[str, ...] = ()
    """Some of the open runs behind it."""
    accepted: str | None = None
    broken: str | None = None
    tainted: str | None = None
    causes: tuple[Cause, ...] = ()

    def verdict(self) -> tuple[TrustLevel, str | None]:
        """The first that applies wins."""
        if self.broken:
            return "broken", self.broken
        if self.tainted:
            return "tainted", self.tainted
        if self.waits_for:
            return "pending", f"run {self.waits_for[0]} is still open"
        if self.unchecked:
            return "unchecked", self.unchecked
        return ("accepted", self.accepted) if self.accepted else ("sound", None)

    @property
    def spreads(self) -> bool:
        """Whether it changes the trust of what is built from it, and not only under a strict gate."""
        return bool(self.broken or self.tainted or self.waits_for or self.accepted)

    @property
    def is_crowded(self) -> bool:
        """Whether some of its causes may have been left out."""
        return len(self.causes) >= _CAUSES_KEPT

    def passed_on(self, dataset: str, partition: str) -> "Trust":
        """What a read of this content gives to the writes that follow it. However far it goes, it names the root."""
        if not (self.broken or self.unchecked):
            return self
        where = partitions.named(dataset, partition)
        loose = f"it is built from {where}, which is unchecked" if self.unchecked else self.loose
        tainted = f"it is built from {where}, which is broken: {self.broken}" if self.broken else self.tainted
        causes = tuple(cause for cause in self.causes if cause.dataset)
        return replace(self, loose=loose, unchecked=None, broken=None, tainted=tainted, causes=causes)

    def within(self, other: "Trust") -> bool:
        """Whether nothing stands against this that did not stand against the other."""
        is_no_worse = all(
            theirs or not ours
            for ours, theirs in (
                (self.broken, other.broken),
                (self.tainted, other.tainted),
                (self.unchecked, other.unchecked or other.broken or other.tainted),
            )
        )
        return is_no_worse and {cause[:2] for cause in self.causes} <= {cause[:2] for cause in other.causes}


SOUND = Trust()


class Fault(Struct, frozen=True, array_like=True, gc=False):
    """One failed check or run, as a path holds it."""

    alert: str
    failure: str
    reason: str

    def trust(self, accepted: str | None) -> Trust:
        """An accepted failure counts as a check that passed. `accepted` says by whom, and why."""
        if accepted is not None:
            return Trust(accepted=f"{accepted} ({self.reason})")
        return Trust(broken=self.reason, causes=(Cause(self.alert, self.failure),))


def merged(parts: Iterable[Trust]) -> Trust:
    """The trust of content that is made of all these parts, the same in any order."""
    distinct = {part for part in parts if part is not SOUND}
    if len(distinct) < 2:
        return distinct.pop() if distinct else SOUND
    return _joined(frozenset(distinct))


@lru_cache(maxsize=2048)
def _joined(distinct: frozenset[Trust]) -> Trust:
    """Runs that overlap read the same damaged versions, and each asks about them again at every change."""
    loose, unchecked, waits_for, accepted, broken, tainted, causes = zip(*map(astuple, distinct), strict=True)
    return Trust(
        _least(loose),
        _least(unchecked),
        tuple(sorted(set().union(*waits_for))[:_RUNS_KEPT]),
        _least(accepted),
        _least(broken),
        _least(tainted),
        bounded(set().union(*causes)),
    )


def bounded(causes: Iterable[Cause]) -> tuple[Cause, ...]:
    """Past the limit, one failure of each alert is enough to keep that alert open.

    What is kept does not depend on the order of merging, so trust that feeds back into itself soon comes to rest.
    """
    ordered = sorted(causes)
    if len(ordered) <= _CAUSES_KEPT:
        return tuple(ordered)
    firsts = {(cause.alert, cause.dataset, cause.partition): cause for cause in reversed(ordered)}
    return tuple(sorted({*ordered[:_CAUSES_KEPT], *sorted(firsts.values())[:_CAUSES_KEPT]}))


def _least(texts: Iterable[str | None]) -> str | None:
    return min(filter(None, texts), default=None)
