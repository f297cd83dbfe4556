"""What the routes work with."""

from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import Depends, Request

from tallystick_ledger.ingest.host import Host
from tallystick_ledger.server.access.sending import CallersHost
from tallystick_ledger.server.metrics import Metrics
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.folder import Folder


@dataclass(frozen=True)
class Services:
    folder: Folder
    store: Store
    host: Host
    metrics: Metrics
    url: str
    """Where this machine reaches the server."""


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return replace(services, host=CallersHost(services.host, request.state.caller))


ServicesDep = Annotated[Services, Depends(_services)]
