"""What the server keeps in memory for its pages, because asking the views for all of it each time would be slow."""

from typing import Annotated

from fastapi import Depends, Request

from tallystick_ledger.queries.catalog import Catalog
from tallystick_ledger.queries.standing import LiveStanding
from tallystick_ledger.store.database import Store


class Indexes:
    def __init__(self, store: Store) -> None:
        self.standing, self.catalog = LiveStanding(store), Catalog(store)


async def _indexes(request: Request) -> Indexes:
    state = request.app.state
    if not hasattr(state, "indexes"):
        state.indexes = Indexes(state.services.store)
    indexes: Indexes = state.indexes
    return indexes


Indexed = Annotated[Indexes, Depends(_indexes)]
