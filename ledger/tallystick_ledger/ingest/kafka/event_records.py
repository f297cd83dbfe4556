"""From the messages of a request to what is sent for each, and the receipt."""

from collections.abc import Iterable
from typing import NamedTuple

from tallystick_schemas import intake, limits
from tallystick_schemas.submission import Channel, Receipt
from tallystick_stream.fold.quarantine import reason_for
from tallystick_stream.kafka.records import DIED, DOOR, REJECTED, SENDER


class EventRecord(NamedTuple):
    """One record of the events topic. Those of one run share a partition, so they keep their order."""

    run: str | None
    value: bytes
    headers: list[tuple[str, bytes | None]]


def wrap(messages: Iterable[bytes], door: Channel, sender: str | None = None) -> tuple[list[EventRecord], Receipt]:
    """Rejected messages are sent too. A worker reads them again, and makes the strays."""
    records, receipt = [], Receipt()
    headers = _headers(door, sender)
    for index, message in enumerate(messages):
        try:
            result = intake.read_quickly(message)
        except Exception as error:
            receipt.rejected.append((index, reason := reason_for(error)))
            records.append(stray(message, reason, sender))
            continue
        if isinstance(result, intake.Parsed):
            receipt.accepted += 1
            records.append(EventRecord(result.event.run, message, headers))
        elif isinstance(result, intake.Rejected):
            receipt.rejected.append((index, result.reason))
            too_big = len(message) > limits.MESSAGE_BYTES
            records.append(stray(message, result.reason, sender) if too_big else EventRecord(None, message, headers))
        else:
            receipt.accepted += 1
            receipt.warnings.extend((index, warning) for warning in result.warnings)
            runs = (getattr(parsed.event, "run", None) for parsed in result.events)
            records.append(EventRecord(next(filter(None, runs), None), message, headers))
    return records, receipt


def stray(data: bytes, reason: str, sender: str | None = None) -> EventRecord:
    if len(data) > limits.EVENT_BYTES:
        reason += f" (the first {limits.EVENT_BYTES:,} of its {len(data):,} bytes are kept)"
    headers = [*_headers("http", sender), (REJECTED, reason.encode(errors="backslashreplace"))]
    return EventRecord(None, data[: limits.EVENT_BYTES], headers)


def death(run: str) -> EventRecord:
    return EventRecord(run, b"", [*_headers("http", None), (DIED, run.encode())])


def _headers(door: Channel, sender: str | None) -> list[tuple[str, bytes | None]]:
    return [(DOOR, door.encode()), (SENDER, sender.encode())] if sender else [(DOOR, door.encode())]
