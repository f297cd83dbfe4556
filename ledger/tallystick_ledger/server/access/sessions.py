"""Browser sessions. A signed cookie says who it is, so any server of a ledger knows it. Servers keep the sign-outs."""

import json
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from itsdangerous import BadData, URLSafeSerializer

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store.files import write_atomically
from tallystick_schemas import formats

COOKIE = "tallystick_session"
TOKEN_SECONDS = 14 * 24 * 3600


class Session(NamedTuple):
    id: str
    until: int
    name: str
    groups: Sequence[str]

    @classmethod
    def start(cls, name: str, seconds: float, groups: Sequence[str] = ()) -> "Session":
        return cls(secrets.token_urlsafe(16), int(time.time() + seconds), name, groups)

    @classmethod
    def read(cls, cookie: str, secret: str) -> "Session | None":
        fields = unsigned(cookie, secret, "session")
        return cls(*fields) if fields else None

    def cookie(self, secret: str) -> str:
        """It does not hold the secret, and is worthless once that is withdrawn."""
        return signed(self, secret, "session")


def signed(value: Any, secret: str, purpose: str) -> str:
    return _serializer(secret, purpose).dumps(value)


def unsigned(text: str, secret: str, purpose: str) -> Any:
    """None if the signature is not that of this secret."""
    try:
        return _serializer(secret, purpose).loads(text)
    except BadData:
        return None


def _serializer(secret: str, purpose: str) -> URLSafeSerializer:
    return URLSafeSerializer(secret, f"tallystick 2 {purpose}", signer_kwargs={"digest_method": sha256})


class SignOuts:
    """Sessions that were ended before their time. With a file, they outlive a restart."""

    def __init__(self, file: Path | None = None) -> None:
        self._file, self._lock = file, threading.Lock()
        self._until: dict[str, int] = _stored(file) if file and file.exists() else {}
        self.tell_others: Callable[[str, int], None] = lambda session, until: None

    def __contains__(self, session: Session) -> bool:
        return session.id in self._until

    def end(self, session: Session) -> None:
        self.note(session.id, session.until)
        self.tell_others(session.id, session.until)

    def note(self, session: str, until: int) -> None:
        with self._lock:
            if session in self._until:
                return
            now = time.time()
            self._until = {other: end for other, end in self._until.items() if end > now} | {session: until}
            if self._file:
                stored = {"format": formats.SIGN_OUTS.current, "until": self._until}
                write_atomically(self._file, json.dumps(stored).encode(), 0o600)


def _stored(file: Path) -> dict[str, int]:
    try:
        stored = json.loads(file.read_bytes())
        formats.SIGN_OUTS.check(stored["format"], file, LedgerError)
        return dict(stored["until"])
    except (ValueError, LookupError, TypeError):
        raise LedgerError(f"{file} is damaged. Delete it; sessions that were signed out will work again.") from None
