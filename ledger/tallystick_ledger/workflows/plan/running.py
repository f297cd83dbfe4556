"""Carrying out a plan on this machine, and planning again as results arrive."""

import os
import subprocess
import sys
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tallystick_ledger.client import connection
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.workflows import commands
from tallystick_ledger.workflows.overrides import Overrides
from tallystick_ledger.workflows.plan import planner
from tallystick_ledger.workflows.plan.model import WHOLE, Item, Reason, Unit

_MOST_TURNS = 3
"""A job runs again in one plan only for a new reason, and in a cycle there can always be one."""
_SEAL_SECONDS = 120
_LOOK_SECONDS = 0.1
_STOP_SECONDS = 10


@dataclass
class Runner:
    url: str
    overrides: Overrides
    question: planner.Question
    parallel: int
    say: Callable[[str], None]
    ran: Counter[Unit] = field(default_factory=Counter)
    planned: set[Unit] = field(default_factory=set)
    stuck: dict[Unit, str] = field(default_factory=dict)
    _answered: dict[Unit, list[Reason]] = field(default_factory=dict)

    def run(self) -> list[Item]:
        """Return what is still to run."""
        while True:
            with connection.connect(self.url) as ledger:
                items = planner.plan(ledger, self.question._replace(done=set(self._answered)))
            self.planned.update(item.unit for item in items)
            ready = [item for item in items if item.step == 1 and self._can_start(item)]
            if not ready:
                return items
            # Jobs that are parts of one command share one run of it.
            starts = {self._owner(item.unit): item for item in reversed(ready)}
            with ThreadPoolExecutor(self.parallel) as pool:
                try:
                    runs = list(pool.map(self._start, *zip(*sorted(starts.items()), strict=True)))
                finally:
                    pool.shutdown(cancel_futures=True)
            self._answered |= {item.unit: item.reasons for item in ready}
            self._await_seals(runs)

    def _owner(self, unit: Unit) -> Unit:
        return Unit(self.overrides.of(unit.job).part_of or unit.job, unit.partition)

    def _can_start(self, item: Item) -> bool:
        unit, owner = item.unit, self._owner(item.unit)
        if owner in self.stuck:
            self.stuck[unit] = self.stuck[owner]
        elif any(reason.cause == "rebuild" for reason in item.reasons):
            self.stuck[unit] = "running it as usual would keep the damage"
        elif item.under_way:
            self.stuck[unit] = "another run of it has not ended"
        elif unit in self._answered and (
            item.reasons[0].cause == "failed" or item.reasons == self._answered[unit] or self.ran[owner] >= _MOST_TURNS
        ):
            self.stuck[unit] = "running it did not make it current"
        elif isinstance(problem := self._command(owner), str):
            self.stuck[unit] = problem
        return unit not in self.stuck

    def _command(self, unit: Unit) -> commands.Arguments | str:
        """Or why there is none."""
        given = self.overrides.of(unit.job)
        if unit.partition == WHOLE:
            if commands.takes_partition(given.command):
                return "its last run had no partition, and its `command` needs one"
            return commands.arguments(given.command, unit.job) or "the overrides file gives it no `command`"
        command = given.partition_command or given.command
        if not given.partition_command and not commands.takes_partition(command):
            return "the overrides file gives it no command with {partition} in it"
        if unit.partition.startswith("-"):
            return "its partition could be taken for an option"
        return commands.arguments(command, *unit) or "its command holds a NUL"

    def _start(self, unit: Unit, item: Item) -> str:
        given = self.overrides.of(unit.job)
        self.say(f"Running {unit}: {planner.why(item)}")
        self.ran[unit] += 1
        for attempt in range(given.retries + 1):
            if attempt:
                self.say(f"Trying {unit} again in {given.retry_delay:g} s")
                time.sleep(given.retry_delay)
            run = str(uuid.uuid4())
            options = [f"--job={unit.job}", f"--id={run}", *([f"--partition={unit.partition}"] * bool(unit.partition))]
            program = [sys.executable, "-P", "-m", "tallystick_ledger", "exec", *options, "--", *self._command(unit)]
            if not (failure := _call(program, self.url, given.timeout) or ""):
                return run
        self.stuck[unit] = failure
        self.say(f"{unit} {failure}")
        return run

    def _await_seals(self, runs: list[str]) -> None:
        """Through a server or Kafka, the ledger hears of a run a moment after it has ended."""
        deadline = time.monotonic() + _SEAL_SECONDS
        while True:
            with connection.connect(self.url) as ledger:
                ((sealed,),) = ledger.query(_JUDGED, [runs]).rows
            if sealed >= len(runs):
                return
            if time.monotonic() > deadline:
                raise LedgerError(
                    f"The ledger has not sealed the last runs in {_SEAL_SECONDS} s. Try `tallystick doctor`."
                )
            time.sleep(_LOOK_SECONDS)


_JUDGED = """
    with ours as (from runs where run in $1 or parent in $1)
    select count(*) filter (run in $1) from ours
    where not exists (from ours where outcome is null and run in $1)
    and (select coalesce(sum(reads), 0) from seals semi join ours using (run))
        <= (select count(*) from reads semi join ours using (run))
"""


def _call(program: list[str], url: str, timeout: float | None) -> str | None:
    """Return how it failed, if it did."""
    with subprocess.Popen(program, env=os.environ | {"TALLYSTICK_URL": url}, stdin=subprocess.DEVNULL) as process:
        try:
            return f"failed with exit status {status}" if (status := process.wait(timeout)) else None
        except subprocess.TimeoutExpired:
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
            return f"was stopped at its timeout of {timeout:g} s"
