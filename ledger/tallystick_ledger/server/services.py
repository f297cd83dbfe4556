"""What the routes work with."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from tallystick_ledger.audit.sharing import Sharing
from tallystick_ledger.ingest.host import Host
from tallystick_ledger.queries.lineage import LiveGraph
from tallystick_ledger.retention.service import Retention
from tallystick_ledger.server.access.callers import NOBODY, Caller
from tallystick_ledger.server.access.sending import Entrance
from tallystick_ledger.server.metrics import Metrics
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.folder import Folder
from tallystick_schemas.submission import Channel, Receipt


@dataclass(frozen=True)
class Services:
    folder: Folder
    store: Store
    host: Host
    metrics: Metrics
    entrance: Entrance
    lineage: LiveGraph
    url: str
    """Where this machine reaches the server."""
    sharing: Sharing | None = None
    """Of the audit logs, with the other servers on Kafka."""
    archive: Path | None = None
    """Where runs are written before a prune drops them, unless it names a place of its own."""
    caller: Caller = NOBODY

    def submit(self, messages: list[bytes], channel: Channel) -> Receipt:
        """Routes send by this, and never by the host, which knows nothing of who may send what."""
        return self.entrance.submit(self.caller, messages, channel)

    def retention(self, archive: Path | None = None) -> Retention:
        host = self.host
        return Retention(
            self.folder,
            self.store,
            host.order,
            lambda seconds: host.await_fold(seconds).behind,
            archive or self.archive,
        )


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return replace(services, caller=request.state.caller)


ServicesDep = Annotated[Services, Depends(_services)]
