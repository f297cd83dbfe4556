"""A source of rows. To add one, subclass `Source` or `RelationSource`, and name it in `opening`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from duckdb import DuckDBPyRelation, OutOfMemoryException

from tallystick.errors import MeasureError, SourceError
from tallystick.measuring.row_sql import quoted
from tallystick.sources import operands
from tallystick.sources.operands import Held, Operand
from tallystick.sources.workspace import Workspace, failure
from tallystick_schemas.extras import MissingPackage


class Selection(NamedTuple):
    columns: Sequence[str]
    where: str | None = None
    """A condition in the source's own SQL."""
    aliases: Mapping[str, str] = {}
    """More names that the condition may use, and the columns that they stand for."""
    among: tuple[str, Sequence[int]] | None = None
    """Only rows with one of these numbers in this column are needed. A source may send the others too."""
    with_version: bool = False
    """Add a last column that every write to a row changes, if the source has one."""


class Source(ABC):
    def __init__(self, label: str, workspace: Workspace) -> None:
        self.label, self.workspace = label, workspace

    @abstractmethod
    def _columns(self) -> list[str]: ...

    @abstractmethod
    def _rows(self, selection: Selection) -> AbstractContextManager[DuckDBPyRelation]:
        """A relation of the workspace, with the columns in the selection's order. It is read once."""

    def held(self, column: str) -> Held | None:
        """What a column that was loaded as text stands for, if not for text."""
        return None

    def plain_number(self, text: str, column: str) -> str:
        """The SQL of a number in its plain spelling."""
        return text

    def keyed_by(self, columns: Sequence[str]) -> None:  # noqa: B027
        """A log of changes needs the key to tell which row a record replaces."""

    def release(self) -> None:  # noqa: B027
        """End the connection and its snapshot. The next read starts anew."""

    def columns(self) -> list[str]:
        with self.guarded():
            return self._columns()

    def load(self, selection: Selection, prefix: str) -> str:
        """Copy the rows to a table of the workspace, whose columns are the prefix and a number."""
        self.workspace.progress(f"Reading {self.label}")
        self.workspace.make_room(len(selection.columns))

        def attempt() -> str:
            try:
                with self._rows(selection) as rows:
                    return self.workspace.keep(numbered(rows, prefix))
            except OutOfMemoryException:
                self.release()  # Its connection is in the middle of the rows.
                raise

        with self.guarded():
            return self.workspace.with_room(attempt)

    def operands(self, table: str, columns: Sequence[str]) -> list[Operand]:
        loaded = self.workspace.duck.table(table)
        stored = zip(columns, loaded.columns, loaded.types, strict=False)
        return [Operand.of(sql, str(type), self.held(name), self.plain_number(sql, name)) for name, sql, type in stored]

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Each driver has errors of its own, and their text may hold a password."""
        try:
            yield
        except (MeasureError, MissingPackage):
            raise
        except Exception as error:
            problem = failure(f"Cannot read {self.label}", error)
        else:
            return
        raise SourceError(self.explained(str(problem)))

    def explained(self, problem: str) -> str:
        return problem


class RelationSource(Source):
    """Rows that DuckDB reads by itself, so a condition is in its SQL."""

    @abstractmethod
    def _relation(self, columns: Sequence[str]) -> AbstractContextManager[DuckDBPyRelation]:
        """With just these columns, in this order."""

    @contextmanager
    def _rows(self, selection: Selection) -> Iterator[DuckDBPyRelation]:
        wanted, where = list(selection.columns), selection.where
        names = {name: name for name in self._columns()} | dict(selection.aliases) if where else {}
        named = {name: column for name, column in names.items() if quoted(name)[1:-1].lower() in (where or "").lower()}
        read = list(dict.fromkeys([*wanted, *named.values()]))
        with self._relation(read) as relation:
            rows = numbered(relation, "tallystick_")
            if where:
                typed = [
                    f"{self._for_condition(rows, read.index(column), column)} AS {quoted(name)}"
                    for name, column in named.items()
                ]
                rows = rows.project(", ".join(["*", *typed])).filter(where)
            yield rows.project(", ".join(rows.columns[: len(wanted)]))

    def _for_condition(self, rows: DuckDBPyRelation, place: int, name: str) -> str:
        sql = rows.columns[place]
        operand = Operand.of(sql, str(rows.types[place]), self.held(name), self.plain_number(sql, name))
        if operand.kind == "untyped":
            operand = operand.read_as(*operands.guesses(rows, [operand]))
        return operand.for_condition()


def numbered(rows: DuckDBPyRelation, prefix: str) -> DuckDBPyRelation:
    """By their places, because DuckDB cannot tell `amt` from `AMT`."""
    return rows.project(", ".join(f"#{place + 1} AS {prefix}{place}" for place in range(len(rows.columns))))
