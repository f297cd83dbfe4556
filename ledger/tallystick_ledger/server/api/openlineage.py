"""The routes that OpenLineage's own clients send to."""

from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel

from tallystick_ledger.server.api.events import take
from tallystick_ledger.server.bodies import ExactJson, Problem
from tallystick_ledger.server.services import ServicesDep
from tallystick_schemas import limits
from tallystick_schemas.submission import Receipt

router = APIRouter(tags=["openlineage"])

_WARNINGS_SHOWN = 100
_EVENT = {"type": "object", "description": "A RunEvent, JobEvent or DatasetEvent of OpenLineage 1 or 2."}
_REFUSALS: dict[int | str, dict[str, Any]] = {status: {"model": Problem} for status in (400, 413, 503)}


class Stored(BaseModel):
    warnings: list[str]


class Summary(BaseModel):
    received: int
    successful: int
    failed: int
    retriable: int
    non_retriable: int


class FailedEvent(BaseModel):
    index: int
    reason: str
    retriable: bool


class Batch(Stored):
    status: Literal["success", "partial_success"]
    summary: Summary
    failed_events: list[FailedEvent]


def _takes(schema: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


@router.post(
    "/api/v1/lineage",
    status_code=201,
    summary="Send an OpenLineage event",
    openapi_extra=_takes(_EVENT),
    responses={201: {"model": Stored}} | _REFUSALS,
)
async def post_lineage(request: Request, services: ServicesDep) -> ExactJson:
    """Answers once the event is durable, with 201 as Marquez does. One that is refused is kept as a stray."""
    receipt, sizes = await take(request, services)
    if receipt.rejected:
        index, reason = receipt.rejected[0]
        raise HTTPException(413 if sizes[index] > limits.MESSAGE_BYTES else 400, reason)
    if not receipt.accepted:
        raise HTTPException(400, "The request holds no event.")
    return ExactJson({"warnings": [text for _, text in receipt.warnings[:_WARNINGS_SHOWN]]}, 201)


@router.post(
    "/api/v1/lineage/batch",
    summary="Send an array of OpenLineage events",
    openapi_extra=_takes({"type": "array", "items": _EVENT}),
    responses={200: {"model": Batch}} | _REFUSALS,
)
async def post_batch(request: Request, services: ServicesDep) -> ExactJson:
    """The valid events are kept, whatever is wrong with those beside them."""
    receipt, _ = await take(request, services)
    return ExactJson(_batch(receipt).model_dump())


def _batch(receipt: Receipt) -> Batch:
    kept, failed = receipt.accepted, len(receipt.rejected)
    return Batch(
        status="partial_success" if failed else "success",
        summary=Summary(received=kept + failed, successful=kept, failed=failed, retriable=0, non_retriable=failed),
        failed_events=[FailedEvent(index=index, reason=reason, retriable=False) for index, reason in receipt.rejected],
        warnings=[f"index {index}: {text}" for index, text in receipt.warnings[:_WARNINGS_SHOWN]],
    )
