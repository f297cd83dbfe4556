"""Files as a side of a comparison."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from duckdb import DuckDBPyRelation

from tallystick.sources.base import RelationSource
from tallystick.sources.files import amounts
from tallystick.sources.files.measuring import Files
from tallystick.sources.files.options import Options
from tallystick.sources.operands import Held
from tallystick.sources.workspace import Workspace


class FileSource(RelationSource):
    def __init__(self, name: str, options: Options, workspace: Workspace) -> None:
        super().__init__(name, workspace)
        self._options = options

    @cached_property
    def files(self) -> Files:
        scratch = self.workspace.new_path()
        scratch.mkdir()
        return Files([self.label], self._options, self.workspace.note, scratch, self.workspace.duck)

    def held(self, column: str) -> Held | None:
        return self._told(column) or ("json" if column in self._documents else "untyped" if self._is_text else None)

    def plain_number(self, text: str, column: str) -> str:
        """A zero in front makes a code of a number, unless the user says that it is one."""
        number = amounts.undressed(text, self._options.decimal) if self._options.decimal else text
        return rf"regexp_replace({number}, '^(-?)0+([0-9])', '\1\2')" if self._told(column) else number

    def _told(self, column: str) -> Held | None:
        return {name.lower(): type for name, type in self._options.types.items()}.get(column.lower())

    def release(self) -> None:
        vars(self).pop("_all", None)
        if self.label != "-":
            vars(self).pop("files", None)

    @cached_property
    def _all(self) -> DuckDBPyRelation | None:
        self.workspace.progress(f"Reading {self.label}")
        rows = self.workspace.with_room(lambda: self.files.rows(self.workspace.make_room))
        if rows is not None and self._ends_in_a_separator(rows):
            rows = rows.project(", ".join(f"#{place}" for place in range(1, len(rows.columns))))
        self._is_text = rows is None or self.files.format != "parquet"
        self._documents = self.files.documents or set()
        return rows

    def _ends_in_a_separator(self, rows: DuckDBPyRelation) -> bool:
        """Then the last column has no name and no values."""
        width = len(rows.columns)
        if self.files.format != "csv" or not self._options.csv.has_header or width == 1:
            return False
        return rows.columns[-1] == f"column{width}" and not rows.filter(f"#{width} <> ''").limit(1).fetchall()

    def _columns(self) -> list[str]:
        return [] if self._all is None else self._all.columns

    @contextmanager
    def _relation(self, columns: Sequence[str]) -> Iterator[DuckDBPyRelation]:
        if self._all is None:
            yield self.workspace.duck.sql(f"SELECT {', '.join(['NULL::VARCHAR'] * len(columns))} LIMIT 0")
        else:
            names = self._all.columns
            yield self._all.project(", ".join(f"#{names.index(name) + 1}" for name in columns))
