"""Named secrets, each on a line: `NAME:TERM+TERM:SECRET`. A term is a scope, `jobs=…`, `datasets=…` or `expires=…`."""

import hmac
import logging
import math
import re
import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote, unquote

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.server.access.callers import SCOPES, Caller, Grant, Team
from tallystick_schemas.text import decode

log = logging.getLogger(__name__)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")
_SHORTEST_SECRET = 16
_SECRET = re.compile(rf"[!-~]{{{_SHORTEST_SECRET},512}}")
_BOUND = re.compile(r"(jobs|datasets|expires)=(.+)")


@dataclass(frozen=True)
class Token:
    caller: Caller
    secret: str = field(repr=False)
    expires: float = math.inf

    @cached_property
    def digest(self) -> bytes:
        return _digest(self.secret)


class Keyring:
    """The tokens that were given, and those that the file holds now."""

    def __init__(self, given: Sequence[Token] = (), file: Path | None = None) -> None:
        self._given, self._file = given, file
        self._stamp = self._file_stamp()
        self._tokens = self._read(_refuse)

    def tokens(self) -> list[Token]:
        """A mistake in a changed file costs only its own line, so that it cannot keep a revoked token alive."""
        if (stamp := self._file_stamp()) != self._stamp:
            self._tokens, self._stamp = self._read(log.error), stamp
            log.info("%s has changed. There are now %d tokens.", self._file, len(self._tokens))
        return self._tokens

    def by_secret(self, secret: str) -> Token | None:
        """Every token is compared, and as digests, so the time taken tells nothing of a secret or its length."""
        digest = _digest(secret)
        matches = [token for token in self.tokens() if hmac.compare_digest(token.digest, digest)]
        return matches[0] if matches else None

    def _file_stamp(self) -> object:
        try:
            found = self._file.stat() if self._file else None
        except OSError:
            return None
        return found and (found.st_ino, found.st_size, found.st_ctime_ns)

    def _read(self, complain: Callable[[str], None]) -> list[Token]:
        tokens = list(self._given)
        for line, text in _items_in(self._file, complain) if self._file else ():
            try:
                tokens.append(parse(text, f"{self._file}, line {line}"))
            except LedgerError as error:
                complain(str(error))
        by_secret: dict[str, Token] = {}
        for token in tokens:
            if (first := by_secret.setdefault(token.secret, token)) != token:
                complain(f"Tokens {first.caller.name} and {token.caller.name} have one secret. Give each its own.")
        return list(by_secret.values())


def new_secret() -> str:
    return "tly_" + secrets.token_urlsafe(32)


def new_line(name: str, scopes: Iterable[str], team: Team, expires: datetime | None) -> str:
    terms = [
        *dict.fromkeys(scopes),
        *(f"{kind}={quote(pattern, safe='*/@')}" for kind, patterns in team._asdict().items() for pattern in patterns),
    ]
    if expires is not None:
        terms.append(f"expires={expires.astimezone(UTC):%Y%m%dT%H%M%SZ}")
    return f"{name}:{'+'.join(terms)}:{new_secret()}"


def of_variable(setting: str) -> list[Token]:
    return [parse(text, f"Token {place} of TALLYSTICK_TOKENS") for place, (_, text) in enumerate(_items(setting), 1)]


def parse(text: str, where: str) -> Token:
    """The text is never quoted in an error: any part of a malformed token may be its secret."""
    try:
        return _token(*(part.strip() for part in text.split(":", 2)))
    except ValueError as error:
        raise LedgerError(f"{where}: {error}. `tallystick token NAME --scope emit` makes one.") from None


def _token(name: str, terms: str = "", secret: str | None = None) -> Token:
    if secret is None:
        raise ValueError("a token is written NAME:SCOPE+SCOPE:SECRET")
    if not _NAME.fullmatch(name):
        raise ValueError("a name is up to 64 letters, digits and _.@-, and starts with a letter or digit")
    scopes, bounds = set(), {"jobs": list[str](), "datasets": [], "expires": []}
    for term in terms.split("+"):
        if bound := _BOUND.fullmatch(term):
            bounds[bound[1]].append(unquote(bound[2]))
        else:
            scopes.add(term)
    if not scopes or not scopes <= set(SCOPES):
        raise ValueError("the scopes are emit, read and admin, joined by + to any jobs=, datasets= and expires=")
    if not _SECRET.fullmatch(secret):
        raise ValueError(f"a secret is {_SHORTEST_SECRET} to 512 printable ASCII characters, with no space or comma")
    try:
        expires = [datetime.strptime(text, "%Y%m%dT%H%M%S%z").timestamp() for text in bounds["expires"]]
    except ValueError:
        raise ValueError("expires is written like 20270131T000000Z") from None
    team = Team(bounds["jobs"], bounds["datasets"])
    grant = Grant(frozenset(scopes), team if any(team) else None)
    return Token(Caller(name, [grant]), secret, min(expires, default=math.inf))


def _items_in(file: Path, complain: Callable[[str], None]) -> list[tuple[int, str]]:
    try:
        if items := _items(decode(file.read_bytes())):
            return items
        complain(f"{file} holds no token. Add a line that `tallystick token NAME --scope …` prints.")
    except OSError as error:
        complain(f"The tokens file {file} cannot be read: {error.strerror}.")
    except UnicodeError:
        complain(f"The tokens file {file} cannot be read as text. Save it as UTF-8.")
    return []


def _items(text: str) -> list[tuple[int, str]]:
    lines = [(number, re.split(r"(?:^|\s)#", line)[0]) for number, line in enumerate(text.splitlines(), 1)]
    return [(number, item) for number, line in lines for item in line.split(",") if item.strip()]


def _refuse(problem: str) -> None:
    raise LedgerError(problem)


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="backslashreplace")).digest()
