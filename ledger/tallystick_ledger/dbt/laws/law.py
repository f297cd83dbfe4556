"""A model as the core sees it, and a law: two figures that must be equal, each with the SQL that measures it."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Columns = dict[str, str]
"""Each column's name and type, as the warehouse spells them."""

Kind = Literal["total", "recount", "fan_out", "dropped", "orphans", "null", "missing", "duplicated", "changed"]


class History(Struct, frozen=True):
    """How a table that outlives its builds is kept."""

    kind: Literal["incremental", "microbatch", "snapshot"]
    key: tuple[str, ...] = ()
    """Expressions that identify a row."""
    pending: str | None = None
    """The query of the next increment. Its rows are not late."""
    frozen: tuple[str, ...] = ()
    """Columns that an update leaves as they were, or that each build upstream fills anew."""
    current: str | None = None
    """In a snapshot, the condition that a current row meets."""
    time: str | None = None
    """The column that places a row in a batch of one `grain`. Batches from `begin` until `settled` are over."""
    grain: str = "day"
    begin: str | None = None
    settled: str | None = None


class Model(Struct, frozen=True):
    sql: str
    dialect: str
    relation: str
    """Where its rows are kept."""
    columns: Columns
    inputs: dict[str, Columns]
    """The columns of each relation that it may read."""
    mirrors_query: bool = True
    """The relation should hold just what the query gives, as a table or a view does."""
    history: History | None = None
    amounts: tuple[str, ...] | None = None
    """The columns to total, if the user chose them."""
    also_amounts: tuple[str, ...] = ()
    is_steady: bool = True
    """It would compile to the same SQL at any time."""
    coerces: bool = False
    """The table has declared types, to which the warehouse casts what the query gives."""
    hook: Literal["alters", "deletes"] | None = None
    """What the model does to its own table once the query has filled it."""


class Scan(Struct, frozen=True, array_like=True):
    """Some rows. All the aggregates over one scan share one pass."""

    source: str
    ctes: str = ""


class Term(Struct, frozen=True, array_like=True):
    scan: Scan
    aggregate: str
    sign: int = 1


Terms = tuple[Term, ...]


class Law(Struct, frozen=True):
    """The sum of the `actual` terms equals the sum of the `expected` ones. With no terms, the SQL alone settles it."""

    name: str
    kind: Kind
    proved: bool
    """It follows from the SQL. Otherwise it is only observed, and other data may break it."""
    place: str = ""
    """The join or filter that it is about. For a total, the cast that it passes through."""
    expected: Terms = ()
    actual: Terms = ()
    evidence: Terms = ()
    """Zero if the law was tried on no rows."""
    size: Terms = ()
    """For floats, the sum of absolute values, of which `precision` is the share that rounding may move."""
    precision: str = "0"
    reruns: bool = False
    """Measuring it runs the model's query again."""
    crosses: tuple[str, ...] = ()
    """For a total, the laws of the joins that it passes through."""
    implies: tuple[str, ...] = ()
    """Those of them that hold if it does, unless one join's loss hides another's gain."""
    repeats: Term | None = None
    """For a fan-out, how many keys the joined side has twice. With none, it cannot fan out."""
    incidental: bool = False
    """Ordinary data breaks it, so it is never learnt from a day on which it happens to hold."""
    examples: str | None = None
    """A query for the keys of some rows that break it."""
    if_empty: str = "there are no rows"
    remarks: tuple[tuple[str, Term], ...] = ()
    """Counts of rows that are worth a word and break nothing."""

    @property
    def terms(self) -> Terms:
        return (*self.expected, *self.actual, *self.evidence, *self.size, *(term for _, term in self.remarks))


class Derived(Struct, frozen=True):
    laws: tuple[Law, ...] = ()
    figures: dict[str, Law] = {}
    """The relation's own measures, each in the `actual` and `size` of a law that expects nothing."""
    problem: str | None = None
    """Why the SQL could not be understood."""
    wavers: bool = False
    """A second run may give other rows: it picks among ties, or reads a table that is not among its inputs."""


def statement(terms: Iterable[Term]) -> tuple[str, list[tuple[Scan, str]]]:
    """One query for all these terms, so that they see the same data, and what each of its columns is."""
    scans: dict[Scan, dict[str, None]] = {}
    for term in terms:
        scans.setdefault(term.scan, {})[term.aggregate] = None
    columns: list[tuple[Scan, str]] = []
    parts = []
    for number, (scan, aggregates) in enumerate(scans.items()):
        listed = ", ".join(f"{aggregate} as m{n}" for n, aggregate in enumerate(aggregates, len(columns)))
        columns += [(scan, aggregate) for aggregate in aggregates]
        parts.append(f"({scan.ctes}select {listed} from {scan.source}) s{number}")
    return "select * from " + "\ncross join ".join(parts), columns


def subquery(sql: str, alias: str) -> str:
    """The line breaks end a comment on the query's last line."""
    return f"(\n{sql}\n) {alias}"
