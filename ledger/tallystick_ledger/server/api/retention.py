"""The routes behind `prune` and `redact`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, HTTPException, Request
from pydantic import AwareDatetime, BaseModel, StringConstraints

from tallystick_ledger.retention import client
from tallystick_ledger.server.api.backup import is_from_the_folder
from tallystick_ledger.server.services import ServicesDep
from tallystick_schemas import times
from tallystick_schemas.fields import Name

router = APIRouter(tags=["retention"])


class Pruning(BaseModel):
    before: AwareDatetime
    by: Name | None = None
    archive: Path | None = None


class Redaction(BaseModel):
    run: Name
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000)]
    by: Name | None = None


@router.post(client.PRUNE, summary="Drop the runs from before a time")
def post_prune(asked: Pruning, request: Request, services: ServicesDep) -> dict[str, Any]:
    """`archive` is taken only from the command, on the server's own folder."""
    if asked.archive is not None and not is_from_the_folder(request):
        raise HTTPException(403, "An archive is written on the server's machine: give --url the folder there.")
    if asked.before > datetime.now(UTC):
        raise HTTPException(400, "before: lies in the future, and would turn away every run until then.")
    pruned = services.retention(asked.archive).prune(times.micros(asked.before), asked.by, request.state.caller.name)
    return msgspec.structs.asdict(pruned)


@router.post(client.REDACT, summary="Erase a run's text")
def post_redact(asked: Redaction, request: Request, services: ServicesDep) -> dict[str, int]:
    return {"entries": services.retention().redact(asked.run, asked.reason, asked.by, request.state.caller.name)}
