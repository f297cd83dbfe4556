"""All the pages, as one router."""

from fastapi import APIRouter, Depends, Request

from tallystick_ledger.server.pages.views import alerts, console, datasets, jobs, lineage, runs, search, site, strays
from tallystick_ledger.server.services import ServicesDep


async def _note_place(request: Request, services: ServicesDep) -> None:
    """Taken before any query, so that a page which follows the stream from here misses nothing."""
    request.state.place = services.store.last_entry


router = APIRouter(include_in_schema=False, dependencies=[Depends(_note_place)])
for view in (alerts, runs, jobs, datasets, lineage, strays, search, console, site):
    router.include_router(view.router)
