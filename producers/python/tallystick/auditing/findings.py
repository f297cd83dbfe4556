"""Which records did not arrive as they were sent. Each is held against its own rows, so no copy can hide a loss."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from tallystick.auditing.sides import Sides
from tallystick.measuring import row_sql
from tallystick.reconciling.records import CHANGES, Change, Record, Row, record, spelled
from tallystick.reconciling.sides import Pulled
from tallystick.sources.kafka.records import Kind
from tallystick.sources.kafka.source import ABOUT, RecordSource, TopicSource
from tallystick.sources.kafka.values import UNAVAILABLE
from tallystick.sources.operands import NUMBERS, rows_of
from tallystick_schemas.spans import Range

REPEATED = "its key is in more than one record, so pass --position, or --latest if the target keeps the last"

_ROWS_A_FETCH = 5_000
_ROWS_OF_A_RECORD = 10


class Finding(NamedTuple):
    partition: int
    offset: int
    change: Change | None
    unchecked: str | None
    key: str
    key_hash: int
    copies: int
    rows: int
    fingerprint: int
    """These two are what it adds to the target's figures, against the source's."""


class Findings:
    """`ahead` gives the records past the batch. It is called only if one of them could explain a difference."""

    def __init__(
        self,
        batch: RecordSource,
        sides: Sides,
        ranges: Mapping[int, Range],
        ahead: Callable[[], RecordSource],
        *,
        keeps_history: bool,
    ) -> None:
        self.sides, self.workspace = sides, batch.workspace
        self._batch, self._ranges, self._ahead = batch, ranges, ahead
        keep = self.workspace.keep
        self.ours, self.theirs = keep(self._hashed(sides.source)), keep(self._hashed(sides.target))
        wanted = self.theirs if sides.by_position else f"{self.theirs} SEMI JOIN {self.ours} USING (id)"
        signed = f"SELECT id, h, 1 AS s FROM {self.ours} WHERE kind = 0 UNION ALL SELECT id, h, -1 FROM {wanted}"
        self._differing = keep(f"SELECT DISTINCT id FROM ({signed}) GROUP BY id, h HAVING sum(s) <> 0")
        self._found = keep(
            "SELECT p, o, NULL::VARCHAR AS change, k AS unchecked, NULL::VARCHAR AS id, NULL::VARCHAR AS k, "
            "0::BIGINT AS copies, 0::BIGINT AS n, 0::HUGEINT AS h "
            f"FROM {batch.records.table} WHERE kind = {Kind.UNREADABLE:d}"
        )
        self._run(f"UPDATE {self._found} SET unchecked = 'its value is ' || unchecked")
        if sides.is_latest:
            self._run(
                f"INSERT INTO {self._found} BY NAME SELECT p, o, 'it is a tombstone whose key cannot be read' "
                f"AS unchecked FROM {batch.records.table} WHERE kind = {Kind.EMPTY:d} AND k IS NOT NULL"
            )
        if self.workspace.fetch(f"FROM {self._differing} LIMIT 1"):
            self._classify(keeps_history=keeps_history)
            if sides.by_position:
                self._add_extras()
            else:
                self._allow_for_later_records()

    @property
    def differ(self) -> bool:
        return bool(self.workspace.fetch(f"FROM {self._found} WHERE change IS NOT NULL LIMIT 1"))

    def add_rows_of_no_record(self) -> int:
        """Once the whole topic and the whole target have been read. Return how many there are."""
        strangers = f"FROM {self.theirs} ANTI JOIN {self.ours} USING (id)"
        if not self.workspace.fetch(f"{strangers} LIMIT 1"):
            return 0
        source = self.sides.source
        known = [one.load(source.selection._replace(where=None), "s") for one in (self._batch, self._ahead())]
        ids = " UNION ALL ".join(f"SELECT id FROM ({self._hashed(source, table)})" for table in known)
        extra = self.workspace.keep(f"SELECT DISTINCT id FROM ({strangers}) ANTI JOIN ({ids}) USING (id)")
        self._run(f"INSERT INTO {self._found} BY NAME SELECT id, 'extra' AS change FROM {extra}")
        ((count,),) = self.workspace.fetch(f"INSERT INTO {self._differing} FROM {extra}")
        vars(self).pop("_details", None)
        return int(count)

    def counts(self) -> dict[Change, int]:
        found = dict(self.workspace.fetch(f"SELECT change, count(*) FROM {self._found} GROUP BY ALL"))
        return {change: found[change] for change in CHANGES if change in found}

    def __iter__(self) -> Iterator[Finding]:
        """In the order of their offsets."""
        if not self.workspace.fetch(f"FROM {self._found} LIMIT 1"):
            return
        key_hash = "coalesce(a.key_hash, b.key_hash, 0)"
        for p, o, change, unchecked, shown, *rest in self._streamed(
            f"SELECT f.p, f.o, change, unchecked, coalesce(a.shown, b.shown), {key_hash}, coalesce(copies, 0), "
            f"coalesce(n, 0), coalesce(f.h, 0) FROM {self._found} AS f {self._with_keys} "
            "WHERE f.o IS NOT NULL ORDER BY 1, 2"
        ):
            yield Finding(p, o, change, unchecked, self._spelled(shown), *rest)

    def records(self, limit: int | None, *, values: bool) -> Iterator[Record]:
        order = " ".join(f"WHEN '{change}' THEN {place}" for place, change in enumerate(CHANGES))
        for change, shown, source, target in self._streamed(
            f"SELECT change, coalesce(a.shown, b.shown), if(a.kind = 0, [a.f, a.texts], NULL), b.rows "
            f"FROM {self._found} AS f {self._with_keys} WHERE change IS NOT NULL "
            f"ORDER BY CASE change {order} END, f.p, f.o, f.id" + ("" if limit is None else f" LIMIT {limit}")
        ):
            found = [(1, source)] * bool(source) + [(-1, row) for row in target or ()]
            rows = [Row(sign, list(map(hash, fields)), texts if values else None) for sign, (fields, texts) in found]
            yield record(self._spelled(shown), change, rows, self.sides.columns.names(0))

    def forget_what_arrived(self, target: TopicSource) -> None:
        """Or a topic that is followed would be kept whole."""
        arrived = f"SELECT (p, o) FROM {self.theirs} SEMI JOIN {self.ours} USING (id)"
        target.records.forget(f"(p, o) IN ({arrived})")

    def _classify(self, *, keeps_history: bool) -> None:
        """With `keeps_history`, the target may hold a key's earlier rows beside its latest."""
        ours, theirs = self._details
        unsent = row_sql.literal(f"{len(UNAVAILABLE)}:{UNAVAILABLE}")
        is_same = (
            "a.h = b.h OR list_bool_and(list_transform(list_zip(a.f, b.f), "
            f"lambda pair: pair[1] IS NOT DISTINCT FROM pair[2] OR pair[1] IS NOT DISTINCT FROM {unsent}))"
        )
        # Rows that are alike are joined as one, so the cost stays linear if a key is repeated very often.
        repeats = f"SELECT *, count(*) OVER (PARTITION BY id) AS repeats FROM {ours}"
        single = (
            f"SELECT a.p, a.o, sum(b.n) FILTER ({is_same}) AS same, min(b.h) FILTER (NOT ({is_same})) AS other "
            f"FROM ({repeats}) AS a JOIN (SELECT id, h, f, count(*) AS n FROM {theirs} GROUP BY ALL) AS b USING (id) "
            "WHERE repeats = 1 GROUP BY ALL"
        )
        is_history = str(keeps_history).lower()
        change = f"""CASE
            WHEN kind = {Kind.DELETION:d} THEN if(is_there AND NOT {is_history}, 'extra', NULL)
            WHEN NOT is_there THEN 'missing'
            WHEN repeats > 1 THEN 'repeated'
            WHEN same IS NULL OR (other IS NOT NULL AND NOT {is_history}) THEN 'changed'
            WHEN same > 1 AND NOT {is_history} THEN 'duplicated' END"""
        self._run(f"""
            INSERT INTO {self._found} BY NAME
            SELECT p, o, id, k, nullif(change, 'repeated') AS change,
                   if(change = 'repeated', '{REPEATED}', NULL) AS unchecked,
                   if(change = 'duplicated', same - 1, 0) AS copies,
                   CASE change WHEN 'missing' THEN -1 WHEN 'extra' THEN 1 ELSE 0 END AS n,
                   CASE change WHEN 'missing' THEN -h::HUGEINT WHEN 'changed' THEN other::HUGEINT - h
                               WHEN 'extra' THEN coalesce(other, h) ELSE 0 END AS h
            FROM (
                SELECT *, {change} AS change FROM (
                    SELECT *, id IN (SELECT id FROM {theirs}) AS is_there
                    FROM ({repeats}) LEFT JOIN ({single}) USING (p, o)
                )
            ) WHERE change IS NOT NULL""")

    def _add_extras(self) -> None:
        """Rows at offsets that hold no record, such as those of an aborted transaction."""
        if self._batch.topic.compaction_lag is not None:
            return
        within = " OR ".join(f"p = {n} AND o >= {a} AND o < {b}" for n, (a, b) in self._ranges.items())
        placed = f"SELECT id, h, try_cast(f[1] AS BIGINT) AS p, try_cast(f[2] AS BIGINT) AS o FROM {self._details[1]}"
        self._run(
            f"INSERT INTO {self._found} BY NAME SELECT p, o, id, 'extra' AS change, 1 AS n, min(h) AS h "
            f"FROM ({placed}) ANTI JOIN {self._batch.records.table} USING (p, o) WHERE {within} GROUP BY ALL"
        )

    def _allow_for_later_records(self) -> None:
        """The target can be ahead of the commit, and so hold what a later record of the same key made."""
        doubtful = "change IS NOT NULL" if self.sides.is_latest else "change IN ('changed', 'duplicated')"
        if not self.workspace.fetch(f"FROM {self._found} WHERE {doubtful} LIMIT 1"):
            return
        ahead = self._ahead()
        later = f"SELECT {ahead.identity} AS k, p, t FROM {ahead.records.table} WHERE kind <> {Kind.UNREADABLE:d}"
        replaced = self.workspace.keep(
            f"SELECT a.p, a.o FROM (FROM {self.ours} SEMI JOIN (FROM {self._found} WHERE {doubtful}) USING (p, o)) "
            f"AS a SEMI JOIN ({later}) AS b ON a.k = b.k AND (a.p = b.p OR a.t <= b.t)"
        )
        these = f"WHERE (p, o) IN (SELECT (p, o) FROM {replaced})"
        if self.sides.is_latest:
            self._run(f"DELETE FROM {self._found} {these}; DELETE FROM {self.ours} {these}")
        else:
            self._run(
                f"UPDATE {self._found} SET change = NULL, unchecked = '{REPEATED}', copies = 0, n = 0, h = 0 {these}"
            )

    def _hashed(self, side: Pulled, table: str = "", more: str = "") -> str:
        """`id` finds a record's rows, and `h` is a row's part of the fingerprint."""
        fields = ", ".join(f"{operand.field()} AS f{n}" for n, operand in enumerate(side.operands))
        names = [f"f{n}" for n in range(len(side.operands))]
        about = ABOUT if side.selection.with_version else ()
        listed = "".join(f", {side.prefix}{len(names) + n} AS {name}" for n, name in enumerate(about))
        return (
            f"SELECT {row_sql.joined(names[: self.sides.identity])} AS id, {row_sql.hashed(names)} AS h{listed}{more} "
            f"FROM (SELECT *, {fields} FROM {rows_of(table or side.table, side.operands)})"
        )

    @cached_property
    def _details(self) -> list[str]:
        """Of each side, the rows that differ, with their fields."""
        tables = []
        for side in (self.sides.source, self.sides.target):
            fields = ", ".join(f"f{n}" for n in range(len(side.operands)))
            texts = ", ".join(f"{operand.column}::VARCHAR" for operand in side.operands)
            key_hash = row_sql.hashed([f"f{n}" for n in self.sides.key])
            shown = ", ".join(f"{side.operands[n].column}::VARCHAR" for n in self.sides.key)
            more = f", [{fields}] AS f, [{texts}] AS texts, {key_hash} AS key_hash, [{shown}] AS shown"
            rows = f"FROM ({self._hashed(side, more=more)}) SEMI JOIN {self._differing} USING (id)"
            tables.append(self.workspace.keep(rows))
        return tables

    @property
    def _with_keys(self) -> str:
        ours, theirs = self._details
        rows = f"min_by([f, texts], h, {_ROWS_OF_A_RECORD})"
        grouped = f"SELECT id, min(shown) AS shown, min(key_hash) AS key_hash, {rows} AS rows FROM {theirs} GROUP BY id"
        return f"LEFT JOIN {ours} AS a ON a.p = f.p AND a.o = f.o LEFT JOIN ({grouped}) AS b ON b.id = f.id"

    def _spelled(self, shown: list[str | None] | None) -> str:
        are_numbers = [self.sides.source.operands[n].kind in NUMBERS for n in self.sides.key]
        return "" if shown is None else spelled(shown, are_numbers)

    def _run(self, statement: str) -> None:
        self.workspace.duck.execute(statement)

    def _streamed(self, query: str) -> Iterator[tuple[Any, ...]]:
        rows = self.workspace.duck.execute(query)
        while some := rows.fetchmany(_ROWS_A_FETCH):
            yield from some
