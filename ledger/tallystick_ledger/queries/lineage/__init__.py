"""What a dataset or job is made from, and what is made from it."""

from tallystick_ledger.queries.lineage.graph import Graph, Node
from tallystick_ledger.queries.lineage.loading import LiveGraph, load
from tallystick_ledger.queries.lineage.tracing import Found, Question, Trace, UnknownName, trace

__all__ = ["Found", "Graph", "LiveGraph", "Node", "Question", "Trace", "UnknownName", "load", "trace"]
