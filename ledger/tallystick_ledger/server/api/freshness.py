"""The route that waits until queries see every event accepted so far."""

from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from tallystick_ledger.server.bodies import Allowance, Problem
from tallystick_ledger.server.services import ServicesDep

router = APIRouter(tags=["sql"])

_MOST_WAITING = 256
_waiting = Allowance(_MOST_WAITING, "The server has more gates waiting than it can take. Try again shortly.")
# Threads of their own, so that those who wait cannot keep events out.
_threads = CapacityLimiter(_MOST_WAITING)


class Folded(BaseModel):
    folded: bool
    reason: str | None = Field(description="Why not.")
    moment: int | None = Field(description="Pass it back to go on waiting for the same events.")


@router.get(
    "/api/v1/folded",
    summary="Wait for the events accepted so far to be folded",
    responses={400: {"model": Problem}, 503: {"model": Problem}},
)
async def get_folded(
    services: ServicesDep,
    wait: Annotated[float, Query(gt=0, le=30, description="In seconds.")] = 10,
    moment: Annotated[int | None, Query(gt=0, description="From an earlier answer.")] = None,
) -> Folded:
    """Once `folded` is true, queries see those events and all that follows from them. Later events do not delay it."""
    with _waiting.one():
        found = await to_thread.run_sync(services.host.await_fold, wait, moment, limiter=_threads)
    return Folded(folded=found.behind is None, reason=found.behind, moment=found.moment)
