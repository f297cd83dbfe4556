"""What every page needs: its style and script, and ways to sign in."""

from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from tallystick_ledger.server.access import sessions
from tallystick_ledger.server.access.policy import Policy, Refusal
from tallystick_ledger.server.access.sessions import Session
from tallystick_ledger.server.pages.forms import Form, go_back
from tallystick_ledger.server.pages.rendering import assets, render
from tallystick_ledger.server.paths import found

if TYPE_CHECKING:
    from tallystick_ledger.server.access.sso import SingleSignOn

router = APIRouter()

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_ATTEMPT_COOKIE = "tallystick_sign_in"
_ATTEMPT_SECONDS = 900
_CALLBACK = "/sign-in/callback"


async def _policy(request: Request) -> Policy:
    policy: Policy = request.app.state.policy
    return policy


PolicyDep = Annotated[Policy, Depends(_policy)]


@router.get("/static/{name}")
async def static(name: str) -> Response:
    content = found(assets().get(name), "file", name)
    return Response(content, 200, {"Cache-Control": "max-age=31536000, immutable"}, _TYPES[PurePath(name).suffix])


@router.get("/sign-in")
def sign_in_page(request: Request, policy: PolicyDep) -> Response:
    return render(request, "sign_in.html", back="/", reason=None) if policy.needs_tokens else go_back({})


@router.post("/sign-in")
def sign_in(request: Request, form: Form, policy: PolicyDep) -> Response:
    secret = form.get("secret", "").strip()
    caller = policy.holder_of(secret)
    if isinstance(caller, Refusal) or not caller.may("read"):
        reason = caller.reason if isinstance(caller, Refusal) else "That token can only send events."
        return render(request, "sign_in.html", 401, back=form.get("back", "/"), reason=reason)
    cookie = Session.start(caller.name or "", sessions.TOKEN_SECONDS).cookie(secret)
    return _with_cookie(go_back(form), request, sessions.COOKIE, cookie, sessions.TOKEN_SECONDS)


@router.get("/sign-in/provider")
async def go_to_the_provider(request: Request, policy: PolicyDep, back: str = "/") -> Response:
    sso = _single_sign_on(policy)
    request.scope["session"] = {"back": back[:1500]}
    response = await sso.begin(request, f"{policy.link}{_CALLBACK}")
    attempt = sessions.signed(request.session, sso.secret, "attempt")
    return _with_cookie(response, request, _ATTEMPT_COOKIE, attempt, _ATTEMPT_SECONDS)


@router.get(_CALLBACK)
async def come_back_from_the_provider(request: Request, policy: PolicyDep) -> Response:
    sso = _single_sign_on(policy)
    attempt = sessions.unsigned(request.cookies.get(_ATTEMPT_COOKIE, ""), sso.secret, "attempt")
    if attempt is None:
        raise HTTPException(400, f"This browser began no sign-in here, or took too long. Start again at {policy.link}")
    request.scope["session"] = attempt
    session = await sso.finish(request)
    response = _with_cookie(go_back(attempt), request, _ATTEMPT_COOKIE, "", 0)
    return _with_cookie(response, request, sessions.COOKIE, session.cookie(sso.secret), int(sso.settings.session))


@router.post("/sign-out")
def sign_out(request: Request, policy: PolicyDep) -> Response:
    policy.sign_out(request.cookies.get(sessions.COOKIE, ""))
    return _with_cookie(go_back({"back": "/sign-in"}), request, sessions.COOKIE, "", 0)


def _single_sign_on(policy: Policy) -> "SingleSignOn":
    if policy.sso is None:
        raise HTTPException(404, "This server has no single sign-on. Start it with --sso FILE.")
    return policy.sso


def _with_cookie(response: Response, request: Request, name: str, value: str, seconds: int) -> Response:
    """Lax, so that a link in a chat message opens signed in. The Origin check is what stops forged posts."""
    policy: Policy = request.app.state.policy
    is_secure = request.headers.get("origin", policy.link).startswith("https:")
    response.set_cookie(name, value, seconds, path=policy.root or "/", secure=is_secure, httponly=True, samesite="lax")
    return response
