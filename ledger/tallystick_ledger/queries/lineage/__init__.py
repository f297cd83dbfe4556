"""What a dataset or job is made from, and what is made from it."""

from tallystick_ledger.queries.lineage.graph import Graph
from tallystick_ledger.queries.lineage.graph import Node
from tallystick_ledger.queries.lineage.loading import LiveGraph
from tallystick_ledger.queries.lineage.loading import load
from tallystick_ledger.queries.lineage.tracing import Found
from tallystick_ledger.queries.lineage.tracing import Question
from tallystick_ledger.queries.lineage.tracing import Trace
from tallystick_ledger.queries.lineage.tracing import UnknownName
from tallystick_ledger.queries.lineage.tracing import trace

__all__ = ["Found", "Graph", "LiveGraph", "Node", "Question", "Trace", "UnknownName", "load", "trace"]
