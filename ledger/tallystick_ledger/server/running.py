"""Starting and stopping a server, in order."""

import ipaddress
import logging
import signal
import socket
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import uvicorn
from fastapi import FastAPI

from tallystick_ledger.audit.sharing import Sharing
from tallystick_ledger.client import connection
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.ingest.embedded.host import EmbeddedHost
from tallystick_ledger.ingest.host import Host
from tallystick_ledger.ingest.source import EMBEDDED, feed, topics_of
from tallystick_ledger.periodic import repeating
from tallystick_ledger.queries.lineage import LiveGraph
from tallystick_ledger.server import app, background
from tallystick_ledger.server.access.policy import Policy
from tallystick_ledger.server.access.sending import Entrance
from tallystick_ledger.server.duties import Duties, Tasks
from tallystick_ledger.server.metrics import Metrics
from tallystick_ledger.server.services import Services
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.folder import Folder
from tallystick_ledger.store.lease import Lease

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    folder: Path
    address: str
    port: int
    kafka: str | None
    prefix: str
    policy: Policy
    tasks: Tasks


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn waits for each response to end, and a stream's never would."""
        cast(FastAPI, self.config.app).state.streams.close()
        await super().shutdown(sockets)


def serve(settings: Settings) -> None:
    # uvicorn raises the signal again once it has stopped. As an exit, that lets the stack below unwind.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    folder = Folder(settings.folder)
    if (other := connection.hold(folder, log.info)) is not None:
        raise LedgerError(f"{folder.path} is already served at {other.url}. Use that, or give --url another folder.")
    with ExitStack() as stack:
        stack.callback(folder.unlock)
        listener = stack.enter_context(_listen(settings))
        store = Store(folder.database)
        stack.callback(store.close)
        url = _url(listener)
        duties = Duties(settings.tasks, folder.path, url, settings.kafka, settings.prefix)
        host, lease = _host(settings, folder, store, duties)
        sharing = Sharing(folder.path, store, lease) if lease else None
        if lease:
            background.share_sign_outs(settings.policy.sign_outs, lease)
        stack.callback(host.stop)
        host.start()
        metrics, entrance, lineage = Metrics(store, host), Entrance(host, store), LiveGraph(store)
        services = Services(folder, store, host, metrics, entrance, lineage, url, sharing, settings.tasks.archive)
        stack.enter_context(background.running(services, duties, lease))
        stack.enter_context(services.retention().running(settings.tasks.keep))
        application = app.create(services, settings.policy)
        stack.enter_context(repeating(application.state.indexes.warm, "The pages could not be made ready."))
        folder.write_server_address(url=url, token=settings.policy.private_secret)
        log.info("Serving %s at %s", folder.path, url)
        config = uvicorn.Config(application, log_config=None, access_log=False, timeout_graceful_shutdown=10)
        _Server(config).run([listener])


def _host(settings: Settings, folder: Folder, store: Store, duties: Duties) -> tuple[Host, Lease | None]:
    if settings.kafka is None:
        feed(store, folder, EMBEDDED)
        return EmbeddedHost(store, folder), None
    from tallystick_ledger.ingest.kafka.host import KafkaHost

    feed(store, folder, topics_of(settings.prefix))
    host = KafkaHost(store, folder.path, settings.kafka, settings.prefix, duties.destinations)
    return host, host.lease


def _listen(settings: Settings) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(settings.address, settings.port, type=socket.SOCK_STREAM)[0]
        if not ipaddress.ip_address(address[0]).is_loopback and not settings.policy.may_leave_loopback:
            raise LedgerError(
                f"Anyone who can reach {settings.address} could read and write the ledger. "
                "Set TALLYSTICK_TOKENS (`tallystick token` makes one), keep to 127.0.0.1, "
                "or add --trust-network if something else guards the port."
            )
        listener = socket.create_server(address[:2], family=family, backlog=1024)
    except OSError as error:
        raise LedgerError(
            f"Cannot listen on {settings.address}:{settings.port}: {error.strerror}. Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
