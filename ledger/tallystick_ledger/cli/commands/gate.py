"""`tallystick gate`"""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta

import click
from msgspec import Struct

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.formatting import printable
from tallystick_ledger.queries import gate, lookup, streams
from tallystick_ledger.queries.gate import Kind, Objection
from tallystick_ledger.store.ledger import Ledger
from tallystick_ledger.workflows.plan import currency

_POLL_SECONDS = 0.5
_FOLD_SECONDS = 10
_REASONS_SHOWN = 10
_ALERTS_SHOWN = 3
_HEADLINES = {0: ("Pass", "green"), 1: ("Stop", "red"), 3: ("Not known", "yellow")}


@click.command()
@click.argument("run", metavar="[RUN|JOB]", required=False)
@click.option("--dataset", help="Judge this dataset's current content in place of a run.")
@click.option("--partition", help="Only this partition of it.  [default: the worst of all]")
@click.option(
    "--wait", type=click.FloatRange(0), default=0, metavar="SECONDS", help="Wait this long for the runs now open."
)
@click.option("--allow-unchecked", is_flag=True, help="Pass what has no failure, though not all was checked.")
@click.option("--strict", is_flag=True, help="Count as unchecked a filter with no bound, and an unchecked input.")
@click.option("--current", is_flag=True, help="Stop if an input has since changed, or a later run of the job failed.")
@click.option(
    "--max-age", callback=options.seconds, metavar="TIME", help="Stop if the latest write is older, as in 26h."
)
@options.url
def command(
    run: str | None,
    dataset: str | None,
    partition: str | None,
    wait: float,
    allow_unchecked: bool,
    strict: bool,
    current: bool,
    max_age: float | None,
    url: str | None,
) -> int:
    """Say by the exit status whether it is safe to go on. A job stands for its latest run.

    \b
    0  sound, or accepted
    1  broken, or tainted: built from something broken
    2  the question could not be asked
    3  pending, unchecked, or the ledger is behind
    """
    if (run is None) == (dataset is None) or (partition and not dataset):
        raise click.UsageError("Give either RUN, or --dataset with an optional --partition.")
    question = Question(run, dataset, partition, strict, current, max_age)
    deadline = time.monotonic() + wait
    while True:
        with opened(url) as ledger:
            if behind := ledger.await_fold(max(deadline - time.monotonic(), _FOLD_SECONDS)):
                objections = [Objection(Kind.OPEN, f"some events may not have been checked yet. {behind}")]
            else:
                objections = question.ask(ledger)
            status = gate.exit_status(objections, allow_unchecked=allow_unchecked)
            advice = list(_advice(ledger, objections))
        left = deadline - time.monotonic()
        if status != 3 or left <= 0 or all(objection.kind is not Kind.OPEN for objection in objections):
            break
        time.sleep(min(_POLL_SECONDS, left))
    headline, colour = _HEADLINES[status]
    click.echo(click.style(headline, fg=colour, bold=True) + printable(f": {dataset or question.run}"))
    texts = list(dict.fromkeys(o.text for o in sorted(objections, key=lambda o: list(Kind).index(o.kind))))
    more = [f"and {len(texts) - _REASONS_SHOWN:,} more"] if len(texts) > _REASONS_SHOWN else []
    for text in texts[:_REASONS_SHOWN] + more + advice:
        click.echo(f"  {printable(text)}")
    return status


class Question(Struct):
    """Asked again while the gate waits. The first answer fixes the run that is meant, and the runs to wait for."""

    run: str | None
    dataset: str | None
    partition: str | None
    is_strict: bool
    must_be_current: bool
    max_age: float | None
    moment: str | None = None
    awaited: frozenset[str] = frozenset()

    def ask(self, ledger: Ledger) -> list[Objection]:
        if self.dataset is not None:
            contents = gate.contents(ledger, self.dataset, self.partition)
            found = gate.of_contents(ledger, self.dataset, self.partition, contents, strict=self.is_strict)
            lanes = streams.of_dataset(ledger, self.dataset)
            if lanes and all(row["state"] == "observed" for row in contents):
                contents, found = [], []  # Only the audit knows what was written there.
            written = max(
                filter(None, [*(row["time"] for row in contents), *(row["last"] for row in lanes)]), default=None
            )
        else:
            run = lookup.run_named(ledger, self.run or "") or lookup.latest_attempt(ledger, self.run or "")
            self.run = run["run"] if run else self.run
            lanes = streams.of_job(ledger, run["job"]) if run else []
            is_an_audit = run and lanes and streams.only_audits(ledger, run)
            found = [] if is_an_audit else gate.of_run(ledger, self.run or "", strict=self.is_strict)
            contents = gate.written_by(ledger, run) if run else []
            written = run and (run["ended"] or run["started"])
        found = self._as_first_asked(ledger, found) + gate.of_streams(lanes)
        if all(objection.kind is not Kind.BAD for objection in found):
            kind = Kind.BAD if self.must_be_current else Kind.NOTE
            found += [Objection(kind, text) for text in currency.of_contents(ledger, contents)]
        is_settled = all(objection.kind is not Kind.OPEN for objection in found)
        return found + (self._of_age(written) if written and is_settled else [])

    def _as_first_asked(self, ledger: Ledger, found: list[Objection]) -> list[Objection]:
        if self.moment is not None:
            return gate.as_of(ledger, found, self.moment, self.awaited) if self.dataset else found
        if awaited := {run for objection in found for run in objection.runs}:
            self.moment, self.awaited = ledger.rows("select now()")[0][0], frozenset(awaited)
        return found

    def _of_age(self, written: str) -> list[Objection]:
        age = time.time() - datetime.fromisoformat(written).timestamp()
        if self.max_age is None or age <= self.max_age:
            return []
        old, allowed = (timedelta(seconds=round(seconds)) for seconds in (age, self.max_age))
        return [Objection(Kind.BAD, f"it is too old: its age is {old}, and --max-age allows {allowed}")]


def _advice(ledger: Ledger, objections: list[Objection]) -> Iterator[str]:
    alerts = list(dict.fromkeys(alert for o in objections if o.kind is Kind.BAD for alert in o.alerts))[:_ALERTS_SHOWN]
    if not alerts:
        return
    for (alert,) in ledger.rows("select alert from alerts where alert in $1 and state = 'acknowledged'", [alerts]):
        yield f"alert {alert} is acknowledged, which changes no trust"
    if ledger.rows("select 1 from spans where alert in $1 limit 1", [alerts]):
        yield "Once the records are copied again, `tallystick reconcile --again LANE:FROM-TO` recounts them."
    else:
        yield "To repair it, `tallystick plan` lists what must run again."
    yield f"To use it as it is: tallystick ack --accept {' '.join(alerts)} --reason WHY"
