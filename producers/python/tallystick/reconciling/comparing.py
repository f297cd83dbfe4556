"""Finding the keys whose rows differ. Whole rows cancel each other, so a key may be null or repeated."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import itemgetter

from tallystick.measuring import row_sql
from tallystick.reconciling.aligning import FLOATS, Way
from tallystick.reconciling.records import CHANGES, Change, Record, Row, record, spelled
from tallystick.sources.operands import NUMBERS, STORED, Operand, rows_of
from tallystick.sources.workspace import Workspace

_MOST_ROWS_OF_A_KEY = 1_000
"""Past this, a record's rows are counted, and its columns are not named."""
_VALUES_A_BATCH = 100_000


class Comparison:
    def __init__(
        self, workspace: Workspace, tables: Sequence[str], ways: Sequence[Way], keys: int, unsettled: Collection[int]
    ) -> None:
        self.workspace, self.ways, self.keys = workspace, ways, keys
        self._key = ", ".join(f"v{n}" for n in range(keys))
        differing = workspace.keep(f"SELECT DISTINCT {self._key} FROM ({_unmatched(tables, ways)})")
        self.tables = [
            workspace.keep(
                f"SELECT {STORED} FROM {_compared(table, ways, side)} AS a "
                f"SEMI JOIN {differing} AS b ON {self._same_key}"
            )
            for side, table in enumerate(tables)
        ]
        """Of each side, all the rows whose keys differ."""
        self._records = workspace.keep(self._classified(unsettled))

    @cached_property
    def counts(self) -> dict[Change, int]:
        found = dict(self.workspace.fetch(f"SELECT change, count(*) FROM {self._records} GROUP BY ALL"))
        return {change: found[n] for n, change in enumerate(CHANGES) if n in found}

    def hashes(self) -> set[int]:
        """Of the keys that differ and are not unsettled."""
        settled = f"SELECT key_hash FROM {self._records} WHERE change <> {CHANGES.index('unsettled')}"
        return {value for (value,) in self.workspace.fetch(settled)}

    @cached_property
    def pairs(self) -> str:
        """A table with both rows of each changed record that has just one on each side."""
        first, second = (self._rows(side) for side in (0, 1))
        once = f"SELECT * FROM {self._records} WHERE change = {CHANGES.index('changed')} AND n = 2"
        changed = f"(SELECT a.* FROM {first} AS a SEMI JOIN ({once}) AS b ON {self._same_key})"
        return self.workspace.keep(f"SELECT {STORED} FROM {changed} AS a JOIN {second} AS b ON {self._same_key}")

    def changes_by_column(self) -> list[int]:
        if not self.counts.get("changed"):
            return [0] * len(self.ways)
        counts = ", ".join("count_if({} IS DISTINCT FROM {})".format(*comparands(way)) for way in self.ways)
        rows = rows_of(self.pairs, [operand for way in self.ways for operand in way])
        return [count or 0 for count in self.workspace.fetch(f"SELECT {counts} FROM {rows}")[0]]

    def records(self, names: Sequence[str], limit: int | None, *, values: bool) -> Iterator[Record]:
        chosen = f"SELECT * FROM {self._records}" + ("" if limit is None else f" WHERE place <= {limit}")
        hashes = ", ".join(f"hash(a.v{n})" for n in range(len(self.ways)))
        sides = []
        for side, sign in enumerate((1, -1)):
            shown = "[" + ", ".join(f"{way[side].column}::VARCHAR" for way in self.ways) + "]" if values else "NULL"
            sides.append(
                f"SELECT place, shown, change, {sign}, [{hashes}], {shown} FROM {self._rows(side)} AS a "
                f"JOIN ({chosen}) AS b ON {self._same_key} WHERE n <= {_MOST_ROWS_OF_A_KEY}"
            )
        crowded = f"SELECT place, shown, change, 0, NULL, NULL FROM ({chosen}) WHERE n > {_MOST_ROWS_OF_A_KEY}"
        are_numbers = [first.kind in NUMBERS for first, _ in self.ways[: self.keys]]
        for _, group in groupby(
            self._streamed(f"{' UNION ALL '.join([*sides, crowded])} ORDER BY place"), itemgetter(0)
        ):
            found = list(group)
            rows = [Row(*row[3:]) for row in found if row[3]]
            yield record(spelled(found[0][1], are_numbers), CHANGES[found[0][2]], rows, names)

    def _streamed(self, query: str) -> Iterator[tuple]:  # type: ignore[type-arg]
        rows = self.workspace.with_room(lambda: self.workspace.duck.execute(query))
        while batch := rows.fetchmany(max(_VALUES_A_BATCH // len(self.ways), 1)):
            yield from batch

    @property
    def _same_key(self) -> str:
        return " AND ".join(f"a.v{n} IS NOT DISTINCT FROM b.v{n}" for n in range(self.keys))

    def _rows(self, side: int) -> str:
        return _compared(self.tables[side], self.ways, side)

    def _classified(self, unsettled: Collection[int]) -> str:
        sides = []
        for side, sign in enumerate((1, -1)):
            key = [way[side] for way in self.ways[: self.keys]]
            shown, key_hash = ", ".join(map(_shown, key)), row_sql.hashed([operand.field() for operand in key])
            sides.append(
                f"SELECT {self._key}, [{shown}] AS shown, {key_hash} AS h, {sign} AS s FROM {self._rows(side)}"
            )
        tests: dict[Change, str] = {
            "unsettled": f"key_hash IN ({', '.join(map(str, unsettled))})" if unsettled else "false",
            "missing": "sum(s) > 0",
            "extra": "max(s) < 0",
            "duplicated": "sum(s) < 0",
            "changed": "true",
        }
        change = " ".join(f"WHEN {test} THEN {CHANGES.index(name)}" for name, test in tests.items())
        grouped = (
            f"SELECT {self._key}, arg_max(shown, s) AS shown, min(h) AS key_hash, count(*) AS n, "
            f"CASE {change} END AS change FROM ({' UNION ALL '.join(sides)}) GROUP BY {self._key}"
        )
        order = ", ".join(f"try_cast(shown[{n}] AS DOUBLE), shown[{n}]" for n in range(1, self.keys + 1))
        return f"SELECT *, row_number() OVER (ORDER BY change, {order}) AS place FROM ({grouped})"


def needs_fields(way: Way) -> bool:
    first, second = way
    return first.type != second.type or first.is_read or second.is_read or first.type.endswith("_NS")


def comparands(way: Way) -> tuple[str, str]:
    """SQL that is equal just where the fields' texts are. Values of one type need no text for that."""
    first, second = way
    if needs_fields(way):
        return first.field(), second.field()
    if first.kind in FLOATS:
        return f"nullif({first.value}, 'NaN'::{first.type})", f"nullif({second.value}, 'NaN'::{first.type})"
    return first.value, second.value


def best(workspace: Workspace, tables: Sequence[str], key: Sequence[Way], ways: Sequence[Way]) -> Way:
    """The way under which the fewest rows differ, or the first of those."""
    if len(ways) == 1:
        return ways[0]
    counts: list[int] = []
    for way in ways:
        counts += workspace.fetch(f"SELECT count(*) FROM ({_unmatched(tables, [*key, way])})")[0]
        if not counts[-1]:
            break
    return ways[counts.index(min(counts))]


def _compared(table: str, ways: Sequence[Way], side: int) -> str:
    values = ", ".join(f"{comparands(way)[side]} AS v{n}" for n, way in enumerate(ways))
    return f"(SELECT *, {values} FROM {rows_of(table, [way[side] for way in ways])})"


def _unmatched(tables: Sequence[str], ways: Sequence[Way]) -> str:
    values = ", ".join(f"v{n}" for n in range(len(ways)))
    sides = (
        f"SELECT {values}, {sign} AS s FROM {_compared(tables[side], ways, side)}" for side, sign in enumerate((1, -1))
    )
    return f"SELECT {values} FROM ({' UNION ALL '.join(sides)}) GROUP BY {values} HAVING sum(s) <> 0"


def _shown(key: Operand) -> str:
    """A number as its value is spelled, whatever its type's scale."""
    text = f"{key.value}::VARCHAR"
    return f"if(regexp_full_match({key.field()}, '-?[0-9.]+'), {key.field()}, {text})" if key.kind in NUMBERS else text
