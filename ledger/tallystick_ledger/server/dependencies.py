"""The server's own ledger, in the shape that the reports take."""

from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from anyio import Semaphore
from fastapi import Depends

from tallystick_ledger.server.bodies import Allowance
from tallystick_ledger.server.services import Services, ServicesDep
from tallystick_ledger.store.ledger import Ledger, Limits, Result
from tallystick_schemas.submission import Receipt

_waiting = Allowance(128, "The server has more readers waiting than it can take. Try again shortly.")
# Well under the size of the thread pool, so that readers cannot keep events out.
_AT_ONCE = 8
_running = Semaphore(_AT_ONCE)

meanwhile = ThreadPoolExecutor(_AT_ONCE, "reader").submit
"""Ask one part of a page beside the rest. Half of a small query's time is its planning, which takes one core."""


class Served(Ledger):
    def __init__(self, services: Services) -> None:
        self._services = services

    def query(self, sql: str, params: Sequence[Any] = (), limits: Limits | None = None) -> Result:
        return self._services.store.query(sql, params, limits)

    def submit(self, messages: list[bytes]) -> Receipt:
        return self._services.submit(messages, "direct")


async def _ledger(services: ServicesDep) -> AsyncIterator[Served]:
    with _waiting.one():
        async with _running:
            yield Served(services)


Reading = Annotated[Served, Depends(_ledger, scope="function")]
