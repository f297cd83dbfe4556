"""Named secrets with scopes, and the browser sessions made from them."""

import hmac
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Literal, get_args

from tallystick_ledger.errors import LedgerError
from tallystick_schemas.text import decode

Scope = Literal["emit", "read", "admin"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
SESSION_SECONDS = 14 * 24 * 3600

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")
_SHORTEST_SECRET = 16
_SECRET = re.compile(rf"[!-~]{{{_SHORTEST_SECRET},512}}")
_SESSION = re.compile(r"1\.([0-9]{1,12})\.[0-9a-f]{64}")


@dataclass(frozen=True)
class Caller:
    name: str | None
    """None where no token is needed, and for the commands on the server's own folder."""
    scopes: frozenset[str]

    def may(self, scope: Scope) -> bool:
        return scope in self.scopes or "admin" in self.scopes


OWNER = Caller(None, frozenset({"admin"}))
NOBODY = Caller(None, frozenset())


@dataclass(frozen=True)
class Token:
    caller: Caller
    secret: str = field(repr=False)

    def session(self, until: int) -> str:
        """A cookie's value. It outlives a restart, dies with its token, and does not hold the secret."""
        signature = hmac.new(self.secret.encode(), f"session {until}".encode(), sha256).hexdigest()
        return f"1.{until}.{signature}"


class Keyring:
    def __init__(self, tokens: Iterable[Token]) -> None:
        self._tokens = [(_digest(token.secret), token) for token in tokens]

    def by_secret(self, secret: str) -> Token | None:
        """Every token is compared, and as digests, so the time taken tells nothing of a secret or its length."""
        digest = _digest(secret)
        matches = [token for known, token in self._tokens if hmac.compare_digest(known, digest)]
        return matches[0] if matches else None

    def by_session(self, session: str, now: float) -> Token | None:
        found = _SESSION.fullmatch(session)
        if found is None or int(found[1]) < now:
            return None
        matches = [token for _, token in self._tokens if hmac.compare_digest(token.session(int(found[1])), session)]
        return matches[0] if matches else None


def new_secret() -> str:
    return "tly_" + secrets.token_urlsafe(32)


def load(setting: str, file: Path | None) -> list[Token]:
    """The tokens of TALLYSTICK_TOKENS and of the file, together."""
    tokens = [parse(text, f"Token {place} of TALLYSTICK_TOKENS") for place, (_, text) in enumerate(_items(setting), 1)]
    if file is not None:
        try:
            items = _items(decode(file.read_bytes()))
        except OSError as error:
            raise LedgerError(f"The tokens file {file} cannot be read: {error.strerror}.") from None
        except UnicodeError:
            raise LedgerError(f"The tokens file {file} cannot be read as text. Save it as UTF-8.") from None
        if not items:
            raise LedgerError(f"{file} holds no token. Add a line that `tallystick token NAME --scope …` prints.")
        tokens += [parse(text, f"{file}, line {line}") for line, text in items]
    holders: dict[str, Caller] = {}
    for token in tokens:
        if (first := holders.setdefault(token.secret, token.caller)) != token.caller:
            raise LedgerError(f"Tokens {first.name} and {token.caller.name} have one secret. Give each its own.")
    return tokens


def parse(text: str, where: str) -> Token:
    """The text is never quoted in an error: any part of a malformed token may be its secret."""
    parts = [part.strip() for part in text.split(":", 2)]
    if len(parts) != 3:
        problem = "a token is written NAME:SCOPE+SCOPE:SECRET"
    elif not _NAME.fullmatch(parts[0]):
        problem = "a name is up to 64 letters, digits and _.@-, and starts with a letter or digit"
    elif not set(scopes := parts[1].split("+")) <= set(SCOPES):
        problem = "the scopes are emit, read and admin, joined by +"
    elif not _SECRET.fullmatch(parts[2]):
        problem = f"a secret is {_SHORTEST_SECRET} to 512 printable ASCII characters, with no space or comma"
    else:
        return Token(Caller(parts[0], frozenset(scopes)), parts[2])
    raise LedgerError(f"{where}: {problem}. `tallystick token NAME --scope emit` makes one.")


def _items(text: str) -> list[tuple[int, str]]:
    lines = [(number, re.split(r"(?:^|\s)#", line)[0]) for number, line in enumerate(text.splitlines(), 1)]
    return [(number, item) for number, line in lines for item in line.split(",") if item.strip()]


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="backslashreplace")).digest()
