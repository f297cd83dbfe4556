"""The three ways to hand events to a ledger."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from tallystick.delivery.spool import Writer
from tallystick.settings import Target


class Undelivered(Exception):
    """The ledger did not confirm the events. It may have kept some, and sending them again is safe."""


class Transport(Protocol):
    def deliver(self, events: Sequence[bytes]) -> None:
        """Return once the ledger has them all, or raise Undelivered."""

    def close(self) -> None: ...


class FolderTransport:
    def __init__(self, folder: str) -> None:
        self._writer = Writer(inbox_of(folder))

    def deliver(self, events: Sequence[bytes]) -> None:
        try:
            for event in events:
                self._writer.append(event)
            self._writer.sync()
        except OSError as error:
            raise Undelivered(error.strerror or str(error)) from error

    def close(self) -> None:
        self._writer.close()


def inbox_of(folder: str) -> Path:
    return Path(folder, "inbox")


def open_transport(target: Target) -> Transport:
    """Connects to nothing until the first delivery."""
    if target.kind == "http":
        from tallystick.delivery.http import HttpTransport

        return HttpTransport(target.address)
    if target.kind == "kafka":
        from tallystick.delivery.kafka import KafkaTransport

        return KafkaTransport(target.address)
    return FolderTransport(target.address)
