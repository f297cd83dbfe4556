"""Partitions as they really are, with every write that was ever tried on them."""

from dataclasses import dataclass, field, replace
from typing import Any

from tests.world.rows import Data, Fault, figures


@dataclass(eq=False)
class Batch:
    """One write. A `deletes` holds the rows that it left."""

    run: Any
    role: str
    data: Data
    announced: float
    day: int | None = None
    version: str | None = None
    claimed: dict | None = None
    """The figures that its run gave for it."""
    has_landed: bool = False
    is_retracted: bool = False
    recall: Fault | None = None

    @property
    def is_blameless(self):
        return self.run.went_well and not self.is_retracted and not self.data.faults


@dataclass(eq=False)
class Partition:
    dataset: str
    name: str | None
    writes: list = field(default_factory=list)
    past: list = field(default_factory=list)
    """Each earlier list of batches, with the time at which it gave way."""
    stored: list = field(default_factory=list)
    content: Data = field(default_factory=Data)
    contradicted: float | None = None
    """When a full read last gave other figures than the writers had, unless a read has agreed with them since."""
    writer: Any = None
    """The run that has the lock."""
    readers: int = 0

    def __str__(self):
        return f"{self.dataset} ({self.name})" if self.name else self.dataset

    def settle(self, now):
        """Work out what is stored, after a write has landed, decayed or been taken back."""
        stored = []
        for batch in self.writes:
            if batch.has_landed and not batch.is_retracted:
                kept = [other for other in stored if batch.role == "appends" and other.version != batch.version]
                stored = [*kept, batch]
        if stored != self.stored:
            self.past.append((now, self.stored))
        self.stored, self.content = stored, content_of(stored)

    @property
    def is_ready(self):
        """A scheduler starts no reader before a writer has succeeded."""
        return any(b.role == "writes" and b.run.went_well and not b.is_retracted for b in self.writes)

    @property
    def is_measured(self):
        return all(batch.claimed for batch in self.writes)

    def is_as_claimed(self, rows):
        claims = [batch.claimed for batch in self.stored]
        return all(claims) and figures(rows) == {name: sum(claim[name] for claim in claims) for name in figures(())}

    def is_settled_since(self, time):
        """Whether the last contradiction came before a time, and every write that was announced has landed or died."""
        is_under_way = any(not batch.has_landed and batch.run.outcome is None for batch in self.writes)
        return self.contradicted is not None and self.contradicted < time and not is_under_way

    def in_question(self):
        """The writes that, for all the events say, could be part of what is stored."""
        found = []
        for batch in self.writes:
            if batch.is_retracted:
                continue
            if batch.run.outcome == "succeeded" and batch.role != "deletes":
                found = [other for other in found if batch.role == "appends" and other.version != batch.version]
            found.append(batch)
        return found

    def lookalikes(self, since, has_figures):
        """The batches that a reader of what is stored now could be thought to have read, having started at `since`."""
        rivals = [batches for until, batches in self.past if until >= since]
        rivals += [[batch] for batches in rivals for batch in batches]
        rivals += [[b] for b in self.writes if b.run.could_write_until >= since or b in self.in_question()]
        if has_figures and self.is_measured:
            seen = [figures(()), figures(self.content.rows), *(figures(batch.data.rows) for batch in self.stored)]
            rivals = [r for r in rivals if figures(content_of(r).rows) in seen or (r and r[0].claimed in seen)]
        return frozenset().union(*({b} | b.data.sources | b.data.lookalikes for batches in rivals for b in batches))


def content_of(batches):
    """A day that was appended twice should be there once."""
    data = sum((batch.data for batch in batches), Data())
    ideal = tuple(row for batch in {batch.day: batch for batch in batches}.values() for row in batch.data.ideal)
    return replace(data, ideal=ideal, sources=data.sources | set(batches))
