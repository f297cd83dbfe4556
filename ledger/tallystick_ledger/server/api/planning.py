"""The routes that say what must run again."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel

from tallystick_ledger.queries.lineage import UnknownName
from tallystick_ledger.server.bodies import Problem
from tallystick_ledger.server.dependencies import Reading
from tallystick_ledger.server.services import ServicesDep
from tallystick_ledger.workflows.plan import planner
from tallystick_ledger.workflows.plan.model import WHOLE, Unit

router = APIRouter(tags=["planning"], responses={400: {"model": Problem}, 503: {"model": Problem}})


class Work(BaseModel):
    job: str
    partition: str | None = None
    code: str | None = None
    params: dict[str, Any] | None = None


@router.get("/api/v1/plan", summary="List what must run again")
def get_plan(
    ledger: Reading,
    services: ServicesDep,
    if_changed: Annotated[list[str] | None, Query(description="Jobs and datasets to take as changed.")] = None,
    partition: Annotated[str | None, Query(description="Only this partition of `if_changed`.")] = None,
    job: Annotated[list[str] | None, Query(description="Only these jobs, and what they wait for.")] = None,
    new: bool = False,
) -> list[dict[str, Any]]:
    """The rows of `tallystick plan`."""
    services.host.catch_up()
    try:
        items = planner.plan(ledger, planner.Question(if_changed or (), partition, job or (), new))
    except UnknownName as error:
        raise HTTPException(400, str(error)) from None
    return [dict(zip(planner.COLUMNS, row, strict=True)) for row in planner.rows(items)]


@router.post("/api/v1/stale", summary="Ask whether one job must run")
def post_stale(work: Work, ledger: Reading, services: ServicesDep) -> Response:
    """`reasons` is empty if it is current. `records` lists those that differ, if they are the whole of the reasons."""
    services.host.catch_up()
    found = planner.staleness(ledger, Unit(work.job, work.partition or WHOLE), work.code, work.params)
    return Response(msgspec.json.encode(found), media_type="application/json")
