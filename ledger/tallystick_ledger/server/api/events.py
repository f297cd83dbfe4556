"""The route that takes events."""

from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel, Field

from tallystick_ledger.client.remote import DOOR_HEADER
from tallystick_ledger.server.bodies import Allowance, ExactJson, Problem, body_of
from tallystick_ledger.server.services import Services, ServicesDep
from tallystick_schemas import framing, limits
from tallystick_schemas.submission import Channel, Receipt

router = APIRouter(tags=["events"])

_MESSAGES_IN_A_REQUEST = 500_000
_WARNINGS_SHOWN = 1_000
_requests = Allowance(256, "The server has more requests waiting than it can take. Try again shortly.")
# Senders have threads of their own. In an overload they would take all of those that pages and /readyz run on.
_threads = CapacityLimiter(40)


class Rejection(BaseModel):
    index: int
    reason: str


class Answer(BaseModel):
    accepted: int
    rejected: list[Rejection]
    warnings: list[str] = Field(description="Each starts with `index N: `.")


_EVENT = {"$ref": "#/components/schemas/Event"}
_BODY = {
    "required": True,
    "content": {
        "application/json": {"schema": {"anyOf": [_EVENT, {"type": "array", "items": _EVENT}]}},
        "application/x-ndjson": {"schema": {"type": "string"}},
    },
}


@router.post(
    "/api/v1/events",
    status_code=202,
    summary="Send events",
    openapi_extra={"requestBody": _BODY},
    responses={202: {"model": Answer}, 400: {"model": Answer}, 413: {"model": Problem}, 503: {"model": Problem}},
)
async def post_events(request: Request, services: ServicesDep) -> ExactJson:
    """An object, an array or JSON lines, in any dialect, plain or gzipped. Answers once they are durable.

    What is rejected is kept as a stray, and the events beside it are accepted.
    """
    receipt, sizes = await take(request, services)
    answer: dict[str, Any] = {
        "accepted": receipt.accepted,
        "rejected": [{"index": index, "reason": reason} for index, reason in receipt.rejected],
        "warnings": [f"index {index}: {text}" for index, text in receipt.warnings[:_WARNINGS_SHOWN]],
    }
    if receipt.accepted:
        return ExactJson(answer, 202)
    answer["error"] = receipt.rejected[0][1] if receipt.rejected else "The request holds no event."
    return ExactJson(answer, 413 if sizes and min(sizes) > limits.EVENT_BYTES and "MiB" in answer["error"] else 400)


async def take(request: Request, services: Services) -> tuple[Receipt, list[int]]:
    """Store the request's messages. Return what became of them, and their sizes."""
    door: Channel = "direct" if request.headers.get(DOOR_HEADER) == "direct" else "http"
    with _requests.one():
        async with body_of(request) as body:
            receipt, sizes = await to_thread.run_sync(_submit, body, door, services, limiter=_threads)
    services.metrics.count_intake(receipt)
    return receipt, sizes


def _submit(body: bytes, door: Channel, services: Services) -> tuple[Receipt, list[int]]:
    try:
        messages = framing.split(body, _MESSAGES_IN_A_REQUEST)
    except limits.Invalid as error:
        raise HTTPException(413, f"Nothing was kept: {error}.") from None
    return services.submit(messages, door), [len(message) for message in messages]
