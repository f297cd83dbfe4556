"""Running the `dbt` on PATH with our plugin in it, and asking that plugin things."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec

from tallystick_ledger.dbt.project import Project
from tallystick_ledger.errors import LedgerError

_PLUGIN = Path(__file__).with_name("plugin")
_PARSE_CACHE = "partial_parse.msgpack"
_ERROR_CHARACTERS = 300


class Answer(NamedTuple):
    value: Any = None
    error: str | None = None


class Dbt:
    def __init__(self, child: subprocess.Popen[bytes], connection: socket.socket) -> None:
        self._child, self._channel = child, connection.makefile("rwb")
        self.pid = child.pid

    def pauses(self) -> Iterator[tuple[str, Project]]:
        """dbt waits "before" it builds and "after" it is done, and answers until the loop goes on."""
        while line := self._channel.readline():
            message = json.loads(line)
            if "error" in message:
                raise LedgerError(f"This version of dbt cannot be read ({message['error']}). Nothing was checked.")
            yield message["moment"], msgspec.convert(message["project"], Project)
            self._send(None)
            if message["moment"] == "after":
                return

    def ask(self, call: str, each: Sequence[Sequence[Any]]) -> list[Answer]:
        """dbt shares the calls among its threads."""
        if not each:
            return []
        self._send({"call": call, "each": each})
        if not (line := self._channel.readline()):
            raise LedgerError("dbt stopped while its models were being checked. Run `tallystick dbt check`.")
        return [Answer(answer.get("value"), _brief(answer.get("error"))) for answer in json.loads(line)]

    def finish(self) -> int:
        """dbt's exit status, as a shell would give it. Left alone, it goes on with its work."""
        with suppress(OSError):
            self._channel.close()
        status = self._child.wait()
        return status if status >= 0 else 128 - status

    def _send(self, message: Any) -> None:
        self._channel.write(json.dumps(message).encode() + b"\n")
        self._channel.flush()


@contextmanager
def started(command: str, arguments: Sequence[str], *, keeps_stdout: bool) -> Iterator[Dbt]:
    program = shutil.which("dbt")
    if program is None:
        raise LedgerError("There is no `dbt` on PATH. Activate the environment that has it, and try again.")
    with ExitStack() as stack:
        if command == "compile":
            arguments = [*arguments, *_out_of_the_way(Path(stack.enter_context(TemporaryDirectory())), arguments)]
        ours, theirs = socket.socketpair()
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(_PLUGIN)]))
        with ours, theirs:
            child = subprocess.Popen(
                [program, command, *arguments],
                env=os.environ | {"PYTHONPATH": path, "TALLYSTICK_DBT_SOCKET": str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
                stdout=None if keeps_stdout else sys.__stderr__,
            )
            dbt = Dbt(child, ours)
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: child.terminate()))
        stack.callback(dbt.finish)
        yield dbt


def option(arguments: Sequence[str], name: str, default: str) -> str:
    """The value that dbt will take for one of its options."""
    value = os.environ.get("DBT_" + name.upper().replace("-", "_"), default)
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if argument.partition("=")[0] == f"--{name}":
            value = argument.partition("=")[2] or following
    return value


def project_folder(arguments: Sequence[str]) -> Path:
    here = Path.cwd()
    nearest = next((folder for folder in (here, *here.parents) if (folder / "dbt_project.yml").exists()), here)
    return Path(option(arguments, "project-dir", str(nearest)))


def target_folder(arguments: Sequence[str]) -> Path:
    return project_folder(arguments) / option(arguments, "target-path", "target")


def _out_of_the_way(scratch: Path, arguments: Sequence[str]) -> list[str]:
    """Options that leave the last build's artifacts and log as they are."""
    with suppress(OSError):
        shutil.copy(target_folder(arguments) / _PARSE_CACHE, scratch)
    return ["--target-path", str(scratch), "--log-path", str(scratch), "--no-write-json", "--quiet"]


def _brief(error: str | None) -> str | None:
    """A warehouse goes on to quote the query."""
    return error and " ".join(error.partition("LINE ")[0].split())[:_ERROR_CHARACTERS]
