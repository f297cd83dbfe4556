"""The fold behind a guard: a message or deadline that makes it raise becomes a stray, so nothing stops it for good."""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Generic, TypeVar

from tallystick_schemas import times
from tallystick_schemas.entries import Entry, StrayEntry
from tallystick_schemas.limits import EVENT_BYTES
from tallystick_schemas.submission import Channel, Receipt
from tallystick_stream.fold.messages import Addressed
from tallystick_stream.fold.messages.base import ServerAlive, Tick
from tallystick_stream.fold.route import Router
from tallystick_stream.fold.stage import Stage
from tallystick_stream.fold.state import SPACES, Backing, Changes, Timers, Uncommitted, Writable

log = logging.getLogger(__name__)

Encoded = TypeVar("Encoded")
_Deadline = tuple[bytes, int, str]
"""Its stage's space, its time and its name."""


def reason_for(error: Exception, what: str = "this message") -> str:
    """Raises the error again if it says that the machine is in trouble, and not that the message is bad."""
    _raise_if_the_machines(error)
    log.error("Tallystick failed on %s, and has recorded a stray", what, exc_info=error)
    return f"Tallystick failed on {what} ({error!a:.200}); please report it"


def rejected(reason: str, run: str | None, body: str, received: int) -> StrayEntry:
    return StrayEntry(kind="rejected", reason=reason, run=run, body=body, received=times.spell(received))


class GuardedRouter(Router):
    def route(
        self, messages: Iterable[bytes], received: int, door: Channel = "direct", sender: str | None = None
    ) -> Receipt:
        messages, routed, strays = list(messages), len(self.messages), len(self.entries)
        try:
            return super().route(messages, received, door, sender)
        except Exception as error:
            del self.messages[routed:], self.entries[strays:]
            if len(messages) == 1:
                self.reject(messages[0], reason := reason_for(error), received, None, sender)
                return Receipt(rejected=[(0, reason)])
        receipt = Receipt()
        for index, message in enumerate(messages):
            receipt.extend(self.route([message], received + index, door, sender), index)
        return receipt


class GuardedStage(Generic[Encoded]):
    """Its changes gather in `state`, under `spaces`. `encode` takes entries and onward messages, and is guarded too."""

    def __init__(
        self,
        make_stage: Callable[[Backing], Stage[Any, Any]],
        state: Writable,
        encode: Callable[[list[Entry], list[Any]], Encoded],
        spaces: Collection[bytes] = SPACES,
    ) -> None:
        self._make_stage, self._state, self._encode, self._spaces = make_stage, state, encode, spaces
        self.current = make_stage(state)

    def fold(self, messages: Sequence[Any], now: int) -> list[Encoded]:
        """A batch that raises leaves nothing behind, and is folded in halves until the cause stands alone."""
        try:
            return [self._fold(messages)]
        except Exception as error:
            _raise_if_the_machines(error)
            self.current = self._make_stage(self._state)
            if len(messages) == 1 and not isinstance(alone := _opened(messages[0]), Tick):
                return [self._set_aside(alone, error, now)]
            if not messages:
                raise
        if len(messages) == 1:
            return self._tick(messages[0])
        half = len(messages) // 2
        return self.fold(messages[:half], now) + self.fold(messages[half:], now)

    def _fold(self, messages: Sequence[Any]) -> Encoded:
        effects = self.current.fold(messages)
        encoded = self._encode(effects.entries, effects.messages)
        self._state.apply(effects.changes)
        return encoded

    def _set_aside(self, message: Any, error: Exception, now: int) -> Encoded:
        if isinstance(message, ServerAlive):
            raise error
        body = getattr(message, "body", None) or repr(message)[:EVENT_BYTES]
        received = getattr(message, "received", now)
        return self._encode([rejected(reason_for(error), getattr(message, "run", None), body, received)], [])

    def _tick(self, tick: Tick | Addressed) -> list[Encoded]:
        """Drop the deadlines that raise. If none is to blame, this raises: time must not stop while all looks well."""
        at = _opened(tick).at
        due = [(space, *timer) for space in self._spaces for timer in Timers(self._state, space).due(at)]
        if error := self._rehearse(tick, without=due):
            raise error
        bad: dict[_Deadline, Exception] = {}

        def search(start: int, stop: int) -> None:
            if (error := self._rehearse(tick, without=[*bad, *due[stop:]])) and stop - start == 1:
                bad[due[start]] = error
            elif error and stop > start:
                search(start, (start + stop) // 2)
                search((start + stop) // 2, stop)

        search(0, len(due))
        _cancel(bad, self._state)
        strays: list[Entry] = []
        for (_, _, name), error in bad.items():
            subject = name.partition("\0")[0]
            strays.append(
                rejected(reason_for(error, f"a deadline of {subject}, which stays as it was"), subject, "", at)
            )
        return [self._fold([tick]), self._encode(strays, [])]

    def _rehearse(self, tick: Tick | Addressed, without: list[_Deadline]) -> Exception | None:
        scratch = Uncommitted(self._state)
        _cancel(without, scratch)
        try:
            effects = self._make_stage(scratch).fold([tick])
            self._encode(effects.entries, effects.messages)
        except Exception as error:
            _raise_if_the_machines(error)
            return error
        return None


def _opened(message: Any) -> Any:
    return message.message if isinstance(message, Addressed) else message


def _cancel(deadlines: Iterable[_Deadline], state: Writable) -> None:
    changes: Changes = {}
    for space, at, name in deadlines:
        timers = Timers(state, space)
        timers.cancel(at, name)
        timers.write(changes)
    state.apply(changes)


def _raise_if_the_machines(error: Exception) -> None:
    if isinstance(error, OSError | MemoryError) or type(error).__module__ == "sqlite3":
        raise error
