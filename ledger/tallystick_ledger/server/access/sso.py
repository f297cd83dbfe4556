"""Single sign-on: the operator's settings, and the OpenID Connect exchange, which Authlib carries out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Self

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from pydantic import AfterValidator, Field, model_validator
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from tallystick_ledger.server.access.callers import SCOPES, Caller, Grant, Team
from tallystick_ledger.server.access.sessions import Session
from tallystick_ledger.settings import FromEnvironment, Names, Seconds, Strict
from tallystick_ledger.settings.values import problem_at, suggest
from tallystick_schemas.addresses import is_loopback

_EVERYONE = "*"
_WAIT_SECONDS = 15


def _issuer(url: str) -> str:
    if not (url.startswith("https://") or (url.startswith("http://") and is_loopback(url))):
        raise ValueError("expected the provider's https:// address, without /.well-known/openid-configuration")
    return url


class Group(Strict):
    scopes: Names = Field(min_length=1)
    jobs: Names | None = None
    datasets: Names | None = None

    @model_validator(mode="after")
    def _names_real_scopes(self) -> Self:
        for scope in set(self.scopes) - set(SCOPES):
            raise problem_at(("scopes",), f"there is no scope {scope!r}. {suggest(scope, list(SCOPES))}")
        return self

    def grant(self) -> Grant:
        is_bound = self.jobs is not None or self.datasets is not None
        return Grant(frozenset(self.scopes), Team(self.jobs or [], self.datasets or []) if is_bound else None)


class Settings(Strict):
    issuer: Annotated[FromEnvironment, AfterValidator(_issuer)]
    client_id: FromEnvironment
    client_secret: Annotated[FromEnvironment, Field(min_length=16, repr=False)]
    """It also signs the sessions, so it must not be short."""
    request_scopes: Names = Field(["email", "profile"])
    name_claim: str = "email"
    groups_claim: str = "groups"
    session: Annotated[Seconds, Field(gt=0)] = 12 * 3600
    groups: dict[str, Group] = Field(min_length=1)


class SingleSignOn:
    """Both steps keep their state in `request.session`, which the caller carries from one to the other."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.secret = settings, settings.client_secret
        self._provider: Any = OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=settings.client_secret,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.request_scopes])),
                "code_challenge_method": "S256",
                "timeout": _WAIT_SECONDS,
                "trust_env": not is_loopback(settings.issuer),
            },
        )

    def caller(self, session: Session) -> Caller:
        """Grants are looked up each time, so changed settings hold for the sessions that are open."""
        groups = self.settings.groups
        return Caller(session.name, [groups[name].grant() for name in session.groups if name in groups], True)

    async def begin(self, request: Request, callback: str) -> Response:
        with self._explaining():
            response: Response = await self._provider.authorize_redirect(request, callback)
        return response

    async def finish(self, request: Request) -> Session:
        with self._explaining():
            answer = await self._provider.authorize_access_token(request)
        return self.session_of(answer.get("userinfo") or {})

    def session_of(self, claims: dict[str, Any]) -> Session:
        """From the claims of an ID token that has been verified."""
        settings = self.settings
        if not isinstance(name := claims.get(settings.name_claim), str) or not name:
            raise HTTPException(403, f"The provider gave no {settings.name_claim!r} claim. Set another name_claim.")
        if settings.name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise HTTPException(403, f"The provider has not verified the address {name}. Verify it, and sign in again.")
        theirs = _listed(claims.get(settings.groups_claim))
        groups = [group for group in settings.groups if group in (*theirs, _EVERYONE)]
        session = Session.start(name, settings.session, groups)
        if not self.caller(session).may("read"):
            found = f"The {settings.groups_claim!r} claim has: {', '.join(map(str, theirs[:20])) or 'nothing'}."
            raise HTTPException(403, f"{name} is in no group that may read this ledger. {found}")
        return session

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except AuthlibBaseError as error:
            raise HTTPException(400, f"Signing in failed: {error.description or error.error}. Start again.") from None
        except (httpx2.HTTPError, ValueError, RuntimeError) as error:
            reason = f"{self.settings.issuer} did not answer as an OpenID provider ({error}). Tokens still work."
            raise HTTPException(502, reason) from None


def _listed(claim: Any) -> Sequence[Any]:
    return claim if isinstance(claim, list) else [] if claim is None else [claim]
