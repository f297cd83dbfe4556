"""Tallystick's SDK: a job says what it counted.

with tallystick.run("load_orders") as run:
    orders = run.track(frame, "orders", measures=["count", "sum(amount)"]).checkpoint("extracted")
    orders.sort("id").checkpoint("loaded", writes="warehouse.orders")
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tallystick.checkpoints import Checkpoint
    from tallystick.chunks import Chunks
    from tallystick.engines import measure
    from tallystick.errors import ColumnNotFound, MeasureError, Mismatch
    from tallystick.runs import Run, join, run
    from tallystick.tracked import Tracked, apply, concat, untrack

__all__ = [
    "Checkpoint",
    "Chunks",
    "ColumnNotFound",
    "MeasureError",
    "Mismatch",
    "Run",
    "Tracked",
    "apply",
    "concat",
    "join",
    "measure",
    "run",
    "untrack",
]

if not TYPE_CHECKING:
    # The ledger's commands import `tallystick.spool`, and must not pay for the rest.
    def __getattr__(name):
        if name == "testing":
            return import_module("tallystick.testing")
        if name not in __all__:
            raise AttributeError(f"module 'tallystick' has no attribute {name!r}")
        modules = map(import_module, (f"tallystick.{m}" for m in ("errors", "engines", "runs", "tracked")))
        globals()[name] = next(getattr(module, name) for module in modules if hasattr(module, name))
        return globals()[name]

    def __dir__():
        return [*__all__, "testing"]
