"""Some records of the topic, and the rows of the target that they should have become, ready to be compared."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tallystick.auditing import lookups
from tallystick.auditing.terms import StreamTerms
from tallystick.errors import MeasureError
from tallystick.reconciling import pairing
from tallystick.reconciling.matching import Matched
from tallystick.reconciling.sides import Pulled
from tallystick.reconciling.terms import Terms
from tallystick.sources import opening
from tallystick.sources.base import Selection, Source
from tallystick.sources.databases.base import Database
from tallystick.sources.files.options import Options
from tallystick.sources.kafka.records import Kind
from tallystick.sources.kafka.source import RecordSource, TopicSource
from tallystick.sources.locations import Location
from tallystick.sources.operands import Held
from tallystick.sources.workspace import Workspace
from tallystick_schemas.figures.row_hashes import DAY_MICROSECONDS
from tallystick_schemas.spans import Range


class Sides(NamedTuple):
    source: Pulled
    target: Pulled
    columns: Matched
    identity: int
    """How many of the first columns find a record's row."""
    by_position: bool
    is_latest: bool

    @property
    def key(self) -> range:
        """The places of the columns that name a record."""
        return range(2 if self.by_position and self.columns.keys > 2 else 0, self.columns.keys)


class Target:
    """It is opened anew for each look, so that a column which was added is seen. A topic is only read on."""

    def __init__(self, location: Location, options: Options, workspace: Workspace) -> None:
        self._open = partial(opening.source_of, location, options, workspace)
        self.source: Source = self._open()
        self.kinds: dict[str, Held] = {}
        if isinstance(self.source, TopicSource):
            self.source.is_audited = True

    def afresh(self) -> Source:
        self.source.release()
        if not isinstance(self.source, TopicSource):
            self.source = self._open()
        return self.source

    def learn_kinds(self, columns: Sequence[str]) -> Mapping[str, Held]:
        """Where only the values tell a column's type, it is known from the second look on."""
        if isinstance(self.source, Database) and not self.kinds.keys() >= {*columns}:
            empty = self.source.load(Selection(columns, "1 = 0"), "t")
            self.kinds |= {name: o.kind for name, o in zip(columns, self.source.operands(empty, columns), strict=True)}
        return self.kinds

    def close(self) -> None:
        self.source.release()
        if isinstance(self.source, TopicSource):
            self.source.topic.close()


def paired(batch: RecordSource, target: Target, stream: StreamTerms, ranges: Mapping[int, Range] | None) -> Sides:
    """With no `ranges`, all of the target is read."""
    table = target.afresh()
    is_latest = _is_latest(batch, stream)
    by_position = bool(stream.position) and not is_latest
    terms = _terms(batch, table, stream, by_position=by_position)
    columns, (ours, theirs) = pairing.matched([batch, table], terms)
    batch.key = columns.names(0)[2 * by_position : columns.keys]
    batch.latest, batch.kinds = is_latest, (Kind.ROW, Kind.DELETION) if is_latest else (Kind.ROW,)
    if isinstance(table, TopicSource):
        table.key, table.latest = columns.names(1)[2 * by_position : columns.keys], is_latest
    narrowed = None if ranges is None else _narrowed(batch, target, columns, ranges if by_position else None, terms)
    if narrowed:
        theirs = theirs._replace(where=f"({theirs.where}\n) AND ({narrowed})" if theirs.where else narrowed)
    selections = [ours._replace(with_version=True), theirs._replace(with_version=isinstance(table, TopicSource))]
    source, found = pairing.aligned([batch, table], selections, columns, terms)
    own = zip(found.names, table.operands(found.table, found.names), strict=True)
    target.kinds |= {name: operand.kind for name, operand in own if operand.kind != "untyped"}
    _read_epochs(source)
    columns = columns._replace(only_in=_only_in(columns, table, theirs))
    return Sides(source, found, columns, 2 if by_position else columns.keys, by_position, is_latest)


def offsets_in(target: Target, stream: StreamTerms, partition: int, span: Range) -> list[Range]:
    """Those of a range for which the target has a row."""
    table, workspace = target.afresh(), target.source.workspace
    names = [name for typed in stream.position for name in table.columns() if name.casefold() == typed.casefold()]
    if len(names) != 2:
        return []
    narrowed = lookups.by_position(table, names, target.learn_kinds(names), {partition: span})
    rows = table.load(Selection(names, narrowed), "t")
    return workspace.fetch(
        "SELECT min(o), max(o) + 1 FROM (SELECT o, o - row_number() OVER (ORDER BY o) AS stretch FROM ("
        f"SELECT DISTINCT try_cast(t1 AS BIGINT) AS o FROM {rows} WHERE try_cast(t0 AS BIGINT) = {partition}) "
        f"WHERE o >= {span[0]} AND o < {span[1]}) GROUP BY stretch ORDER BY 1"
    )


def _is_latest(batch: RecordSource, stream: StreamTerms) -> bool:
    lag = batch.topic.compaction_lag
    is_latest = stream.latest or batch.records.holds_changes or lag == 0 or (lag is not None and not stream.position)
    if is_latest and not stream.terms.key:
        raise MeasureError(f"{batch.label} is compared as the latest state of each key, so give --key.")
    return is_latest


def _terms(batch: RecordSource, table: Source, stream: StreamTerms, *, by_position: bool) -> Terms:
    """A field that the user names is a column even while no record has had it."""
    terms = stream.terms
    batch.made = {}
    seen = {name.casefold() for name in (*batch.columns(), *terms.rename.values())}
    named = {part.strip().casefold() for text in terms.columns for part in (text, *text.split(","))}
    batch.made = {name: "" for name in table.columns() if name.casefold() in named - seen}
    batch.made |= {old: "" for old in terms.rename if old.casefold() not in seen}
    if not any(name in batch.records.names for name in batch.columns()) or _has_only_deletions(batch):
        batch.made |= {name: "" for name in table.columns() if name.casefold() not in seen}
    if by_position:
        batch.made |= dict(zip(stream.position, "po", strict=True))
        return replace(terms, key=[*stream.position, *terms.key], settle=None)
    ignored = [name for name in stream.position if table.columns()]
    return replace(terms, ignore=[*terms.ignore, *ignored], settle=None)


def _has_only_deletions(batch: RecordSource) -> bool:
    return not batch.workspace.fetch(f"FROM {batch.records.table} WHERE kind = {Kind.ROW:d} LIMIT 1")


def _narrowed(
    batch: RecordSource, target: Target, columns: Matched, ranges: Mapping[int, Range] | None, terms: Terms
) -> str | None:
    names = columns.names(1)[: columns.keys]
    kinds = target.learn_kinds(names)
    if ranges is not None:
        return lookups.by_position(target.source, names[:2], kinds, ranges)
    if terms.leeway.trim or terms.leeway.empty_as_null or 0 in columns.places(terms.leeway.round):
        return None
    keys = batch.load(Selection(columns.names(0)[:1]), "s")
    ((found,),) = batch.workspace.fetch(f"SELECT list(DISTINCT s0) FROM {keys}")
    return lookups.by_key(target.source, names[0], kinds.get(names[0]), found or [])


def _only_in(columns: Matched, table: Source, selection: Selection) -> dict[str, list[str]]:
    """Producers leave out a field that is null, so a column of the target that holds nothing is no difference."""
    alone = columns.only_in.get("target", [])
    if alone:
        rows = table.load(Selection(alone, selection.where, selection.aliases), "t")
        (counts,) = table.workspace.fetch(f"SELECT count(COLUMNS(*)) FROM {rows}")
        alone = [name for name, count in zip(alone, counts, strict=True) if count]
    return {side: names for side, names in (columns.only_in | {"target": alone}).items() if names}


def _read_epochs(source: Pulled) -> None:
    """JSON has no type for a time, so many producers send days, seconds or less since 1970. The size tells which."""
    for operand in source.operands:
        if operand.kind in ("date", "timestamp"):
            number = f"{operand.column}::HUGEINT"
            steps = (("1e11", "* 1000000"), ("1e14", "* 1000"), ("1e17", "* 1"), ("1e19", "// 1000"))
            micros = " ".join(f"WHEN abs({number}) < {most} THEN {number} {step}" for most, step in steps)
            days = f"WHEN abs({number}) < 1e6 THEN {number} * {DAY_MICROSECONDS}" * (operand.kind == "date")
            source.workspace.duck.execute(
                f"UPDATE {source.table} SET {operand.column} = make_timestamp(CASE {days} {micros} END::BIGINT) "
                f"WHERE regexp_full_match({operand.column}, '-?[0-9]{{1,19}}')"
            )
