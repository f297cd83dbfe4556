"""A DuckDB file. It is attached only while it is read, because that keeps every writer out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from duckdb import DuckDBPyRelation

from tallystick.measuring.row_sql import literal, quoted
from tallystick.sources.base import RelationSource
from tallystick.sources.databases.base import UrlSource


class DuckDBTable(UrlSource, RelationSource):
    def _columns(self) -> list[str]:
        with self._attached() as table:
            return table.columns

    @contextmanager
    def _relation(self, columns: Sequence[str]) -> Iterator[DuckDBPyRelation]:
        with self._attached() as table:
            types = dict(zip(table.columns, table.types, strict=True))
            # A column's collation would follow it into the workspace, and make `a` equal to `A`.
            plain = (quoted(name) + ' COLLATE "binary"' * (str(types[name]) == "VARCHAR") for name in columns)
            yield table.project(", ".join(plain))

    @contextmanager
    def _attached(self) -> Iterator[DuckDBPyRelation]:
        """Under the name that its own views may use for it."""
        duck, file = self.workspace.duck, self.url.file
        stem = file.name.partition(".")[0]
        name = quoted("source" if stem.lower() in ("", "main", "temp", "system", "memory") else stem)
        duck.execute(f"ATTACH {literal(str(file))} AS {name} (READ_ONLY, TYPE duckdb)")
        try:
            yield duck.sql(f"FROM {'.'.join([name, *map(quoted, ('main', *self.table)[-2:])])}")
        finally:
            duck.execute(f"DETACH {name}")
