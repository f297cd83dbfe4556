"""`tallystick exec`"""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.client.connection import target_of
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import printable

_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--job", required=True)
@click.option("--partition", envvar="TALLYSTICK_PARTITION", show_envvar=True)
@click.option("--if-stale", is_flag=True, help="If nothing has changed since its last good run, record a skip instead.")
@click.option(
    "--code",
    envvar="TALLYSTICK_CODE",
    show_envvar=True,
    help="Any text that changes with the code, such as a commit.  [default: a digest of COMMAND's scripts]",
)
@click.option("--input", "inputs", multiple=True, metavar="DATASET", help="A dataset that the program reads.")
@click.option("--output", "outputs", multiple=True, metavar="DATASET", help="A dataset that the program writes.")
@click.option("--id", "run_id", help="The run's id.  [default: a new UUID]")
@click.option("--overdue-after", type=float, default=60, show_default=True, metavar="SECONDS")
@click.option("--lost-after", type=float, default=3600, show_default=True, metavar="SECONDS")
@options.url
def command(
    program: tuple[str, ...],
    job: str,
    partition: str | None,
    if_stale: bool,
    code: str | None,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    run_id: str | None,
    overdue_after: float,
    lost_after: float,
    url: str | None,
) -> int:
    """Run any program as a run of JOB, and return its exit status.

    Its input, output and signals pass through. Inside it, `tallystick checkpoint` joins the run, and the SDK starts
    a child run.
    """
    import tallystick
    from tallystick import wire
    from tallystick.code import of_command
    from tallystick.runs import end_as_skipped, environment_for

    target, (own_code, params) = target_of(url), of_command(program, partition)
    is_current = if_stale and _is_current(str(target), job, partition, code or own_code, params)
    child, inherited = _Child(), {"TALLYSTICK_URL": str(target)} | ({"TALLYSTICK_CODE": code} if code else {})
    try:
        for dataset in (*inputs, *outputs):
            wire.name("a dataset", dataset)
        run = tallystick.run(
            job,
            url=str(target),
            partition=partition,
            code=code or own_code,
            params=params,
            overdue_after=overdue_after,
            lost_after=lost_after,
            id=run_id,
        )
    except ValueError as error:
        raise LedgerError(str(error)) from None
    if is_current:
        end_as_skipped(run)
        return 0
    with run, _counter_file() as counter:
        if inputs or outputs:
            run.lineage(inputs, outputs)
        status = child.run(program, os.environ | environment_for(run, counter) | inherited)
        run.end(*child.ending(status))
    return status if status >= 0 else 128 - status


def _is_current(url: str, job: str, partition: str | None, code: str, params: dict[str, str]) -> bool:
    """With no answer from the ledger, the program runs."""
    from tallystick_ledger.workflows.plan import planner
    from tallystick_ledger.workflows.plan.model import WHOLE, Unit

    unit = Unit(job, partition or WHOLE)
    try:
        with opened(url) as ledger:
            found = planner.staleness(ledger, unit, code, params)
    except (LedgerError, OSError) as error:
        click.echo(printable(f"Running {unit}, as the ledger could not say whether it is current: {error}"), err=True)
        return False
    if found:
        click.echo(printable(f"Running {unit}: {'; '.join(found.reasons[:3])}"), err=True)
    else:
        caveat = f", but {found.caveat()}" if found.caveat() else ""
        click.echo(printable(f"Skipped {unit}: it is current{caveat}."), err=True)
    return not found


class _Child:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._received: list[int] = []
        self._failure: str | None = None
        for number in (*_STOPS, signal.SIGUSR1, signal.SIGUSR2):
            if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup, where the program must ignore it too.
                signal.signal(number, self._pass_on)

    def run(self, program: Sequence[str], environment: dict[str, str]) -> int:
        """Negative for a signal. 126 and 127 are a shell's statuses for a program that it cannot start."""
        try:
            # Descriptors that the caller opened for the program, as with 3>log, must reach it.
            process = subprocess.Popen(program, env=environment, close_fds=False)
        except OSError as error:
            self._failure = f"cannot run {program[0]}: {error.strerror}"
            click.echo(f"Error: {printable(self._failure)}", err=True)
            return 127 if isinstance(error, FileNotFoundError) else 126
        early, self._process = list(self._received), process
        for number in early:
            process.send_signal(number)
        return process.wait()

    def ending(self, status: int) -> tuple[Literal["succeeded", "failed", "aborted"], str | None]:
        if status == 0:
            return "succeeded", None
        was_stopped = -status in _STOPS or any(number in _STOPS for number in self._received)
        cause = f"exit status {status}" if status > 0 else f"killed by signal {-status} ({signal.strsignal(-status)})"
        return "aborted" if was_stopped else "failed", self._failure or cause

    def _pass_on(self, number: int, frame: object) -> None:
        self._received.append(number)
        # A terminal signals the whole foreground group, and a second Ctrl-C means "now" to many programs.
        if self._process and not (number in _FROM_THE_KEYBOARD and _in_foreground()):
            self._process.send_signal(number)


def _in_foreground() -> bool:
    for descriptor in (0, 1, 2):
        with suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False


@contextmanager
def _counter_file() -> Iterator[str | None]:
    """With no room for it, the program still runs."""
    try:
        descriptor, path = tempfile.mkstemp(prefix="tallystick-run-")
    except OSError:
        yield None
        return
    os.close(descriptor)
    try:
        yield path
    finally:
        Path(path).unlink(missing_ok=True)
