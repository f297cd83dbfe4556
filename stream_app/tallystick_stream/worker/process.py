"""A worker as a process: its signals, its folder, and its port for health and metrics."""

import asyncio
import gc
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import uvloop
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from tallystick_stream import logs
from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.worker.copies import own_folder
from tallystick_stream.worker.worker import Worker

log = logging.getLogger(__name__)


def run(cluster: Cluster, state: Path, listen: tuple[str, int] | None, *, accept_loss: bool) -> None:
    """Returns after SIGTERM or SIGINT. Faust's thread may be left waiting for a broker, so exit without joining it."""
    logs.configure()
    # A batch makes thousands of short-lived objects and few cycles.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    loop = uvloop.new_event_loop()
    asyncio.set_event_loop(loop)
    with own_folder(state / cluster.topics.prefix) as folder:
        loop.run_until_complete(_until_signalled(cluster, folder, listen, accept_loss))
    log.info("Stopped")


async def _until_signalled(cluster: Cluster, folder: Path, listen: tuple[str, int] | None, accept_loss: bool) -> None:
    worker = Worker(cluster, folder, accept_loss=accept_loss)
    async with AsyncExitStack() as stack:
        if listen:
            await stack.enter_async_context(_serving(worker, *listen))
        running = asyncio.create_task(worker.run())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, running.cancel)
        with suppress(asyncio.CancelledError):
            await running


@asynccontextmanager
async def _serving(worker: Worker, host: str, port: int) -> AsyncIterator[None]:
    async def alive(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def ready(_: web.Request) -> web.Response:
        if problem := worker.problem():
            return web.json_response({"status": "not ready", "reason": problem}, status=503)
        return web.json_response({"status": "ok"})

    async def metrics(_: web.Request) -> web.Response:
        worker.measure()
        body = generate_latest(worker.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", metrics)])
    server = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await server.setup()
    try:
        await web.TCPSite(server, host, port).start()
        yield
    finally:
        await server.cleanup()
