"""Real rows, each set beside its twin: what it would hold had nothing gone wrong."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

CURRENCIES = ("EUR", "USD")


class Row(NamedTuple):
    key: int
    currency: str
    amount: int
    rate: int = 0
    """Looked up in a join. No measure covers it, so only lineage can tell that it is wrong."""


@dataclass(eq=False)
class Fault:
    kind: str
    job: str
    dataset: str | None = None
    """Set if it befell a dataset or a read of it, and not a step of the job."""
    is_measured: bool = True
    """If not, no figure shows it, and only the content that the job wrote itself can be held back."""
    is_accepted: bool = False


@dataclass(frozen=True)
class Data:
    rows: tuple = ()
    ideal: tuple = ()
    faults: frozenset = frozenset()
    fresh: frozenset = frozenset()
    """The faults made since these rows were read from another partition."""
    sources: frozenset = frozenset()
    """Each stored batch that went into it, over any number of hops."""
    lookalikes: frozenset = frozenset()
    """Each that did not, though nobody could tell so from the events."""
    is_checked: bool = True

    def __add__(self, other):
        return Data(
            self.rows + other.rows,
            self.ideal + other.ideal,
            self.faults | other.faults,
            self.fresh | other.fresh,
            self.sources | other.sources,
            self.lookalikes | other.lookalikes,
            self.is_checked and other.is_checked,
        )

    @property
    def history(self):
        """All that is known of it, without its rows."""
        return replace(self, rows=(), ideal=())

    @property
    def all_faults(self):
        """With the batches that turned out later to be bad deliveries."""
        return self.faults | {batch.recall for batch in self.sources if batch.recall}

    @cached_property
    def _differs(self):
        return sorted(self.rows) != sorted(self.ideal)

    @property
    def is_wrong(self):
        return self._differs or any(batch.recall for batch in self.sources)

    @property
    def has_moved_money(self):
        """Since it was read, in a way that leaves its totals as they were."""
        return any(fault.kind == "move" for fault in self.fresh)

    def through(self, step):
        return replace(self, rows=tuple(step(self.rows)), ideal=tuple(step(self.ideal)))

    def where(self, keeps):
        return self.through(lambda rows: filter(keeps, rows))

    def joined(self, dimension):
        rows, ideal = (
            tuple(row._replace(rate=hash((row.rate, *sorted(rates)))) for row in side)
            for side, rates in ((self.rows, dimension.rows), (self.ideal, dimension.ideal))
        )
        return replace(self + dimension, rows=rows, ideal=ideal)

    def spoilt(self, fault, rows):
        return replace(self, rows=tuple(rows), faults=self.faults | {fault}, fresh=self.fresh | {fault})


def delivered(rng, count):
    """Amounts are from so wide a range that no two sets of rows have the same sum by chance."""
    return tuple(Row(rng.getrandbits(30), rng.choice(CURRENCIES), rng.randint(-(10**11), 10**12)) for _ in range(count))


def aggregated(rows):
    groups = defaultdict(list)
    for row in rows:
        groups[row.key % 13, row.currency].append(row)
    return [
        Row(key, currency, sum(row.amount for row in group), sum(row.rate for row in group))
        for (key, currency), group in groups.items()
    ]


def damaged(rng, kind, rows):
    rows = list(rows)
    row = rows.pop(rng.randrange(len(rows)))
    match kind:
        case "lose":
            return rows
        case "lose all":
            return []
        case "duplicate":
            return [*rows, row, row]
        case "alter":
            return [*rows, row._replace(amount=row.amount + rng.randint(1, 10**6))]
        case "move":
            return [*rows, row._replace(currency=CURRENCIES[row.currency == CURRENCIES[0]])]
    raise ValueError(kind)


def figures(rows):
    return {"count": len(rows), "sum(amount)": sum(row.amount for row in rows)}
