"""Slack, e-mail and a hundred other services, through Apprise."""

import copy
import json
import re
from typing import Any

from tallystick_ledger.notify.outbox import Message, Refused, Retry

# Chat services turn these into mentions, links under a false name, or markup.
_MENTION = re.compile(r"(?<![\w.])@(?=\w)")
_LOOKALIKES = str.maketrans({"<": "\N{FULLWIDTH LESS-THAN SIGN}", ">": "\N{FULLWIDTH GREATER-THAN SIGN}"})
_KINDS = {"alert.firing": "failure", "alert.resolved": "success"}
# The services that keep incidents, each with the setting that names one. With the action `map`, a success closes it.
_INCIDENT_KEYS = {"NotifyPagerDuty": "dedup", "NotifySplunk": "entity_id"}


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


def recipients(url: str) -> list[Any]:
    """A service for each recipient of the address, as Apprise gives one result for all that it sends at once."""
    return [one for whole in service(url) for one in _split(whole)]


def _split(whole: Any) -> list[Any]:
    field = "channels" if hasattr(whole, "channels") else "targets"
    targets = getattr(whole, field, None)
    if not isinstance(targets, list) or len(targets) < 2 or len(whole) != len(targets):
        return [whole]
    copies = [copy.copy(whole) for _ in targets]
    for one, target in zip(copies, targets, strict=True):
        setattr(one, field, [target])
    return copies


class Chat:
    """A message's `recipient` is a place in `recipients`, and its `incidents` are those that it opens or closes."""

    def __init__(self, url: str) -> None:
        self._recipients = recipients(url)

    def __call__(self, message: Message) -> None:
        payload = json.loads(message.body)
        chosen = payload["data"].get("recipient")
        if chosen is not None and chosen >= len(self._recipients):
            raise Refused("its recipient is no longer in the address")
        places = range(len(self._recipients)) if chosen is None else [chosen]
        if failed := [str(place + 1) for place in places if not _deliver(self._recipients[place], payload)]:
            whose = f" for recipient {', '.join(failed)}" if len(self._recipients) > 1 else ""
            raise Retry(f"the service did not take the message{whose}")


def _deliver(recipient: Any, payload: dict[str, Any]) -> bool:
    import apprise

    data, setting = payload["data"], _INCIDENT_KEYS.get(type(recipient).__name__)
    services = [recipient]
    if setting is not None:
        incidents = data.get("incidents", [alert["alert"] for alert in data["alerts"]])
        services = [copy.copy(recipient) for _ in incidents]
        for one, incident in zip(services, incidents, strict=True):
            one.action = "map"
            setattr(one, setting, f"tallystick-{incident}")
    words = inert(data["text"]), inert(data["title"]), _KINDS.get(payload["type"], "info")
    return all(apprise.Apprise(one).notify(*words, body_format="text") for one in services)
