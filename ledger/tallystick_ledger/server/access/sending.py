"""The host as one caller sees it. Every route gets it so, which leaves no way in that forgets the sender."""

import re

from fastapi import HTTPException

from tallystick_ledger.ingest.host import Freshness, Host
from tallystick_ledger.server.access.policy import lacking
from tallystick_ledger.server.access.tokens import Caller
from tallystick_schemas import events, intake
from tallystick_schemas.submission import Channel, Receipt

# Only a message with one of the two words, or with a means of spelling it otherwise, has to be read twice.
_COULD_OVERRULE = re.compile(rb"acknowledge|retract|\\u00[0-7]|base64|\x00")


class CallersHost(Host):
    def __init__(self, host: Host, caller: Caller) -> None:
        self._host, self._caller = host, caller

    def submit(self, messages: list[bytes], door: Channel, sender: str | None = None) -> Receipt:
        if not self._caller.may("emit"):
            raise HTTPException(403, lacking(self._caller, "emit"))
        if not self._caller.may("admin"):
            for index, message in enumerate(messages):
                if kind := _overruling(message):
                    raise HTTPException(403, lacking(self._caller, "admin", f"The {kind} event at index {index}"))
        return self._host.submit(messages, door, self._caller.name)

    def catch_up(self) -> None:
        self._host.catch_up()

    def await_fold(self, seconds: float, moment: int | None = None) -> Freshness:
        return self._host.await_fold(seconds, moment)

    def problem(self) -> str | None:
        return self._host.problem()

    def gauges(self) -> dict[str, float]:
        return self._host.gauges()

    def start(self) -> None:
        raise RuntimeError("A request does not start the host.")

    def stop(self) -> None:
        raise RuntimeError("A request does not stop the host.")


def _overruling(message: bytes) -> str | None:
    """The type of the event, if it is one that sets the ledger's own judgement aside."""
    if _COULD_OVERRULE.search(message) and isinstance(result := intake.read(message), intake.Accepted):
        for parsed in result.events:
            if isinstance(parsed.event, events.Acknowledge | events.Retract):
                return parsed.event.type
    return None
