"""The middleware that puts every request to the policy before any route sees it."""

import logging
import time
from collections.abc import Callable
from urllib.parse import unquote

import anyio
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tallystick_ledger.server.access.policy import Policy, Refusal
from tallystick_schemas.limits import REQUEST_BYTES

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 5
_HEADERS = {
    # Should a user's text ever get into a page as markup, it could still neither run nor call out.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, policy: Policy, refuse: Callable[[Request, int, str], Response]) -> None:
        self._app, self._policy, self._refuse = app, policy, refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        if root := self._policy.root:
            scope = _beneath(root, scope)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if root and "location" in headers and message["status"] in (303, 307):
                    within = headers["location"].removeprefix(str(request.base_url))
                    headers["location"] = f"{root}/{within.lstrip('/')}"
            await send(message)

        request = Request(scope)
        judged = self._policy.judge(request.method, scope["path"], request.headers, time.time())
        if not isinstance(judged, Refusal):
            request.state.caller = judged
            return await self._app(scope, receive, send_with_headers)
        facts = {"status": judged.status, "path": scope["path"][:200], "client": request.client and request.client.host}
        log.warning("Refused a request: %s", judged.reason[:300], extra=facts)
        await _drain(request, receive)
        return await self._refuse(request, *judged)(scope, receive, send_with_headers)


def _beneath(root: str, scope: Scope) -> Scope:
    """Some proxies take their path off a request, and others leave it on."""
    if not (scope["raw_path"] + b"/").startswith(f"{root}/".encode()):
        return scope
    raw_path = scope["raw_path"][len(root) :] or b"/"
    return {**scope, "raw_path": raw_path, "path": unquote(raw_path)}


async def _drain(request: Request, receive: Receive) -> None:
    """A client that is still sending when the connection closes sees a reset, and never the reason."""
    left = 0 if "expect" in request.headers else REQUEST_BYTES
    with anyio.move_on_after(_DRAIN_SECONDS):
        while left > 0 and (message := await receive()).get("more_body"):
            left -= len(message["body"])
