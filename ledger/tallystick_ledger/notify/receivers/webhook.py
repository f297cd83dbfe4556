"""Standard Webhooks: a POST with an id, a time and a signature."""

import base64
import hmac
import secrets
import time
from collections.abc import Mapping, Sequence

from tallystick_ledger.notify.outbox import http
from tallystick_ledger.notify.outbox.storage import Message

_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def keys_of(secret: str) -> list[bytes]:
    """Several secrets, separated by spaces, each sign: that is how one is rotated. Raises ValueError."""
    try:
        keys = [base64.b64decode(one.removeprefix(_PREFIX).rstrip("=") + "==") for one in secret.split()]
    except ValueError:
        keys = []
    if not keys or not all(24 <= len(key) <= 64 for key in keys):
        raise ValueError(
            "expected whsec_ and then 24 to 64 random bytes in base64. Make one: echo whsec_$(openssl rand -base64 32)"
        )
    return keys


def signed_headers(message: Message, keys: Sequence[bytes], now: int) -> dict[str, str]:
    signed = f"{message.id}.{now}.".encode() + message.body
    signatures = ["v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys]
    return {"webhook-id": message.id, "webhook-timestamp": str(now), "webhook-signature": " ".join(signatures)}


class Webhook:
    """A sender that posts a message's body as it is."""

    def __init__(self, url: str, secret: str, headers: Mapping[str, str] | None = None) -> None:
        self._url, self._keys, self._headers = url, keys_of(secret), dict(headers or {})

    def __call__(self, message: Message) -> None:
        signature = signed_headers(message, self._keys, int(time.time()))
        http.request(self._url, message.body, self._headers | signature).check()
