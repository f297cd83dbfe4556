"""What the views hold, asked through the SQL door, so that a folder and a server are exported alike."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

from tallystick_ledger.errors import LedgerError, QueryError
from tallystick_ledger.store.ledger import Ledger

WHOLE = "all"

_DATED = {
    **dict.fromkeys(["events", "checkpoints", "measures", "info", "checks", "reads", "versions", "strays"], "received"),
    **dict.fromkeys(["runs", "seals"], "opened"),
}
"""The views with a file for each day of this column. `changed_from` must hold for each."""

_ROWS_AT_ONCE = 40_000
_DAY = 86_400_000_000
_COLUMNS = """
    select table_name, column_name, data_type from duckdb_columns()
    where schema_name = 'main' and table_name in (select view_name from duckdb_views() where not internal)
    order by table_name, column_index
"""
_NOW = "select coalesce(max(position), 0) from kept.positions where name = 'entries'"
_PAST = """
    select concat_ws(' ', count(*), bit_xor(hash(n, received)), (select value from kept.facts where name = 'shape'))
    from (select n, received from entry.event union all select n, received from entry.stray) where n <= $1
"""
# A judgement or a version that replaces another has the same `received`. Naming a job changes all of its run's rows.
_CHANGED_FROM = """
    select min(first)::date from (
        {received}
        union all select min(opened) from entry.progress where n > $1
        union all select min(opened) from entry.seal where n > $1
        union all select '0001-01-01' from entry.erasure where n > $1
        union all select min(received) from (
            select received, unnest(regexp_extract_all(message, 'attachment":"([0-9a-f]+)', 1)) as digest
            from entry.event where exists (from entry.attachment where n > $1)
        ) where digest in (select digest from entry.attachment where n > $1)
    )
""".format(
    received=" union all ".join(
        f'select min(received) as first from entry."{table}" where n > $1'
        for table in ("event", "statement", "check", "read", "version", "stray")
    )
)


class View(NamedTuple):
    name: str
    columns: dict[str, str]
    """JSON is written as text, which every warehouse reads and which keeps every digit."""

    @property
    def dated(self) -> str | None:
        return _DATED.get(self.name)


class Reader:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def views(self) -> list[View]:
        columns: dict[str, dict[str, str]] = defaultdict(dict)
        for view, name, kind in self._rows(_COLUMNS):
            columns[view][name] = kind.replace("JSON", "VARCHAR").replace("HUGEINT", "DECIMAL(38,0)")
        return [View(*item) for item in columns.items()]

    def last_entry(self) -> int:
        return int(self._rows(_NOW)[0][0])

    def past(self, through: int) -> str:
        """It differs for another ledger, for one restored to an earlier time, and for other views."""
        return str(self._rows(_PAST, through)[0][0])

    def changed_from(self, after: int) -> str:
        """The first day whose rows can have been changed by the entries past `after`."""
        return str(self._rows(_CHANGED_FROM, after)[0][0] or date.max)

    def fingerprints(self, view: View, first_day: str) -> dict[str, str]:
        """For each file of the view from that day on, a text that changes when its rows do."""
        figures = "count(*) || ' ' || sum(hash(_row))"
        if view.dated is None:
            return {WHOLE: self._rows(f'select {figures} from "{view.name}" _row')[0][0] or ""}
        where = f"{view.dated} >= $1::timestamp"
        sql = f'select {view.dated}::date, {figures} from "{view.name}" _row where {where} group by 1'
        return {row[0]: row[1] for row in self._rows(sql, first_day)}

    def lines(self, view: View, file: str) -> Iterator[list[list[str]]]:
        """The file's rows as JSON, some at a time."""
        if view.dated is None or file == WHOLE:
            key = "(hash(_row) >> 2)::bigint"
            return self._between(view, key, f"{key} between $1 and $2", 0, 2**62)
        start = (date.fromisoformat(file) - date(1970, 1, 1)).days * _DAY
        where = f"{view.dated} between make_timestamp($1::bigint) and make_timestamp($2::bigint)"
        return self._between(view, f"epoch_us({view.dated})", where, start, start + _DAY - 1)

    def _between(self, view: View, key: str, where: str, low: int, high: int) -> Iterator[list[list[str]]]:
        source = f'from "{view.name}" _row where {where}'
        ((count, low, high),) = self._rows(f"select count(*), min({key}), max({key}) {source}", low, high)
        if not count:
            return
        if count <= _ROWS_AT_ONCE or low == high:
            fields = ", ".join(f'"{name}" := "{name}"::{kind}' for name, kind in view.columns.items())
            try:
                rows = self._rows(f"select to_json(struct_pack({fields})) {source}", low, high)
            except QueryError as error:
                if low == high:
                    raise LedgerError(f"The view {view.name} could not be read: {error}") from None
            else:
                yield rows
                return
        yield from self._between(view, key, where, low, (low + high) // 2)
        yield from self._between(view, key, where, (low + high) // 2 + 1, high)

    def _rows(self, sql: str, *params: Any) -> list[list[Any]]:
        return self._ledger.rows(sql, params)
