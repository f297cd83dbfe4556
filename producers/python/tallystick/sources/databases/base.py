"""A database server, which can send its rows or measure them where they lie."""

import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from duckdb import DuckDBPyRelation

from tallystick.sources.base import Selection, Source, numbered
from tallystick.sources.locations import Url
from tallystick.sources.operands import Held, Operand, OperandScan
from tallystick.sources.sql.dialect import Dialect
from tallystick.sources.sql.scan import DatabaseScan, Typed
from tallystick.sources.workspace import Workspace

Adjust = Callable[[str, str, str], str]
"""From a column's name, its SQL and its form to the SQL that is measured."""

_ADVICE = {
    "password|access denied|authentication": "Check the user and the password.",
    "does not exist|doesn't exist|unknown (table|database)|no such table": "Check the names, and their case.",
    "refused|timed out|timeout expired|translate host|name or service": "Check the host and the port.",
    "closed the connection|lost connection|terminating connection|connection (reset|broken)|gone away|eof detected": (
        "The connection dropped, so nothing was compared. Run it again."
    ),
}


class Declared(NamedTuple):
    """How a type is read. Each template has the step before it as `{0}`."""

    form: str
    value: str = "{0}"
    """The plain value, with null for NaN."""
    sent: str = "{0}"
    """What the driver can carry without loss."""
    local: str = "{0}"
    """In DuckDB's SQL, the value again."""
    held: Held | None = None
    type: str = ""


TEXT = Declared("text")


class UrlSource(Source):
    def __init__(self, url: Url, workspace: Workspace) -> None:
        super().__init__(str(url), workspace)
        self.url, self.table = url, url.table

    def explained(self, problem: str) -> str:
        advice = next((text for sign, text in _ADVICE.items() if re.search(f"(?i){sign}", problem)), "")
        start, _, reason = problem.partition(f"{self.label}: ")
        return f"{start}{self.label}: {self.url.hiding(reason).rstrip('. ')}. {advice}".rstrip()


class Database(UrlSource):
    dialect: Dialect
    hashes_quickly = False
    """It takes a fingerprint for less than it costs to send the rows."""
    version: str | None = None
    """SQL that every write to a row changes."""

    @abstractmethod
    def _describe(self) -> dict[str, Declared]: ...

    @abstractmethod
    def _fetch(self, query: str) -> Sequence[Sequence[Any]]: ...

    @abstractmethod
    def _pull(self, query: str, width: int) -> AbstractContextManager[DuckDBPyRelation]: ...

    @cached_property
    def declared(self) -> dict[str, Declared]:
        with self.guarded():
            return self._describe()

    def held(self, column: str) -> Held | None:
        return self.declared[column].held

    def fetch(self, query: str) -> Sequence[Sequence[Any]]:
        with self.guarded():
            return self._fetch(query)

    def scan(
        self, selection: Selection, adjust: Adjust | None = None, keys: tuple[int, Collection[int]] | None = None
    ) -> DatabaseScan:
        """`keys` is how many of the first columns are the key, and the hashes of the keys that are wanted."""
        self.workspace.progress(f"Measuring {self.label}")
        rows, columns = self._adjusted(selection, adjust, keys)
        declared = {typed: self.declared[name] for name, typed in columns.items()}

        def pull(answers: str, like: Mapping[str, Typed | None]) -> OperandScan:
            sent = {name: declared[typed] if typed else TEXT for name, typed in like.items()}
            table = self._kept(list(sent.items()), answers, "c")
            kept = self.workspace.duck.table(table)
            stored = zip(sent.items(), kept.columns, kept.types, strict=True)
            named = {name: Operand.of(sql, str(type), how.held) for (name, how), sql, type in stored}
            return OperandScan(self.workspace.duck, table, named)

        return DatabaseScan(self.dialect, rows, columns, self.fetch, pull)

    def digests(self, selection: Selection, adjust: Adjust, keys: tuple[int, Collection[int]], prefix: str) -> str:
        """As `load`, for the rows with these keys, and with a hash in place of each value outside the key."""
        rows, columns = self._adjusted(selection, adjust, keys)
        dialect, typed = self.dialect, list(columns.items())
        sent = [(column.sql, self.declared[name]) for name, column in typed[: keys[0]]]
        sent += [(dialect.text(dialect.hashed([dialect.field(c.sql, c.form)])), TEXT) for _, c in typed[keys[0] :]]
        return self._kept(sent + self._version(selection), rows, prefix)

    def _columns(self) -> list[str]:
        return list(self.declared)

    def _rows(self, selection: Selection) -> AbstractContextManager[DuckDBPyRelation]:
        rows, columns = self._adjusted(selection, None, None)
        sent = [(column.sql, self.declared[name]) for name, column in columns.items()]
        return self._received(sent + self._version(selection), rows)

    def _from(self) -> str:
        return ".".join(map(self.dialect.quoted, self.table))

    def _version(self, selection: Selection) -> list[tuple[str, Declared]]:
        return [("tallystick_version", TEXT)] if selection.with_version and self.version else []

    def _adjusted(
        self, selection: Selection, adjust: Adjust | None, keys: tuple[int, Collection[int]] | None
    ) -> tuple[str, Mapping[str, Typed]]:
        """What can follow FROM, and its columns. Past this point no SQL holds a name of the user's."""
        quoted, columns, values = self.dialect.quoted, {}, ["1 AS tallystick_row"]
        for place, name in enumerate(selection.columns):
            declared = self.declared[name]
            value = declared.value.format(quoted(name))
            values.append(f"{adjust(name, value, declared.form) if adjust else value} AS tallystick_{place}")
            columns[name] = Typed(f"tallystick_{place}", declared.form, declared.type, "FLOAT" in declared.local)
        values += [f"{self.version} AS {name}" for name, _ in self._version(selection)]
        table, conditions = self._from(), []
        if selection.where:
            conditions.append(f"({selection.where}\n)")  # Its last line may be a comment.
            if selection.aliases:
                names = {name: name for name in self.declared} | dict(selection.aliases)
                listed = ", ".join(f"{quoted(column)} AS {quoted(name)}" for name, column in names.items())
                table = f"(SELECT {listed} FROM {table}) AS renamed"
        if selection.among and self.declared[selection.among[0]].form == "integer":
            conditions.append(f"{quoted(selection.among[0])} IN ({', '.join(map(str, selection.among[1]))})")
        rows = f"(SELECT {', '.join(values)} FROM {table} WHERE {' AND '.join(conditions) or '1 = 1'}) AS chosen"
        if keys:
            key = self.dialect.hashed([self.dialect.field(c.sql, c.form) for c in list(columns.values())[: keys[0]]])
            wanted = f"{key} IN ({', '.join(map(str, keys[1]))})" if keys[1] else "1 = 0"
            rows = f"(SELECT * FROM {rows} WHERE {wanted}) AS named"
        return rows, columns

    @contextmanager
    def _received(self, columns: Sequence[tuple[str, Declared]], rows: str) -> Iterator[DuckDBPyRelation]:
        sent = ", ".join(f"{declared.sent.format(sql)} AS sent_{n}" for n, (sql, declared) in enumerate(columns))
        with self._pull(f"SELECT {sent} FROM {rows}", len(columns)) as relation:
            local = (f"{declared.local.format(f'sent_{n}')} AS c{n}" for n, (_, declared) in enumerate(columns))
            yield numbered(relation, "sent_").project(", ".join(local))

    def _kept(self, columns: Sequence[tuple[str, Declared]], rows: str, prefix: str) -> str:
        self.workspace.make_room(len(columns))
        with self.guarded(), self._received(columns, rows) as relation:
            return self.workspace.keep(numbered(relation, prefix))


def declared_as(type: str, kinds: Mapping[str, Declared], otherwise: Declared) -> Declared:
    found = next((declared for pattern, declared in kinds.items() if re.fullmatch(pattern, type, re.DOTALL)), otherwise)
    return found._replace(type=type)


def decimal(type: str, value: str, sent: str = "{0}") -> Declared:
    """One with no stated size, or too wide for DuckDB, stays text."""
    size = re.search(r"\((\d+), ?(\d+)\)", type)
    if size and int(size[2]) <= int(size[1]) <= 38:
        return Declared("decimal", value, sent, f"{{0}}::VARCHAR::DECIMAL({size[1]}, {size[2]})", type=type)
    return Declared("decimal", value, sent, "{0}::VARCHAR", "decimal", type)
