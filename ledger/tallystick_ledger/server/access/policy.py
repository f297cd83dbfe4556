"""The rule for a request, from its method, path and headers. A route that is not named here is closed, not open."""

import hmac
import ipaddress
import time
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from starlette.requests import cookie_parser

from tallystick_ledger.server.access.callers import NOBODY, OWNER, Caller, Scope
from tallystick_ledger.server.access.sessions import COOKIE, Session, SignOuts
from tallystick_ledger.server.access.tokens import Keyring, Token, new_secret
from tallystick_schemas import times

if TYPE_CHECKING:
    from tallystick_ledger.server.access.sso import SingleSignOn

_PROBES = ("/healthz", "/readyz")
_SIGNING_IN = ("/sign-in", "/sign-in/provider", "/sign-in/callback")
# Any other change is to the whole ledger, so it is not for a team's admin.
_POSTS: dict[str, Scope | None] = {
    "/api/v1/events": "emit",
    "/api/v1/lineage": "emit",
    "/api/v1/lineage/batch": "emit",
    "/api/v1/sql": "read",
    "/api/v1/stale": "read",
    "/acknowledge": "admin",
    "/sign-in": None,
    "/sign-out": None,
}
# No public DNS can point these at this machine.
_OWN_NAMES = ("localhost", "*.localhost", "host.docker.internal", "host.containers.internal")
_HOW_TO_SEND = "Set TALLYSTICK_TOKEN, or send the header Authorization: Bearer SECRET."


class Refusal(NamedTuple):
    status: int
    reason: str


def scope_needed(method: str, path: str) -> Scope | None:
    if method in ("GET", "HEAD"):
        return None if path in (*_PROBES, *_SIGNING_IN) or path.startswith("/static/") else "read"
    return _POSTS.get(path.removesuffix("/"), "admin") if method == "POST" else "admin"


class Policy:
    """`link` is where people reach the pages. Its path is the `root` under which a proxy has put them."""

    def __init__(
        self,
        keyring: Keyring | None = None,
        hosts: Sequence[str] = (),
        *,
        trust_network: bool = False,
        link: str = "",
        sso: "SingleSignOn | None" = None,
        sign_outs: SignOuts | None = None,
    ) -> None:
        self._keyring, self.sso, self.sign_outs = keyring or Keyring(), sso, sign_outs or SignOuts()
        self.needs_tokens = bool(self._keyring.tokens() or sso)
        self.may_leave_loopback = self.needs_tokens or trust_network
        self.private_secret = new_secret()
        """For the commands on the server's folder, which could read its files anyway."""
        self.link = link.rstrip("/")
        self.root = urlsplit(self.link).path
        self._hosts = [_hostname(host if "//" in host else f"//{host}") for host in filter(None, [*hosts, link])]
        self._trust_network = trust_network

    def judge(self, method: str, path: str, headers: Mapping[str, str], now: float) -> Caller | Refusal:
        """`headers` has its names in lower case."""
        if method in ("GET", "HEAD") and path in _PROBES:
            return NOBODY
        if not self._is_our_host(method, headers):
            return Refusal(
                403,
                f"This server does not answer to the name {headers.get('host', '')!r}. "
                "Use 127.0.0.1, or start it with --allow-host NAME or with tokens.",
            )
        if not self._is_our_origin(method, headers):
            return Refusal(
                403, "The request came from a page of another site. Behind a proxy, start serve with --allow-host NAME."
            )
        caller, scope = self._caller(headers, now), scope_needed(method, path)
        if isinstance(caller, Refusal):
            return caller if scope else NOBODY
        if scope and not caller.may(scope):
            return Refusal(403, caller.lacks(scope))
        if scope == "admin" and path not in _POSTS and (team := caller.team("admin")):
            patterns = ", ".join(map(repr, dict.fromkeys([*team.jobs, *team.datasets])))
            return Refusal(403, f"This changes the whole ledger, and {caller} is bound to {patterns}. Use an admin's.")
        return caller

    def holder_of(self, secret: str, now: float | None = None) -> Caller | Refusal:
        if hmac.compare_digest(secret.encode(errors="replace"), self.private_secret.encode()):
            return OWNER
        if (token := self._keyring.by_secret(secret)) is None:
            return Refusal(401, f"This server does not know that token. {_HOW_TO_SEND}")
        return _unless_expired(token, time.time() if now is None else now)

    def sign_out(self, cookie: str) -> None:
        if found := self._session(cookie, time.time()):
            self.sign_outs.end(found[0])

    def _caller(self, headers: Mapping[str, str], now: float) -> Caller | Refusal:
        if not self.needs_tokens:
            return OWNER
        kind, _, secret = headers.get("authorization", "").partition(" ")
        if kind.lower() == "bearer":
            return self.holder_of(secret.strip(), now)
        found = self._session(cookie_parser(headers.get("cookie", "")).get(COOKIE, ""), now)
        return found[1] if found else Refusal(401, f"A token is needed. {_HOW_TO_SEND}")

    def _session(self, cookie: str, now: float) -> tuple[Session, Caller | Refusal] | None:
        found = next(self._signed_by_us(cookie, now), None) if cookie else None
        return found if found and now < found[0].until and found[0] not in self.sign_outs else None

    def _signed_by_us(self, cookie: str, now: float) -> Iterator[tuple[Session, Caller | Refusal]]:
        if self.sso and (session := Session.read(cookie, self.sso.secret)):
            yield session, self.sso.caller(session)
        for token in self._keyring.tokens():
            if session := Session.read(cookie, token.secret):
                yield session, _unless_expired(token, now)

    def _is_our_host(self, method: str, headers: Mapping[str, str]) -> bool:
        """Stops a page whose own name has been pointed at this machine. Such a page has no token or cookie."""
        name = _hostname("//" + headers.get("host", "localhost"))
        if self.needs_tokens or _is_address(name) or _matches(name, [*_OWN_NAMES, *self._hosts]):
            return True
        is_a_program = method == "POST" and "origin" not in headers
        is_a_service_name = bool(name) and "." not in name
        return self._trust_network and (is_a_program or is_a_service_name)

    def _is_our_origin(self, method: str, headers: Mapping[str, str]) -> bool:
        origin = headers.get("origin")
        if origin is None:
            return method in ("GET", "HEAD") or headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        # A proxy may have rewritten Host. A pattern is not enough then: it would let in every site under it.
        return origin.partition("://")[2].lower() == headers.get("host", "?").lower() or (
            _hostname(origin) in filter(None, self._hosts)
        )


def _unless_expired(token: Token, now: float) -> Caller | Refusal:
    if now < token.expires:
        return token.caller
    when = times.spell(int(token.expires) * times.SECOND)
    return Refusal(401, f"Token {token.caller.name} expired at {when}. Ask for a new one.")


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
