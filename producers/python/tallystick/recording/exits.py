"""Ending the open runs when the process ends. Exits, signals and forks belong to the process, so this list does too."""

import atexit
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from types import FrameType
from typing import Any, Literal, NoReturn, Protocol

Outcome = Literal["succeeded", "failed", "aborted"]

_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_ERROR_CHARACTERS = 4_000


class Open(Protocol):
    def _send_end(self, outcome: Outcome, error: str | None) -> None: ...
    def _close(self, since: float) -> bool: ...
    def _after_fork_in_child(self) -> None: ...


_open: dict[Open, FrameType | None] = {}
# In a forked child: its parent's runs. It has events of theirs to deliver, and no reason to catch a signal.
_inherited: set[Open] = set()


class _ExitStatus:
    """Python shows an exit handler no status. So while a run has no `with` to tell it, `sys.exit` is overheard."""

    def __init__(self) -> None:
        self.last: SystemExit | None = None
        self._runs: set[Open] = set()
        self._exit = sys.exit

    def __call__(self, status: Any = None, /) -> NoReturn:
        if threading.current_thread() is threading.main_thread():
            self.last = SystemExit(status)
        self._exit(status)

    def listen_for(self, run: Open) -> None:
        self._runs.add(run)
        if sys.exit is self._exit:
            sys.exit = self

    def stop_for(self, run: Open) -> None:
        self._runs.discard(run)
        if not self._runs and sys.exit is self:
            sys.exit = self._exit


exit_status = _ExitStatus()


class _Uninterrupted(threading.local):
    """A signal's handler runs between any two bytecodes. In the middle of an event, it must wait for the rest."""

    depth = 0
    deferred: int | None = None

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *exception: object) -> None:
        self.depth -= 1
        if self.deferred and not self.depth:
            _on_signal(self.deferred, None)


uninterrupted = _Uninterrupted()


def watch(run: Open) -> None:
    _open[run] = _outermost_frame()
    exit_status.listen_for(run)
    # A job with a handler of its own has chosen how it stops, and ends its runs on the way out.
    _swap_handlers(signal.SIG_DFL, _on_signal)


def forget(run: Open) -> None:
    _open.pop(run, None)
    _inherited.discard(run)
    exit_status.stop_for(run)
    if not _open:
        _swap_handlers(_on_signal, signal.SIG_DFL)


def outcome_of(error: BaseException | None) -> tuple[Outcome, str | None]:
    if isinstance(error, SystemExit):
        return ("succeeded", None) if error.code in (None, 0) else ("failed", f"exit status {error.code}")
    if error is None:
        return "succeeded", None
    try:
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:
        text = type(error).__name__
    return "failed" if isinstance(error, Exception) else "aborted", text[:_ERROR_CHARACTERS]


def _swap_handlers(old: object, new: "signal._HANDLER") -> None:
    with suppress(ValueError):  # Only the main thread may.
        for number in _SIGNALS:
            if signal.getsignal(number) is old:
                signal.signal(number, new)


def _on_signal(number: int, frame: FrameType | None) -> None:
    if uninterrupted.depth:
        uninterrupted.deferred = number
        return
    uninterrupted.deferred = None
    uninterrupted.depth = 1  # A second signal must not cut the first one's work short.
    try:
        _end_all({run: ("aborted", f"stopped by {signal.Signals(number).name}") for run in list(_open)})
    finally:
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
        os._exit(128 + number)  # A container's first process is not killed by default.


def _end_all(endings: dict[Open, tuple[Outcome, str | None]]) -> None:
    """All ends are on their way before any is waited for, so that many runs take no longer than one."""
    began = time.monotonic()
    for run in reversed(endings):
        run._send_end(*endings[run])
    for run in endings:
        run._close(began)


def _outermost_frame() -> FrameType | None:
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and frame.f_back:
        frame = frame.f_back
    return frame


def _outcome_at_exit(program: FrameType | None) -> tuple[Outcome, str | None]:
    """The program's last instruction tells a return from a raise."""
    from opcode import opname

    if program is None or hasattr(sys, "ps1") or opname[program.f_code.co_code[program.f_lasti]].startswith("RETURN"):
        return "succeeded", None
    if error := getattr(sys, "last_value", None) or exit_status.last:
        return outcome_of(error)
    return "aborted", "SystemExit was raised with the run open, and its status is not known; use `with` or run.end()"


@atexit.register
def _at_exit() -> None:
    _end_all({run: _outcome_at_exit(program) for run, program in (dict.fromkeys(_inherited) | _open).items()})


def _after_fork_in_child() -> None:
    _inherited.update(_open)
    _open.clear()
    for run in _inherited:
        run._after_fork_in_child()
    _swap_handlers(_on_signal, signal.SIG_DFL)


os.register_at_fork(after_in_child=_after_fork_in_child)
