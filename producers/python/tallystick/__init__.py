"""Tallystick's SDK: a job says what it counted.

with tallystick.run("load_orders") as run:
    orders = run.track(frame, "orders", measures=["count", "sum(amount)"]).checkpoint("extracted")
    orders.sort("id").checkpoint("loaded", writes="warehouse.orders")
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tallystick.engines import find, measure
    from tallystick.errors import ColumnNotFound, MeasureError, Mismatch
    from tallystick.measuring.keys import Key
    from tallystick.reconciling import reconcile
    from tallystick.reconciling.report import Reconciliation
    from tallystick.recording.checkpoints import Checkpoint
    from tallystick.runs import Run, join, run
    from tallystick.sources.table import Table, table
    from tallystick.staleness import Staleness
    from tallystick.streaming.stream import Stream, stream
    from tallystick.tracking.chunks import Chunks
    from tallystick.tracking.tracked import Tracked, apply, concat, untrack

__all__ = [
    "Checkpoint",
    "Chunks",
    "ColumnNotFound",
    "Key",
    "MeasureError",
    "Mismatch",
    "Reconciliation",
    "Run",
    "Staleness",
    "Stream",
    "Table",
    "Tracked",
    "apply",
    "concat",
    "find",
    "join",
    "measure",
    "reconcile",
    "run",
    "stream",
    "table",
    "untrack",
]

_HOMES = {
    "recording.checkpoints": ["Checkpoint"],
    "tracking.chunks": ["Chunks"],
    "engines": ["find", "measure"],
    "errors": ["ColumnNotFound", "MeasureError", "Mismatch"],
    "measuring.keys": ["Key"],
    "reconciling": ["reconcile"],
    "reconciling.report": ["Reconciliation"],
    "sources.table": ["Table", "table"],
    "runs": ["Run", "join", "run"],
    "staleness": ["Staleness"],
    "streaming.stream": ["Stream", "stream"],
    "tracking.tracked": ["Tracked", "apply", "concat", "untrack"],
}

if not TYPE_CHECKING:
    # The ledger's commands import `tallystick.delivery.spool`, and must not pay for the rest.
    def __getattr__(name):
        if name == "testing":
            return import_module("tallystick.testing")
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"tallystick.{module}"), name)
        raise AttributeError(f"module 'tallystick' has no attribute {name!r}")

    def __dir__():
        return [*__all__, "testing"]
