"""Reading the graph from a ledger, once or again and again."""

import threading
from collections.abc import Sequence
from typing import Any, Protocol

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.lineage.graph import Graph
from tallystick_ledger.lineage.tracing import Question, Trace, trace
from tallystick_ledger.results import MOST, Limits, Result

_OBSERVED = """
    select job, step, dataset, direction, epoch_us(min(first_seen)), epoch_us(max(last_seen)), null
    from derived.observed_edges group by all
"""
_DECLARED = """
    select job, step, dataset, direction, epoch_us(first_seen), epoch_us(last_seen), epoch_us(replaced)
    from derived.declared_edges
"""
_RUNNING = "select distinct job from runs where status in ('running', 'overdue')"


class Source(Protocol):
    def query(self, sql: str, params: Sequence[Any] = (), limits: Limits | None = None) -> Result: ...


class Growing(Source, Protocol):
    @property
    def last_entry(self) -> int: ...


def load(source: Source) -> Graph:
    graph = Graph(_rows(source, _OBSERVED), _rows(source, _DECLARED), _rows(source, "from aliases"))
    graph.running = {job for (job,) in _rows(source, _RUNNING)}
    return graph


class LiveGraph:
    """A graph that a server keeps in memory. Any thread may ask it."""

    def __init__(self, store: Growing) -> None:
        self._store, self._lock = store, threading.Lock()
        self._graph, self._last = Graph(), 0

    def trace(self, question: Question) -> Trace:
        with self._lock:
            if (last := self._store.last_entry) != self._last:
                self._graph, self._last = load(self._store), last
            return trace(self._graph, question)


def _rows(source: Source, sql: str, *params: Any) -> list[Any]:
    result = source.query(sql, params, MOST)
    if result.truncated:
        raise LedgerError(f"The graph has more than {MOST.rows:,} edges. Use upstream() and downstream() in SQL.")
    return result.rows
