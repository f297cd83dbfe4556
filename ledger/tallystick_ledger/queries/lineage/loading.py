"""Reading the graph from a ledger, once or again and again."""

import threading

from tallystick_ledger.queries.lineage.graph import Graph, Layer
from tallystick_ledger.queries.lineage.tracing import Question, Trace, trace
from tallystick_ledger.store.ledger import Growing, Ledger

_OBSERVED = """
    select job, step, dataset, direction, epoch_us(min(first_seen)), epoch_us(max(last_seen)), null
    from derived.observed_edges where n > $1 group by all
"""
_DECLARED = """
    select job, step, dataset, direction, epoch_us(first_seen), epoch_us(last_seen), epoch_us(replaced)
    from derived.declared_edges
"""
_ALIASES = "select dataset, alias from aliases"
_NEWS = """
    select (select list(run) from entry.event where n > $1 and names_job),
           exists (from entry.statement where n > $1 and type in ('job', 'dataset')),
           (select count(*) from derived.aliases)
"""
_RUNNING = "select distinct job from runs where status in ('running', 'overdue')"


def load(ledger: Ledger) -> Graph:
    graph = Graph(ledger.rows(_OBSERVED, [0]), ledger.rows(_DECLARED), ledger.rows(_ALIASES))
    graph.running = {job for (job,) in ledger.rows(_RUNNING)}
    return graph


class LiveGraph:
    """A graph that a server keeps in memory, reading only what is new. Any thread may ask it."""

    def __init__(self, store: Growing) -> None:
        self._store, self._lock = store, threading.RLock()
        self._graph, self._last, self._aliases = Graph(), 0, 0

    def trace(self, question: Question) -> Trace:
        with self._lock:
            self.catch_up()
            return trace(self._graph, question)

    def catch_up(self) -> None:
        with self._lock:
            if (last := self._store.last_entry) != self._last:
                self._read_news()
                self._last = last

    def _read_news(self) -> None:
        store, graph = self._store, self._graph
        ((named, has_declarations, aliases),) = store.rows(_NEWS, [self._last])
        # A run that names its job late has its earlier edges under its own id.
        if any(run in graph.observed.named for run in named or ()):
            graph.observed = Layer(store.rows(_OBSERVED, [0]))
        else:
            graph.observed.add(store.rows(_OBSERVED, [self._last]))
        if has_declarations:
            graph.declared = Layer(store.rows(_DECLARED))
        if has_declarations or aliases != self._aliases:
            graph.set_aliases(store.rows(_ALIASES))
            self._aliases = aliases
        graph.running = {job for (job,) in store.rows(_RUNNING)}
