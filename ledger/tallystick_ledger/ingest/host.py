"""What the server needs of whatever runs the fold behind it: the embedded host, or Kafka and its workers."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from tallystick_ledger.errors import LedgerError
from tallystick_schemas.submission import Channel, Receipt
from tallystick_stream.fold.messages.orders import Order

_MOST_BEHIND_SECONDS = 60


class Unavailable(LedgerError):
    """Events cannot be taken just now. Some may have been kept, and sending all of them again is safe."""


class Freshness(NamedTuple):
    moment: int | None
    """The moment that was waited for, on the host's own clock. None if it could not yet be fixed."""
    behind: str | None
    """Why the views do not yet hold all that follows from the events accepted by then. None once they do."""


def lag_problem(seconds: float) -> str | None:
    if seconds <= _MOST_BEHIND_SECONDS:
        return None
    return f"Checking is {seconds:,.0f} s behind, so newer events are kept but not shown, and gates stay shut."


class Host(Protocol):
    """Every method may be called from any thread, and none waits without a deadline."""

    def start(self) -> None: ...

    def submit(self, messages: list[bytes], door: Channel, sender: str | None = None) -> Receipt:
        """Return once the messages are durable, the rejected ones too, or raise Unavailable.

        `sender` is the name of the token that they came with.
        """

    def reject(self, refused: list[tuple[bytes, str]], sender: str | None) -> None:
        """Keep messages as strays, each with its reason."""

    def order(self, orders: Sequence[Order]) -> None:
        """Hand the fold the steps of a prune or a redaction. Return once they are durable, or raise LedgerError."""

    def catch_up(self) -> None:
        """Bring the views up to date with the folder's inbox, where that is cheap, before a query."""

    def await_fold(self, seconds: float, moment: int | None = None) -> Freshness:
        """Wait for the views to hold all that follows from the events accepted by now, or by an earlier `moment`."""

    def problem(self) -> str | None:
        """Why events would be refused or the views would fall behind just now. None when all is well."""

    def gauges(self) -> dict[str, float]:
        """Figures for Prometheus, by the name that follows `tallystick_`."""

    def stop(self) -> None: ...
