"""The host behind `serve --kafka`. Its Kafka clients live on an event loop in a thread of their own."""

import asyncio
import logging
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import uvloop

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.ingest.host import Freshness, Unavailable, lag_problem
from tallystick_ledger.ingest.kafka import event_records
from tallystick_ledger.ingest.kafka.backlog import Backlog
from tallystick_ledger.ingest.kafka.follower import Follower
from tallystick_ledger.ingest.kafka.forwarder import Forwarder
from tallystick_ledger.ingest.kafka.frontier import Frontier
from tallystick_ledger.ingest.kafka.lease import KafkaLease
from tallystick_ledger.ingest.kafka.sender import Sender
from tallystick_ledger.store.database import Store
from tallystick_schemas.submission import Channel, Receipt
from tallystick_stream import logs
from tallystick_stream.fold.messages.orders import Order
from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.topics import Refusal

_FIRST_LOOK_SECONDS = 15
_RETRY_SECONDS = 1
_WATCH_SECONDS = 3
_INBOX_SECONDS = 0.05
_STOP_SECONDS = 10
_RELEASE_SECONDS = 2
_LONGEST_SEND_SECONDS = 300
_WORKERS_BEHIND = "The workers have a backlog or are changing over, or a producer has left a transaction open."

log = logging.getLogger(__name__)
log.addFilter(logs.Sparing())


class KafkaHost:
    def __init__(self, store: Store, folder: Path, bootstrap: str, prefix: str, duties: dict[str, str]) -> None:
        try:
            self._cluster = Cluster(bootstrap, prefix)
        except Refusal as refusal:
            raise LedgerError(str(refusal)) from None
        self._folder = folder
        self._sender, self._follower = Sender(self._cluster), Follower(self._cluster, store)
        self._frontier = Frontier(self._cluster, self._follower)
        self._backlog = Backlog(self._follower)
        self.lease = KafkaLease(
            self._cluster, self._follower, store, f"{socket.gethostname()}:{folder.resolve()}", duties
        )
        self._forwarded = threading.Condition()
        self._forwarded_to = 0.0
        self._loop = uvloop.new_event_loop()
        self._stopping = threading.Event()
        self._stopped = asyncio.Event()
        self._looked = threading.Event()
        self._refusal: str | None = None
        self._trouble: dict[str, str | None] = {"sender": None, "follower": None, "inbox": None, "lease": None}
        self._workers = 0
        self._kafka = threading.Thread(target=lambda: self._loop.run_until_complete(self._main()), daemon=True)
        self._inbox = threading.Thread(target=self._forward, daemon=True)

    def start(self) -> None:
        """With the broker away, the server starts all the same, so that the ledger can be read."""
        logs.quiet_clients()
        self._kafka.start()
        self._looked.wait(_FIRST_LOOK_SECONDS)
        if self._refusal:
            self.stop()
            raise LedgerError(self._refusal)
        self._inbox.start()

    def submit(self, messages: list[bytes], door: Channel, sender: str | None = None) -> Receipt:
        wrapped, receipt = event_records.wrap(messages, door, sender)
        if wrapped:
            self._send(wrapped)
        return receipt

    def reject(self, refused: list[tuple[bytes, str]], sender: str | None) -> None:
        self._send([event_records.stray(message, reason, sender) for message, reason in refused])

    def order(self, orders: Sequence[Order]) -> None:
        self._send([], orders)

    def catch_up(self) -> None:
        """Events reach the views by way of the workers, which a query does not wait for."""

    def await_fold(self, seconds: float, moment: int | None = None) -> Freshness:
        asked = time.monotonic()
        with self._forwarded:
            if moment is None and not self._forwarded.wait_for(lambda: self._forwarded_to >= asked, seconds):
                return Freshness(None, self.problem() or "The folder's inbox is still being passed on to Kafka.")
        waiting = self._frontier.wait(asked + seconds - time.monotonic(), moment)
        moment, is_folded = asyncio.run_coroutine_threadsafe(waiting, self._loop).result(seconds + _STOP_SECONDS)
        return Freshness(moment, None if is_folded else self.problem() or _WORKERS_BEHIND)

    def problem(self) -> str | None:
        if known := self._refusal or next(filter(None, self._trouble_now()), None):
            return known
        if not (self._sender.connected and self._follower.connected):
            return f"Connecting to Kafka at {self._cluster.address}."
        if not self._workers:
            return (
                "No worker is running, so events are kept but not checked. Start one: "
                f"tallystick worker --kafka {self._cluster.address} --prefix {self._cluster.topics.prefix}"
            )
        return self._backlog.problem() or lag_problem(self._frontier.lag()) or self._vacancy()

    def gauges(self) -> dict[str, float]:
        return {
            "kafka_connected": float(self._sender.connected and self._follower.connected),
            "kafka_workers": self._workers,
            "kafka_waiting_bytes": self._sender.waiting_bytes,
            "kafka_entries_lag": sum(self._follower.lags.copy().values()),
            "fold_behind_seconds": max(self._frontier.lag(), self._backlog.seconds()),
            "lease_held": float(self.lease.tenure is not None),
            "lease_unserved_destinations": len(self.lease.unserved()),
        }

    def stop(self) -> None:
        self._stopping.set()
        self._loop.call_soon_threadsafe(self._stopped.set)
        for thread in (self._kafka, self._inbox):
            if thread.is_alive():
                thread.join(_STOP_SECONDS)

    def _vacancy(self) -> str | None:
        if not self.lease.is_vacant():
            return None
        return f"No server holds the lease, so nobody is notified. {self._trouble['lease'] or ''}".strip()

    def _trouble_now(self) -> list[str | None]:
        return [
            None if self._sender.connected else self._trouble["sender"],
            None if self._follower.connected else self._trouble["follower"],
            self._trouble["inbox"],
        ]

    def _send(self, wrapped: list[event_records.EventRecord], orders: Sequence[Order] = ()) -> None:
        if self._refusal or self._stopping.is_set():
            raise Unavailable(self._refusal or "The server is stopping. Send the events again.")
        asyncio.run_coroutine_threadsafe(self._sender.send(wrapped, orders), self._loop).result(_LONGEST_SEND_SECONDS)

    async def _main(self) -> None:
        tasks = [
            asyncio.create_task(self._keep("sender", self._sender.run)),
            asyncio.create_task(self._keep("follower", self._follower.run)),
            asyncio.create_task(self._keep("frontier", self._frontier.run)),
            asyncio.create_task(self._keep("watcher", self._watch)),
            asyncio.create_task(self._keep("lease", self.lease.run)),
        ]
        await self._stopped.wait()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.lease.release(), _RELEASE_SECONDS)
        for task in tasks:
            task.cancel()
        self._sender.refuse("The server is stopping.")
        await asyncio.wait(tasks, timeout=_STOP_SECONDS)
        await asyncio.sleep(0.1)  # Lets the clients close their connections.
        self._cluster.close()

    async def _keep(self, name: str, work: Callable[[Layout], Awaitable[None]]) -> None:
        while not self._refusal:
            try:
                layout = await self._cluster.refresh()
                await self._follower.claim(layout)
                self._looked.set()
                await work(layout)
            except Refusal as refusal:
                self._refusal = str(refusal)
                self._sender.refuse(self._refusal)
                log.error(self._refusal)
                self._looked.set()
            except Exception as error:
                cause = str(error) if isinstance(error, LedgerError) else f"{self._cluster.explain(error)}."
                self._trouble[name] = cause
                if name == "sender":
                    self._sender.refuse(cause)
                log.warning("Trying again: %s", cause)
                self._looked.set()
                await asyncio.sleep(_RETRY_SECONDS)

    async def _watch(self, layout: Layout) -> None:
        while await self._cluster.refresh() is layout:
            with suppress(Exception):  # A cluster that has never had a group is slow to say so.
                self._workers = await self._cluster.ask(lambda admin: admin.members(layout.topics.group))
            self._backlog.seconds()
            await asyncio.sleep(_WATCH_SECONDS if self._workers else _RETRY_SECONDS)

    def _forward(self) -> None:
        with closing(Forwarder(self._folder, self._send)) as forwarder:
            while not self._stopping.wait(_RETRY_SECONDS if self._trouble["inbox"] else _INBOX_SECONDS):
                try:
                    if self._sender.connected:
                        began = time.monotonic()
                        forwarder.forward()
                        with self._forwarded:
                            self._forwarded_to = began
                            self._forwarded.notify_all()
                    self._trouble["inbox"] = None
                except Exception as error:
                    self._trouble["inbox"] = f"The folder's inbox was not passed on to Kafka: {error}"
                    log.warning("The folder's inbox was not passed on to Kafka: %s", error)
