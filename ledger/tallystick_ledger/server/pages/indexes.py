"""What the server keeps in memory for its pages, because asking the views for all of it each time would be slow."""

import threading
from importlib import import_module
from typing import Annotated

from fastapi import Depends, Request

from tallystick_ledger.queries.catalog import Catalog
from tallystick_ledger.queries.lineage import LiveGraph
from tallystick_ledger.queries.standing import LiveStanding
from tallystick_ledger.server.pages import rendering
from tallystick_ledger.store.database import Store
from tallystick_ledger.workflows.plan import planner
from tallystick_ledger.workflows.plan.model import Item

_LARGE = 100_000


class Indexes:
    def __init__(self, store: Store, lineage: LiveGraph) -> None:
        self._store, self.standing, self.catalog = store, LiveStanding(store), Catalog(store)
        self.lineage = lineage
        self._planning, self._planned_at, self._plan = threading.Lock(), 0, list[Item]()

    def plan(self) -> list[Item]:
        """The whole plan, made again if there is any new entry, and for one visitor at a time."""
        with self._planning:
            if (last := self._store.last_entry) != self._planned_at:
                self._plan, self._planned_at = planner.plan(self._store), last
            return self._plan

    def warm(self) -> float:
        """Do at the start what the first visitor to a large ledger would wait for. A step that never repeats."""
        if self._store.last_entry >= _LARGE:
            self.standing.now()
            self.catalog.matching([])
            self.lineage.catch_up()
            rendering.compile_all()
            import_module("networkx")  # A trace loads it, which takes most of a second.
        return threading.TIMEOUT_MAX


async def _indexes(request: Request) -> Indexes:
    indexes: Indexes = request.app.state.indexes
    return indexes


Indexed = Annotated[Indexes, Depends(_indexes)]
