"""The routes behind `head`, `key`, `verify`, `evidence` and `rebuild`."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Query, Response

from tallystick_ledger.audit.log import Name
from tallystick_ledger.audit.scope import Subject
from tallystick_ledger.audit.service import Audit
from tallystick_ledger.client.audit import ROUTES
from tallystick_ledger.server.bodies import Allowance
from tallystick_ledger.server.services import Services, ServicesDep

router = APIRouter(prefix=ROUTES, tags=["audit"])

_waiting = Allowance(8, "The server has more audits waiting than it can take. Try again shortly.")
# A long verification must keep out neither events nor a request for the head.
_long, _short = CapacityLimiter(1), CapacityLimiter(2)

Size = Annotated[int, Query(ge=0)]


@router.get("/head", summary="Sign the logs as they stand")
async def get_head(services: ServicesDep) -> Response:
    """`heads` holds a signed note for each log, and `keys` the verifier keys, oldest first."""
    return _json(await _ask(services, Audit.head, _short))


@router.get("/consistency", summary="Prove that a log only grew")
async def get_consistency(log: Name, old: Size, size: Size, services: ServicesDep) -> Response:
    """The hashes of the RFC 9162 proof, in base64."""
    return _json(await _ask(services, lambda audit: audit.consistency(log, old, size), _short))


@router.get("/verify", summary="Hold the entries against their seals and the logs")
async def get_verify(services: ServicesDep) -> Response:
    """How the logs stand, then what was found."""
    return _json(await _ask(services, Audit.verify, _long))


@router.get("/evidence", summary="Make an evidence pack", response_class=Response)
async def get_evidence(
    services: ServicesDep,
    dataset: str,
    partition: str | None = None,
    start: datetime | None = None,
    stop: datetime | None = None,
) -> Response:
    subject = Subject(dataset, partition or None, _in_utc(start), _in_utc(stop))
    return Response(await _ask(services, lambda audit: audit.evidence(subject), _long), media_type="application/zip")


@router.post("/rotate", summary="Replace the signing key")
async def post_rotate(services: ServicesDep) -> Response:
    return _json(await _ask(services, Audit.rotate, _short))


@router.post("/rebuild", summary="Make the views again from the entries")
async def post_rebuild(services: ServicesDep) -> Response:
    return _json({"entries": await _ask(services, Audit.rebuild, _long)})


async def _ask(services: Services, question: Callable[[Audit], Any], limiter: CapacityLimiter) -> Any:
    def answer() -> Any:
        services.host.catch_up()
        return question(Audit(services.folder.path, services.store, services.sharing))

    with _waiting.one():
        return await to_thread.run_sync(answer, limiter=limiter)


def _json(answer: Any) -> Response:
    return Response(msgspec.json.encode(answer), media_type="application/json")


def _in_utc(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    return (moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment).isoformat()
