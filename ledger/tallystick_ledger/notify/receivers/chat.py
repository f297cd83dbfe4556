"""Slack, e-mail and a hundred other services, through Apprise."""

import json
import re
from typing import Any

from tallystick_ledger.notify.outbox import Message, Retry

# Chat services turn these into mentions, links under a false name, or markup.
_MENTION = re.compile(r"(?<![\w.])@(?=\w)")
_LOOKALIKES = str.maketrans({"<": "\N{FULLWIDTH LESS-THAN SIGN}", ">": "\N{FULLWIDTH GREATER-THAN SIGN}"})


def service(url: str) -> Any:
    """Raises ValueError, which does not repeat the address, as that holds a password."""
    try:
        import apprise
    except ImportError:
        raise ValueError("this needs the Apprise library: pip install 'tallystick[chat]'") from None
    found = apprise.Apprise(asset=apprise.AppriseAsset(app_id="Tallystick", app_desc="Tallystick", async_mode=False))
    if not found.add(url):
        raise ValueError("Apprise does not understand this address. It looks like slack://… or mailtos://…")
    return found


def inert(text: str) -> str:
    return _MENTION.sub("@\N{ZERO WIDTH SPACE}", text).translate(_LOOKALIKES).replace("](", "] (")


class Chat:
    def __init__(self, url: str) -> None:
        self._service = service(url)

    def __call__(self, message: Message) -> None:
        payload = json.loads(message.body)
        kind = {"alert.firing": "failure", "alert.resolved": "success"}.get(payload["type"], "info")
        title, text = inert(payload["data"]["title"]), inert(payload["data"]["text"])
        if not self._service.notify(text, title, kind, body_format="text"):
            raise Retry("the service did not take the message")
