"""What every page needs: its style and script, and a way to sign in."""

import time
from pathlib import PurePath

from fastapi import APIRouter, Request, Response

from tallystick_ledger.server.access.policy import COOKIE, Policy
from tallystick_ledger.server.access.tokens import SESSION_SECONDS
from tallystick_ledger.server.pages.forms import Form, go_back
from tallystick_ledger.server.pages.rendering import assets, render
from tallystick_ledger.server.paths import found

router = APIRouter()

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@router.get("/static/{name}")
async def static(name: str) -> Response:
    content = found(assets().get(name), "file", name)
    return Response(content, 200, {"Cache-Control": "max-age=31536000, immutable"}, _TYPES[PurePath(name).suffix])


@router.get("/sign-in")
def sign_in_page(request: Request) -> Response:
    return render(request, "sign_in.html", back="/", reason=None) if _policy(request).needs_tokens else go_back({})


@router.post("/sign-in")
def sign_in(request: Request, form: Form) -> Response:
    token = _policy(request).keyring.by_secret(form.get("secret", "").strip())
    if token is None or not token.caller.may("read"):
        reason = "That token can only send events." if token else "This server does not know that token."
        return render(request, "sign_in.html", 401, back=form.get("back", "/"), reason=reason)
    response = go_back(form)
    # Lax, so that a link in a chat message opens signed in. The Origin check is what stops forged posts.
    response.set_cookie(
        COOKIE,
        token.session(int(time.time()) + SESSION_SECONDS),
        max_age=SESSION_SECONDS,
        secure=request.headers.get("origin", "").startswith("https:"),
        httponly=True,
        samesite="lax",
    )
    return response


@router.post("/sign-out")
def sign_out() -> Response:
    response = go_back({"back": "/sign-in"})
    response.delete_cookie(COOKIE)
    return response


def _policy(request: Request) -> Policy:
    policy: Policy = request.app.state.policy
    return policy
