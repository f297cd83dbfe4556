"""`reconcile` with a topic as its source: once, or as a service."""

import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from tallystick import runs, wire
from tallystick.auditing import once
from tallystick.auditing.auditor import Auditor
from tallystick.auditing.following import Follower
from tallystick.auditing.sides import Target
from tallystick.auditing.terms import StreamTerms
from tallystick.errors import MeasureError
from tallystick.reconciling.terms import Terms
from tallystick.sources import workspace
from tallystick.sources.kafka.topic import Topic
from tallystick.sources.locations import Url, location_of
from tallystick.streaming.tallies import Sender, Tally
from tallystick_ledger.cli import sending, stream_view
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.cli.file_options import note, reading_options
from tallystick_ledger.cli.stream_metrics import Metrics
from tallystick_ledger.cli.ticker import Ticker
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import printable
from tallystick_schemas import canonical

_SECONDS_A_ROUND = 2
_LONGEST_PAUSE_SECONDS = 30
_FOLD_SECONDS = 30


def audit(locations: Sequence[str], terms: Terms, given: Mapping[str, Any], limit: int | None, form: str) -> str:
    """Return the verdict."""
    position = tuple(name.strip() for name in given["position"].split(",")) if given["position"] else ()
    stream = StreamTerms(terms, given["group"], position, given["latest"], given["duplicates"] == "allow")
    with Ticker() as ticker, workspace.opened(ticker.around(note), ticker.show) as space, ExitStack() as stack:
        topic = Topic(Url.of(locations[0]))
        stack.callback(topic.close)
        target = Target(location_of(locations[1]), reading_options(dict(given)), space)
        stack.callback(target.close)
        auditor = Auditor(topic, target, stream)
        job, dataset = (
            given["job"] or f"{topic.label} -> {target.source.label}",
            given["reads"] or f"kafka:{topic.name}",
        )
        target.source.columns()  # A mistyped name shows now, and not when the first record comes.
        if given["follow"]:
            ticker.stop()
            _follow(auditor, job, dataset, given)
            return "equal"
        with _sender(auditor, job, dataset, given) as sender:
            found = once.audit(auditor, sender, given["again"], limit)
        ticker.stop()
        stream_view.show(found, auditor, limit, form)
        return found.verdict


@contextmanager
def _sender(auditor: Auditor, job: str, dataset: str, given: Mapping[str, Any]) -> Iterator[Sender]:
    stream = auditor.stream
    params = wire.given(
        source=auditor.topic.label,
        target=auditor.target.source.label,
        group=stream.group,
        key=stream.terms.key or None,
        position=stream.position or None,
        settle=stream.terms.settle,
    )

    def start() -> runs.Run:
        return runs.run(job, url=given["url"], code="tallystick reconcile of a stream", params=params)

    sender = Sender(start, "target", dataset, into=given["writes"], duplicates=given["duplicates"] or "forbid")
    try:
        if given["job"] or given["writes"]:  # Someone may be gating on it, so even a mistake leaves a failed run.
            _ = sender.run
        yield sender
    except Exception as error:  # Its text may quote a value, and none is ever stored.
        sender.end("failed", type(error).__name__)
        raise
    finally:
        sender.end()


def _follow(auditor: Auditor, job: str, dataset: str, given: Mapping[str, Any]) -> None:
    """Once a round has worked, it outlasts a broker or a target that is away."""
    stopped, metrics = threading.Event(), Metrics()
    auditor.workspace.duck.execute("SET threads = 1")  # A round is too small for more to pay.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopped.set())

    def heard(tally: Tally) -> None:
        metrics.count(tally)
        if line := stream_view.finding(tally):
            click.echo(printable(line))

    if given["port"]:
        metrics.serve(given["host"], given["port"])
    with _sender(auditor, job, dataset, given) as sender:
        auditor.topic.layout()
        _ = sender.run
        follower = Follower(auditor, sender, _resumed(given["url"], job, dataset), heard, from_now=given["from_now"])
        if given["max_lag"]:
            with sending.sender(given["url"]) as submit:
                declared = {"type": "job", "job": job, "max_lag": given["max_lag"]}
                if rejected := submit([canonical.dumps(declared)]).rejected:
                    raise LedgerError(rejected[0][1])
        note(f"Auditing {dataset} as the job {job}")
        failures, has_worked = 0, False
        while not stopped.is_set():
            try:
                pause = 0 if follower.round() else _SECONDS_A_ROUND
                failures, has_worked = 0, True
            except MeasureError as error:
                if not has_worked:
                    raise
                failures, pause = failures + 1, min(2**failures, _LONGEST_PAUSE_SECONDS)
                note(f"{error} Trying again in {pause} s.")
                follower.idle()
            metrics.show(follower.lanes, has_failed=bool(failures))
            stopped.wait(pause)
        follower.stop()


def _resumed(url: str | None, job: str, dataset: str) -> dict[str, int]:
    """The ledger is the only record of how far the audit has come, so a restart leaves no hole."""
    lanes = "select lane, audited_to from streams where dataset = ? and job = ? and audited_to is not null"
    try:
        with opened(url) as ledger:
            ledger.await_fold(_FOLD_SECONDS)
            return {row["lane"]: row["audited_to"] for row in ledger.records(lanes, [dataset, job])}
    except LedgerError as error:
        note(f"The ledger cannot say how far the audit had come, so it starts again. {error}")
        return {}
