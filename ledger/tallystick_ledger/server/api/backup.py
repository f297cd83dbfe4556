"""The route by which `tallystick backup` has a server copy the folder that it holds."""

import hmac
import subprocess
import sys
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel

from tallystick_ledger.client import backup
from tallystick_ledger.server.services import ServicesDep
from tallystick_ledger.store import snapshot

router = APIRouter(include_in_schema=False)


class Order(BaseModel):
    into: Path


def is_from_the_folder(request: Request) -> bool:
    secret = f"Bearer {request.app.state.policy.private_secret}"
    return hmac.compare_digest(request.headers.get("authorization", "").encode(), secret.encode())


@router.post(backup.ROUTE)
def post_backup(order: Order, request: Request, services: ServicesDep) -> dict[str, str]:
    """It writes files, so it takes only the secret that lies in the folder: whoever has that can read them anyway."""
    if not is_from_the_folder(request):
        raise HTTPException(
            403, "A backup is made on the server's machine: run `tallystick backup --url FOLDER` there."
        )
    if not order.into.is_absolute():
        raise HTTPException(400, "into: must be an absolute path.")
    # In a process of its own, because closing a file that DuckDB has open would drop DuckDB's lock on it.
    command = [sys.executable, "-P", "-m", snapshot.__name__, str(services.folder.path), str(order.into)]
    try:
        with services.store.paused():
            done = subprocess.run(command, capture_output=True, text=True, timeout=backup.COPY_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise HTTPException(500, "The copy took over an hour. No backup was made. Choose a faster disk.") from None
    if done.returncode:
        raise HTTPException(500, done.stderr.strip()[-2000:] or "The copy was killed. No backup was made.")
    return {"status": "copied"}
