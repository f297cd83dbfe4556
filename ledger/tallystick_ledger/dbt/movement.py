"""Whether the tables that a model reads changed while dbt was building."""

from functools import cache

from sqlglot import exp

from tallystick_ledger.dbt.laws import amounts
from tallystick_ledger.dbt.laws.law import Columns
from tallystick_ledger.dbt.project import Node, Project
from tallystick_ledger.dbt.steadiness import SEEN_THROUGH
from tallystick_ledger.dbt.warehouse import Adapter

# What changes with any row, where it comes cheap. PostgreSQL's views have no xmin, and fall back on the usual mark.
_MARKS = {"postgres": "sum(xmin::text::bigint)", "duckdb": "sum(hash(marked))", "snowflake": "hash_agg(*)"}


class Movement:
    """Marks each table from outside the build before it starts. They are read again only to explain a difference."""

    def __init__(self, project: Project, adapter: Adapter) -> None:
        self._adapter = adapter
        built = set(project.selected)
        read = {
            other
            for node in project.models
            if node.materialized not in SEEN_THROUGH
            for other in project.reads(node, SEEN_THROUGH)
        }
        outside = [node for node in project.nodes if node in read and node.id not in built and node.place.relation]
        self._before: dict[str, tuple[str, object]] = {}
        if mark := _MARKS.get(project.adapter):
            self._mark(dict.fromkeys(outside, mark))
        outside = [node for node in outside if node.id not in self._before]
        columns = adapter.ask("columns", [[node.id, False] for node in outside])
        self._mark(
            {node: _totals(answer.value or {}, project.dialect) for node, answer in zip(outside, columns, strict=True)}
        )
        self._has_changed = cache(self._changed)

    def _mark(self, marks: dict[Node, str]) -> None:
        queries = {
            node.id: f"select count(*), {mark} from {node.place.relation} marked" for node, mark in marks.items()
        }
        answers = self._adapter.ask("query", [[sql] for sql in queries.values()])
        self._before |= {
            name: (sql, a.value) for (name, sql), a in zip(queries.items(), answers, strict=True) if not a.error
        }

    def _changed(self, sql: str, before: str) -> bool:
        return repr(self._adapter.ask("query", [[sql]])[0].value) != before

    def has_moved(self, project: Project, node: Node) -> bool:
        return node.materialized not in SEEN_THROUGH and any(
            self._has_moved(project, other) for other in project.reads(node, SEEN_THROUGH)
        )

    def _has_moved(self, project: Project, node: Node) -> bool:
        if node.id in self._before:
            query, before = self._before[node.id]
            return self._has_changed(query, repr(before))
        result = project.results.get(node.id)
        if node.kind == "seed" and result and result.rows is not None:
            return self._has_changed(f"select count(*) from {node.place.relation}", repr([[str(result.rows)]]))
        return False

    def is_blind(self, project: Project, node: Node) -> bool:
        """It reads a table from outside the build that could not be marked."""
        outside = [other for other in project.reads(node, SEEN_THROUGH) if other.id not in project.results]
        return any(other.id not in self._before for other in outside)


def _totals(columns: Columns, dialect: str) -> str:
    """Exact sums and latest times, which most changes move."""
    marks = ["min(1)"]
    for name, spelled in columns.items():
        kind, column = amounts.type_of(spelled, dialect), exp.column(name, quoted=True).sql(dialect)
        if amounts.is_number(kind):
            marks.append(f"sum(cast({column} as {amounts.WIDE.sql(dialect)}))")
        elif kind.is_type(*exp.DataType.TEMPORAL_TYPES):
            marks.append(f"max({column})")
    return ", ".join(marks)
