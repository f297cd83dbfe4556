"""Asking the ledger whether a job's work is current. Any doubt means that it is not."""

import sys
from importlib.util import find_spec
from typing import Any, Literal

import msgspec

from tallystick.errors import warn
from tallystick.settings import Target

_SERVER_SECONDS = 5
_FOLDER_SECONDS = 60


class Record(msgspec.Struct, frozen=True):
    """One record of an input that is not as the last run read it. `tallystick.find` takes its key."""

    dataset: str
    partition: str | None
    key: str
    change: Literal["missing", "extra", "duplicated", "changed", "late"]


class Staleness(msgspec.Struct, frozen=True):
    """True if the work must be done."""

    reasons: list[str]
    records: list[Record] | None = None
    """The records that differ, if they are all that has changed. With None, do the whole of the work."""
    unwatched: list[str] | None = None
    """Inputs that no job writes, so that the ledger may not hear of a change. None if no input is known at all."""

    def __bool__(self) -> bool:
        return bool(self.reasons)

    def caveat(self) -> str | None:
        """What a skip takes on trust."""
        if self.unwatched is None:
            return "it has recorded no input, so only a change of its code or parameters would make it run"
        if self.unwatched:
            return (
                f"no job writes {', '.join(self.unwatched[:5])}, so a change there shows only once something reads it"
            )
        return None


def ask(target: Target | None, question: dict[str, Any]) -> Staleness:
    try:
        if target is None or target.kind == "kafka":
            raise OSError("its URL can only be sent to")
        body = msgspec.json.encode(question)
        reply = _of_server(target.address, body) if target.kind == "http" else _of_folder(target.address, body)
        return msgspec.json.decode(reply, type=Staleness)
    except (OSError, msgspec.DecodeError) as error:
        reason = f"the ledger could not say whether it is current: {error}"
        warn(f"{question['job']} will run, as {reason}")
        return Staleness([reason])


def _of_server(address: str, body: bytes) -> bytes:
    from tallystick.delivery.http import HttpTransport
    from tallystick.delivery.transports import Undelivered

    try:
        return HttpTransport(address).ask("/api/v1/stale", body, _SERVER_SECONDS)
    except Undelivered as error:
        raise OSError(str(error)) from None


def _of_folder(folder: str, body: bytes) -> bytes:
    """A job never opens the ledger's database, so another process does."""
    import subprocess

    command = [*_ledger_command(), "stale", "--url", folder, "--for-sdk", "-"]
    try:
        done = subprocess.run(command, input=body, capture_output=True, timeout=_FOLDER_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise OSError(f"it gave no answer in {_FOLDER_SECONDS} s") from None
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("Error: "))
    return done.stdout


def _ledger_command() -> list[str]:
    import shutil

    if find_spec("tallystick_ledger"):
        return [sys.executable, "-P", "-m", "tallystick_ledger"]
    if program := shutil.which("tallystick"):
        return [program]
    raise OSError("the `tallystick` command reads a folder, and it is not on the PATH. Install it, or use a server")
