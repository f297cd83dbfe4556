"""A test message, sent straight to a receiver so that its answer can be shown."""

import json
import time
import uuid

from tallystick_ledger.notify import wording
from tallystick_ledger.notify.outbox import Gone, Message, Refused, Retry, Sender
from tallystick_ledger.notify.receivers import alertmanager
from tallystick_ledger.notify.settings import Receiver
from tallystick_ledger.queries import alerts

_SECONDS_IN_ALERTMANAGER = 120
_TEXT = "This is a test from `tallystick notify`. Nothing is wrong."


def send(name: str, receiver: Receiver, sender: Sender, link: str | None) -> str | None:
    """Return why it failed, if it did."""
    try:
        sender(Message(name, uuid.uuid4().hex, _body(receiver, link, time.time())))
    except (Retry, Refused, Gone) as error:
        return str(error)
    return None


def _body(receiver: Receiver, link: str | None, now: float) -> bytes:
    moment = wording.instant(now)
    row = dict.fromkeys(("run", "dataset", "partition", "frame", "checkpoint", "resolved"))
    facts = {"alert": "test", "rule": "test", "state": "firing", "job": "tallystick", "message": _TEXT, "failures": 1}
    sample = alerts.bare(row | facts | {"raised": moment, "changed": moment, "needs_acknowledge": False}, None)
    sample = sample.model_copy(update={"link": link, "command": "tallystick alerts"})
    if receiver.alertmanager:
        alert = alertmanager.alert(sample, alertmanager.labels(sample), now, is_over=False)
        return json.dumps([alert | {"endsAt": wording.instant(now + _SECONDS_IN_ALERTMANAGER)}]).encode()
    words = {"title": "TEST: a message from Tallystick", "text": _TEXT + (f"\nLink: {link}" if link else "")}
    return wording.payload("test", now, wording.about_alerts("firing", [sample], 1) | words)
