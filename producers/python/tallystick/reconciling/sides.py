"""One side of a comparison. Its rows are pulled into the workspace, or stay in their database."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tallystick.measuring import row_sql
from tallystick.measuring.names import Measure
from tallystick.measuring.reading import Results, take
from tallystick.measuring.scan import Scan
from tallystick.reconciling import aligning
from tallystick.reconciling.terms import Leeway
from tallystick.sources.base import Selection, Source
from tallystick.sources.databases.base import Database
from tallystick.sources.operands import STORED, Operand, OperandScan, rows_of, with_fields

_MOST_KEYS_IN_A_CONDITION = 20_000


class Mark(NamedTuple):
    """What a side holds for one key."""

    rows: tuple[int, int] = (0, 0)
    """Their count, and the sum of their hashes."""
    versions: int = 0


class Pulled:
    def __init__(self, source: Source, selection: Selection, keys: int, prefix: str) -> None:
        self.source, self.selection, self.keys, self.prefix = source, selection, keys, prefix
        self.workspace, self.names = source.workspace, selection.columns
        self.table = self._first_rows()
        self.operands = source.operands(self.table, self.names)
        self.is_hashed = False
        """Outside the key, only hashes of values are compared, because the other side sends no more."""

    @property
    def compared(self) -> list[Operand]:
        key, rest = self.operands[: self.keys], self.operands[self.keys :]
        return key + [self._digest(operand) if self.is_hashed else operand for operand in rest]

    def spell(self, places: Collection[int]) -> None:
        """Work out the fields of these columns once, for all the queries that follow."""
        self.operands = [o._replace(spelled=f"{o.column}f") if n in places else o for n, o in enumerate(self.operands)]
        self.table = self._with_fields(self.table)

    def scan(self, only: Collection[int] | None = None, without: Collection[int] = (), table: str = "") -> Scan:
        """`only` and `without` are hashes of keys."""
        where = self._among(only) if only is not None else f"NOT {self._among(without)}"
        named = dict(zip(self.names, self.operands, strict=True))
        return OperandScan(self.workspace.duck, table or self.table, named, where)

    def results(self, measures: Sequence[Measure], only: Collection[int] | None = None) -> Results:
        return take(self.scan(only), measures)

    def narrow(self, hashes: Collection[int]) -> None:
        """Keep only the rows with these keys."""
        self.table, self.is_hashed = self._rows(self.table, self._among(hashes)), True

    def refresh(self, hashes: Collection[int], numbers: Sequence[int] | None) -> None:
        """Read the rows with these keys again. `numbers` are the values of their first column, if all are whole."""
        fresh = self._with_fields(self._fresh_rows(hashes, numbers))
        kept = self._rows(self.table, f"NOT {self._among(hashes)}")
        self.workspace.duck.execute(f"INSERT INTO {kept} FROM {self._rows(fresh, self._among(hashes))}")
        self.workspace.duck.execute(f"DROP TABLE {fresh}; DROP TABLE {self.table}")
        self.table = kept

    def marks(self, hashes: Collection[int]) -> dict[int, Mark]:
        version = f"{self.prefix}{len(self.names)}"
        has_version = version in self.workspace.duck.table(self.table).columns
        key, row = (row_sql.hashed([o.field() for o in part]) for part in (self.compared[: self.keys], self.compared))
        found = self.workspace.fetch(
            f"SELECT {key}, count(*), sum({row}), {f'sum(hash({version}))' if has_version else 0} "
            f"FROM {rows_of(self.table, self.compared)} WHERE {self._among(hashes)} GROUP BY 1"
        )
        return {key: Mark((count, total), versions) for key, count, total, versions in found}

    def numbers(self, hashes: Collection[int]) -> list[int] | None:
        first = self.operands[0]
        if first.kind != "integer" or first.mark != "{}" or len(hashes) > _MOST_KEYS_IN_A_CONDITION:
            return None
        rows = rows_of(self.table, self.operands[: self.keys])
        found = self.workspace.fetch(f"SELECT DISTINCT {first.field()} FROM {rows} WHERE {self._among(hashes)}")
        is_whole = all(text and text.removeprefix("-").isdecimal() for (text,) in found)
        return [int(text) for (text,) in found] if is_whole else None

    def _first_rows(self) -> str:
        table = self.source.load(self.selection, self.prefix)
        self.source.release()
        return table

    def _fresh_rows(self, hashes: Collection[int], numbers: Sequence[int] | None) -> str:
        among = (self.names[0], numbers) if numbers else None
        return self.source.load(self.selection._replace(among=among), self.prefix)

    def _with_fields(self, table: str) -> str:
        if not (spelled := [operand for operand in self.operands if operand.spelled]):
            return table
        fuller = self.workspace.keep(with_fields(table, spelled))
        self.workspace.duck.execute(f"DROP TABLE {table}")
        return fuller

    def _digest(self, operand: Operand) -> Operand:
        field = operand.field().replace(operand.value, f"({operand.sql})")
        return operand.as_text(f"{row_sql.hashed([field])}::VARCHAR", "text", "{}")

    def _among(self, hashes: Collection[int]) -> str:
        return row_sql.is_among([operand.field() for operand in self.operands[: self.keys]], hashes)

    def _rows(self, table: str, where: str) -> str:
        rows = rows_of(table, self.operands[: self.keys])
        return self.workspace.keep(f"SELECT {STORED} FROM {rows} WHERE {where}")


class InDatabase(Pulled):
    """Its table holds only the keys that differ, with a hash of each of their values."""

    source: Database
    _places: Mapping[str, int] = {}
    _leeway = Leeway()

    def take_off(self, places: Mapping[str, int], leeway: Leeway) -> None:
        self._places, self._leeway = places, leeway

    def adjust(self, name: str, sql: str, form: str) -> str:
        return aligning.in_database(self.source.dialect, sql, form, self._places.get(name), self._leeway)

    def scan(self, only: Collection[int] | None = None, without: Collection[int] = (), table: str = "") -> Scan:
        return self.source.scan(self.selection, self.adjust, None if only is None else (self.keys, only))

    def narrow(self, hashes: Collection[int]) -> None:
        self.table, self.is_hashed = self._fresh_rows(hashes, None), True

    def _first_rows(self) -> str:
        """None, but in their types."""
        return self.source.load(self.selection._replace(where="1 = 0"), self.prefix)

    def _fresh_rows(self, hashes: Collection[int], numbers: Sequence[int] | None) -> str:
        return self.source.digests(self.selection, self.adjust, (self.keys, hashes), self.prefix)

    def _digest(self, operand: Operand) -> Operand:
        return Operand.of(operand.column, "VARCHAR")
