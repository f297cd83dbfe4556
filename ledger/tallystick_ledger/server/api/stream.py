"""Alert changes and seals as server-sent events."""

import time
from collections.abc import AsyncIterator
from typing import Annotated

import anyio
from fastapi import APIRouter, Header, HTTPException, Query, Request
from fastapi.responses import StreamingResponse
from fastapi.sse import format_sse_event
from pydantic import BaseModel, ConfigDict, Field

from tallystick_ledger.queries import changes
from tallystick_ledger.server.access.policy import Refusal
from tallystick_ledger.server.bodies import Problem
from tallystick_ledger.server.dependencies import Served
from tallystick_ledger.server.services import Services, ServicesDep
from tallystick_ledger.server.streams import MOST_STREAMS, Streams
from tallystick_schemas import canonical
from tallystick_schemas.entries import AlertRule

router = APIRouter(tags=["ledger"])

_QUIET_SECONDS = 15
# A busy ledger commits many times a second, and each stream would otherwise query after every commit.
_PAUSE_SECONDS = 0.1
_querying = anyio.CapacityLimiter(2)


class Interest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: list[changes.Kind] = ["alert", "seal"]
    after: int | None = Field(None, ge=0, description="An id to go on from: 0 for all history. The default is now.")
    job: str | None = None
    dataset: str | None = Field(None, description="Narrows the alerts only.")
    rule: AlertRule | None = Field(None, description="Narrows the alerts only.")


class _EventStream(StreamingResponse):
    """FastAPI's own class makes the route a generator, which can no longer refuse a request."""

    media_type = "text/event-stream"


@router.get(
    "/api/v1/stream",
    summary="Follow alerts and seals",
    response_class=_EventStream,
    status_code=200,
    responses={400: {"model": Problem}, 503: {"model": Problem}},
)
async def stream(
    request: Request,
    services: ServicesDep,
    interest: Annotated[Interest, Query()],
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> _EventStream:
    """Each event has an `id`. Come back with the last one seen, and none is missed or repeated."""
    streams: Streams = request.app.state.streams
    last = services.store.last_entry
    after = next(place for place in (last_event_id, interest.after, last) if place is not None)
    if after > last:
        raise HTTPException(400, f"This ledger ends at id {last}, so {after} is from another. Start again without it.")
    if streams.open >= MOST_STREAMS:
        raise HTTPException(503, f"{MOST_STREAMS} streams are open, which is the limit.", {"Retry-After": "5"})
    return _EventStream(_events(request, services, interest, after), headers={"X-Accel-Buffering": "no"})


async def _events(request: Request, services: Services, interest: Interest, place: int) -> AsyncIterator[bytes]:
    streams: Streams = request.app.state.streams
    ledger, filters, spoke = Served(services), interest.model_dump(), time.monotonic()
    streams.open += 1
    try:
        # An id with no data is not an event, but a client that is cut off before its first one resumes from it.
        yield format_sse_event(id=str(place), retry=1000)
        while not streams.is_closed and _is_still_allowed(request):
            found: list[changes.Change] = []
            if (last := services.store.last_entry) > place:
                found, place = await anyio.to_thread.run_sync(
                    changes.between, ledger, place, last, interest.kind, filters, limiter=_querying
                )
            if found or time.monotonic() - spoke >= _QUIET_SECONDS:
                yield b"".join(map(_event, found)) or format_sse_event(id=str(place))
                spoke = time.monotonic()
            if place == last:
                await anyio.sleep(_PAUSE_SECONDS)
                await streams.wait_beyond(place, _QUIET_SECONDS)
    finally:
        streams.open -= 1


def _is_still_allowed(request: Request) -> bool:
    """A stream ends with its token or its session."""
    judged = request.app.state.policy.judge("GET", request.url.path, request.headers, time.time())
    return not isinstance(judged, Refusal)


def _event(change: changes.Change) -> bytes:
    return format_sse_event(id=str(change.place), event=change.kind, data_str=canonical.dumps(change.row).decode())
