"""The rule for a request, from its method, path and headers. A route that is not named here is closed, not open."""

import ipaddress
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.requests import cookie_parser

from tallystick_ledger.server.access.tokens import NOBODY, OWNER, Caller, Keyring, Scope, Token, new_secret

COOKIE = "tallystick_session"

_PROBES = ("/healthz", "/readyz")
_POSTS: dict[str, Scope | None] = {
    "/api/v1/events": "emit",
    "/api/v1/lineage": "emit",
    "/api/v1/lineage/batch": "emit",
    "/api/v1/sql": "read",
    "/api/v1/stale": "read",
    "/sign-in": None,
    "/sign-out": None,
}
# No public DNS can point these at this machine.
_OWN_NAMES = ("localhost", "*.localhost", "host.docker.internal", "host.containers.internal")


class Refusal(NamedTuple):
    status: int
    reason: str


def scope_needed(method: str, path: str) -> Scope | None:
    if method in ("GET", "HEAD"):
        return None if path in (*_PROBES, "/sign-in") or path.startswith("/static/") else "read"
    return _POSTS.get(path.removesuffix("/"), "admin") if method == "POST" else "admin"


def lacking(caller: Caller, scope: Scope, doing: str = "This") -> str:
    return (
        f"{doing} needs the {scope} scope, and token {caller.name} has only {' and '.join(sorted(caller.scopes))}. "
        "Nothing was changed. Use another token."
    )


class Policy:
    def __init__(self, tokens: Sequence[Token] = (), hosts: Sequence[str] = (), *, trust_network: bool = False) -> None:
        self.needs_tokens = bool(tokens)
        self.may_leave_loopback = self.needs_tokens or trust_network
        self.private_secret = new_secret()
        """For the commands on the server's folder, which could read its files anyway."""
        self.keyring = Keyring([*tokens, Token(OWNER, self.private_secret)])
        self._hosts = [_hostname(host if "//" in host else f"//{host}") for host in hosts]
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
        if scope is None or caller.may(scope):
            return caller
        if caller is not NOBODY:
            return Refusal(403, lacking(caller, scope))
        problem = "This server does not know that token" if "authorization" in headers else "A token is needed"
        return Refusal(401, f"{problem}. Set TALLYSTICK_TOKEN, or send the header Authorization: Bearer SECRET.")

    def _caller(self, headers: Mapping[str, str], now: float) -> Caller:
        if not self.needs_tokens:
            return OWNER
        kind, _, secret = headers.get("authorization", "").partition(" ")
        if kind.lower() == "bearer":
            token = self.keyring.by_secret(secret.strip())
        else:
            token = self.keyring.by_session(cookie_parser(headers.get("cookie", "")).get(COOKIE, ""), now)
        return NOBODY if token is None else token.caller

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
