"""Stored entries as the lines of JSON that the logs commit to, and the digests of those lines.

A line has `entry` first, then every column but `n` in the order of their names. Nulls are left out, so a column that a
later release adds changes no earlier line. A digest is the line's RFC 9162 leaf hash.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from tallystick_ledger.errors import LedgerError, QueryError
from tallystick_ledger.store.ledger import Ledger

PAGE = 50_000
"""How many entries are read at once."""

OF_A_RUN = {"event": "true", "check": "scope = 'run'"}
"""The entries that a seal's leaf holds besides the seal, in this order."""

ERASABLE = (
    "attachment",
    "event",
    "seal",
    "progress",
    "records",
    "alert",
    "failure",
    "trust",
    "stream",
    "span",
    "stray",
)
"""The tables whose entries a redaction may change."""

_COLUMNS = """
    select table_name, column_name, data_type from duckdb_columns()
    where database_name = current_database() and schema_name = 'entry' and column_name != 'n' order by all
"""
# Progress is replaced as a run goes on, so it is in neither log.
NOT_IN_THE_JOURNAL = ("seal", "event", "progress")


class Sealed(NamedTuple):
    n: int
    run: str | None
    leaf: bytes
    """The digests of the seal, its events and its checks."""
    root: str | None
    hashes: str
    """Those of its events, parted by spaces."""


class EntryLines:
    def __init__(self, source: Ledger) -> None:
        self.rows = source.rows
        fields = defaultdict(list)
        for table, name, kind in self.rows(_COLUMNS):
            value = f"""strftime("{name}", '%Y-%m-%dT%H:%M:%S.%fZ')""" if kind == "TIMESTAMP" else f'"{name}"'
            fields[table].append(f"""',"{name}":' || to_json({value})""")
        self.line = {
            table: f"""concat('{{"entry":"{"event" if table == "statement" else table}"', {", ".join(parts)}, '}}')"""
            for table, parts in fields.items()
        }
        """For each table, the SQL for a row's line."""
        self.journal = {
            table: "scope is distinct from 'run'" if table == "check" else "true"
            for table in self.line
            if table not in NOT_IN_THE_JOURNAL
        }
        """For each table, the condition for the rows that the journal holds."""

    def between(self, sql: str, after: int, through: int, *params: Any) -> Iterator[list[Any]]:
        """Run a query on `n > $1 and n <= $2`, in halves for as long as the result is over a limit."""
        try:
            rows = self.rows(sql, [after, through, *params])
        except QueryError as error:
            if through - after <= 1:
                raise LedgerError(f"Entry {through:,} could not be read: {error}") from None
        else:
            yield from rows
            return
        yield from self.between(sql, after, (after + through) // 2, *params)
        yield from self.between(sql, (after + through) // 2, through, *params)

    def of(self, table: str, after: int, through: int, where: str = "true", *params: Any) -> Iterator[list[Any]]:
        """Each row's `n` and line, in order. The condition's parameters start at $3."""
        sql = f'select n, {self.line[table]} from entry."{table}" where n > $1 and n <= $2 and ({where}) order by n'
        return self.between(sql, after, through, *params)

    def journal_digests(self, after: int, through: int) -> Iterator[tuple[int, str, bytes]]:
        sql = " union all ".join(
            f"select n, '{table}', _digest from {self._logged(table, f'n > $1 and n <= $2 and {where}')}"
            for table, where in self.journal.items()
        )
        for n, table, digest in self.between(f"{sql} order by 1, 3", after, through):
            yield n, table, bytes.fromhex(digest)

    def reach(self, after: int, through: int) -> dict[int, tuple[int, int]]:
        """For each page of seals, the least and greatest `n` of their runs' entries, so that no page scans them all."""
        seals = f"select run, opened, (n - 1) // {PAGE} as page from entry.seal where n > $1 and n <= $2"
        # Looking only at recent entries keeps an update cheap. A verification starts from 0, and looks at all.
        recent = "and received >= (select min(opened) from seals)" if after else ""
        members = " union all ".join(
            f'select run, n from entry."{table}" where {where} and n <= $2 {recent}'
            for table, where in OF_A_RUN.items()
        )
        sql = f"with seals as ({seals}) select page, min(n), max(n) from ({members}) join seals using (run) group by 1"
        return {page: (least, most) for page, least, most in self.rows(sql, [after, through])}

    def seals(self, after: int, through: int, reach: dict[int, tuple[int, int]]) -> Iterator[Sealed]:
        """Within one page."""
        theirs = "n between $3 and $4 and run in (select run from entry.seal where n > $1 and n <= $2)"
        sql = f"""
            select n, run, concat(_digest, _events, _checks), root, coalesce(_hashes, '')
            from {self._logged("seal", "n > $1 and n <= $2")}
            left join (
                select run, string_agg(_digest, '' order by n, id) as _events,
                    string_agg(hash, ' ') as _hashes
                from {self._logged("event", theirs)} group by run
            ) using (run)
            left join (
                select run, string_agg({self._digest("check")}, '' order by n, id) as _checks
                from entry.check where {theirs} and {OF_A_RUN["check"]} group by run
            ) using (run)
            order by n
        """
        for n, run, leaf, root, hashes in self.between(sql, after, through, *reach.get(after // PAGE, (0, 0))):
            yield Sealed(n, run, bytes.fromhex(leaf), root, hashes)

    def logged(self, after: int, through: int) -> list[int]:
        """The numbers of the entries that have a leaf of their own."""
        sql = " union all ".join(
            f'select n from entry."{table}" where n > $1 and n <= $2 and {where}'
            for table, where in {"seal": "true", **self.journal}.items()
        )
        return [n for (n,) in self.rows(f"{sql} order by n", [after, through])]

    def digests(self, table: str, numbers: list[int]) -> dict[int, str]:
        """Of the lines as they now stand."""
        sql = f'select n, {self._digest(table)} from entry."{table}" where n in (select unnest($1::json::bigint[]))'
        return dict(self.rows(sql, [str(numbers)]))

    def _logged(self, table: str, where: str) -> str:
        """The rows, with the `_digest` that the logs know each by: for an erased one, that of its original."""
        rows = f'select *, {self._digest(table)} as _now from entry."{table}" where {where}'
        if table not in ERASABLE:
            return f"(select *, _now as _digest from ({rows}))"
        erased = "select target as n, digest as _now, original as _was from entry.erasure"
        return f"(select *, coalesce(_was, _now) as _digest from ({rows}) left join ({erased}) using (n, _now))"

    def _digest(self, table: str) -> str:
        return f"sha256(chr(0) || {self.line[table]})"


def pages(after: int, through: int) -> Iterator[tuple[int, int]]:
    while after < through:
        end = min((after // PAGE + 1) * PAGE, through)
        yield after, end
        after = end
