"""The application: its routes, its description, and how a failure is answered."""

import json
from collections.abc import Mapping
from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tallystick_ledger.errors import LedgerError, QueryError
from tallystick_ledger.server import api
from tallystick_ledger.server.access.guard import Guard
from tallystick_ledger.server.access.policy import Policy
from tallystick_ledger.server.bodies import ExactJson
from tallystick_ledger.server.pages import rendering
from tallystick_ledger.server.pages.indexes import Indexes
from tallystick_ledger.server.services import Services
from tallystick_ledger.server.streams import Streams
from tallystick_schemas import json_schema


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Events are read by our own exact parser, so FastAPI does not know their models."""
        if self.openapi_schema is None:
            event = json_schema.schemas()["event.schema.json"]
            event = json.loads(json.dumps(event).replace("#/$defs/", "#/components/schemas/"))
            del event["$schema"]
            super().openapi()["components"]["schemas"] |= event.pop("$defs") | {"Event": event}
        return super().openapi()


def create(services: Services, policy: Policy | None = None) -> FastAPI:
    # FastAPI's own documentation pages load scripts from another site, so they are off.
    app = _Application(title="Tallystick", version=version("tallystick"), docs_url=None, redoc_url=None)
    app.state.services = services
    app.state.streams = Streams(services.store)
    app.state.indexes = Indexes(services.store, services.lineage)
    app.state.policy = policy or Policy()
    app.add_middleware(Guard, policy=app.state.policy, refuse=_refusal)
    for module in iter_modules(api.__path__):
        app.include_router(import_module(f"{api.__name__}.{module.name}").router)
    for failure in (HTTPException, LedgerError, RequestValidationError, ClientDisconnect, MemoryError):
        app.add_exception_handler(failure, _refuse)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _refusal(request, error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return _refusal(request, 400, f"{first['loc'][:2][-1]}: {first['msg']}")
    if isinstance(error, QueryError | ClientDisconnect):
        return _refusal(request, 400, str(error))
    reason = "The server is short of memory. Try again shortly." if isinstance(error, MemoryError) else str(error)
    return _refusal(request, 503, reason, {"Retry-After": "1"})


def _refusal(request: Request, status: int, reason: str, headers: Mapping[str, str] | None = None) -> Response:
    is_for_a_person = rendering.wants_a_page(request)
    response = rendering.refusal(request, status, reason) if is_for_a_person else ExactJson({"error": reason}, status)
    response.headers.update({"WWW-Authenticate": "Bearer"} if status == 401 else headers or {})
    return response
