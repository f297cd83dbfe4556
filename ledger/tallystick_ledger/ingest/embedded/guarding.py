"""The fold behind a guard: whatever makes it raise becomes a stray, so that no input can stop a folder for good."""

import logging
import sqlite3
from collections.abc import Iterable, Sequence

from msgspec import structs

from tallystick_schemas import entries, times
from tallystick_schemas.limits import EVENT_BYTES
from tallystick_schemas.submission import Channel, Receipt
from tallystick_stream.fold.messages import RunEvent, StandaloneEvent, Tick, ToRuns
from tallystick_stream.fold.pipeline import Pipeline
from tallystick_stream.fold.route import Router
from tallystick_stream.fold.state import Backing, Changes, Timers, Uncommitted

log = logging.getLogger(__name__)

# These say that the machine is in trouble, not that the message is bad.
_MACHINE = (sqlite3.Error, OSError, MemoryError)
_TIMERS = (b"rt", b"st")


class GuardedRouter(Router):
    def route(
        self, messages: Iterable[bytes], received: int, door: Channel = "direct", sender: str | None = None
    ) -> Receipt:
        messages, routed, rejected = list(messages), len(self.messages), len(self.entries)
        try:
            return super().route(messages, received, door, sender)
        except _MACHINE:
            raise
        except Exception as error:
            del self.messages[routed:], self.entries[rejected:]
            if len(messages) == 1:
                self.reject(messages[0], reason := _reason(error, "this message"), received, None, sender)
                return Receipt(rejected=[(0, reason)])
        receipt = Receipt()
        for index, message in enumerate(messages):
            receipt.extend(self.route([message], received + index, door, sender), index)
        return receipt


class GuardedFold:
    def __init__(self, state: Backing) -> None:
        self._state = state
        self._pipeline: Pipeline | None = None

    def fold(self, messages: Sequence[ToRuns]) -> tuple[list[bytes], Changes]:
        """Return the encoded entries, and the changes to apply before the next call."""
        self._pipeline = self._pipeline or Pipeline(self._state)
        try:
            return _fold(self._pipeline, messages)
        except _MACHINE:
            raise
        except Exception:
            self._pipeline = None
        search = _Search(self._state)
        search.fold(messages)
        return search.lines, search.state.changes


class _Search:
    """Folds a batch in halves until what raises stands alone. A failed attempt leaves nothing behind."""

    def __init__(self, committed: Backing) -> None:
        self.state = Uncommitted(committed)
        self.lines: list[bytes] = []

    def fold(self, messages: Sequence[ToRuns]) -> None:
        if (error := self._attempt(messages)) is None:
            return
        if len(messages) > 1:
            self.fold(messages[: len(messages) // 2])
            self.fold(messages[len(messages) // 2 :])
        elif isinstance(message := messages[0], Tick):
            self._tick(message)
        else:
            body = message.body if isinstance(message, RunEvent | StandaloneEvent) else repr(message)[:EVENT_BYTES]
            at = getattr(message, "received", None) or getattr(message, "at", 0)
            self._set_aside(_reason(error, "this message"), getattr(message, "run", None), body, at)

    def _tick(self, tick: Tick) -> None:
        """Meet the deadlines one at a time, a microsecond apart, so that a bad one does not stop the others."""
        due = []
        for prefix in _TIMERS:
            timers = Timers(self.state, prefix)
            due += [(timers, at, name) for at, name in timers.take_due(tick.at, 2**62)]
            timers.write(self.state.changes)
        if (error := self._attempt([tick])) is not None:
            raise error  # No deadline is to blame, and time must not stand still while all looks well.
        for count, (timers, at, name) in enumerate(due, start=1):
            timers.set(at, name)
            timers.write(self.state.changes)
            if (error := self._attempt([structs.replace(tick, at=tick.at + count)])) is not None:
                timers.cancel(at, name)
                timers.write(self.state.changes)
                name = name.partition("\0")[0]
                self._set_aside(_reason(error, f"a deadline of {name}, which stays as it was"), name, "", tick.at)

    def _attempt(self, messages: Sequence[ToRuns]) -> Exception | None:
        try:
            lines, changes = _fold(Pipeline(self.state), messages)
        except _MACHINE:
            raise
        except Exception as error:
            return error
        self.lines += lines
        self.state.changes |= changes
        return None

    def _set_aside(self, reason: str, run: str | None, body: str, at: int) -> None:
        stray = entries.StrayEntry(kind="rejected", reason=reason, run=run, body=body, received=times.spell(at))
        self.lines.append(entries.encode(stray))


def _fold(pipeline: Pipeline, messages: Sequence[ToRuns]) -> tuple[list[bytes], Changes]:
    effects = pipeline.fold(messages)
    return list(map(entries.encode, effects.entries)), effects.changes


def _reason(error: Exception, what: str) -> str:
    log.error("Tallystick failed on %s, and has recorded a stray", what, exc_info=error)
    return f"Tallystick failed on {what} ({error!a:.200}); please report it"
