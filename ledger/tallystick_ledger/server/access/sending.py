"""Every way in leads here, where the sender's scope and team are held against each message."""

import re
import threading
from collections import OrderedDict
from collections.abc import Mapping

from fastapi import HTTPException

from tallystick_ledger.ingest.host import Host, Unavailable
from tallystick_ledger.queries.lineage.graph import alias_groups
from tallystick_ledger.server.access import teams
from tallystick_ledger.server.access.callers import Caller
from tallystick_ledger.store.ledger import Ledger
from tallystick_schemas import events, intake
from tallystick_schemas.submission import Channel, Receipt

# Only a message with one of these words, or with a means of spelling it otherwise, has to be read twice.
_COULD_OVERRULE = re.compile(rb"acknowledge|retract|retire|\\u00[0-7]|base64|\x00")
_RUNS_REMEMBERED = 50_000
_FOLD_SECONDS = 10
_JOBS = "select run, job from runs where run in (select unnest(?::varchar[]))"
_IN_USE = "select distinct dataset from lineage where dataset in (select unnest(?::varchar[]))"


class Entrance:
    def __init__(self, host: Host, ledger: Ledger) -> None:
        self._host, self._ledger = host, ledger
        self._lock = threading.Lock()
        self._jobs: OrderedDict[str, str] = OrderedDict()
        """Of the runs that teams have lately sent, which on Kafka are not in the views yet."""

    def submit(self, caller: Caller, messages: list[bytes], channel: Channel) -> Receipt:
        """A missing scope refuses the request. What is another team's is rejected alone, and kept as a stray."""
        if not caller.may("emit"):
            raise HTTPException(403, caller.lacks("emit"))
        if not caller.may("admin"):
            for index, message in enumerate(messages):
                for event in _events_in(message) if _COULD_OVERRULE.search(message) else ():
                    if isinstance(event, events.Annotation):
                        raise HTTPException(403, caller.lacks("admin", f"The {event.type} event at index {index}"))
        refused = self._refusals(caller, messages) if caller.team("emit") or caller.team("admin") else {}
        if not refused:
            return self._host.submit(messages, channel, caller.name)
        kept = [index for index in range(len(messages)) if index not in refused]
        receipt = self._host.submit([messages[index] for index in kept], channel, caller.name)
        self._host.reject([(messages[index], reason) for index, reason in refused.items()], caller.name)
        rejected = sorted([*refused.items(), *((kept[index], reason) for index, reason in receipt.rejected)])
        return Receipt(receipt.accepted, rejected, [(kept[index], text) for index, text in receipt.warnings])

    def _refusals(self, caller: Caller, messages: list[bytes]) -> dict[int, str]:
        read = [_events_in(message) for message in messages]
        known = _Known(self._ledger, self._jobs_of([event for found in read for event in found]))
        refused = {}
        for index, found in enumerate(read):
            for event in found:
                team = caller.team("admin" if isinstance(event, events.Annotation) else "emit")
                if team and (reason := teams.objection(event, team, known)):
                    refused[index] = f"{caller} may not send this {event.type} event: {reason}"
            for event in found if index not in refused else ():
                if isinstance(event, events.RunEvent) and event.job and event.run not in known.jobs:
                    known.jobs[event.run] = event.job
        with self._lock:
            self._jobs.update(known.jobs)
            while len(self._jobs) > _RUNS_REMEMBERED:
                self._jobs.popitem(last=False)
        return refused

    def _jobs_of(self, found: list[events.Event]) -> dict[str, str]:
        """The jobs of the runs that the events name, as far as those runs exist."""
        runs = {name for event in found for field in ("run", "parent") if (name := getattr(event, field, None))}
        with self._lock:
            jobs = {run: self._jobs[run] for run in runs if run in self._jobs}
        if unknown := runs - jobs.keys():
            jobs.update(self._stored_jobs(unknown))
        of_runs = [event for event in found if isinstance(event, events.RunEvent)]
        if nameless := {event.run for event in of_runs} - {event.run for event in of_runs if event.job} - jobs.keys():
            # Their starts may have come through another server, or the folder's inbox.
            if behind := self._host.await_fold(_FOLD_SECONDS).behind:
                raise Unavailable(f"It cannot yet be told whose run {min(nameless)!r} is. Nothing was kept. {behind}")
            jobs.update(self._stored_jobs(nameless))
        return jobs

    def _stored_jobs(self, runs: set[str]) -> dict[str, str]:
        return dict(map(tuple, self._ledger.rows(_JOBS, [list(runs)])))


class _Known:
    def __init__(self, ledger: Ledger, jobs: dict[str, str]) -> None:
        self._ledger, self.jobs = ledger, jobs

    def job_of(self, run: str) -> str | None:
        return self.jobs.get(run)

    def alert(self, alert: str) -> Mapping[str, str | None] | None:
        return next(iter(self._ledger.records("select job, dataset, rule from alerts where alert = ?", [alert])), None)

    def would_merge(self, names: list[str]) -> bool:
        groups = alias_groups((name, alias) for name, alias in self._ledger.rows("select dataset, alias from aliases"))
        datasets = {tuple(groups[name]) for name in names if name in groups}
        return len(datasets) + len(self._ledger.rows(_IN_USE, [[name for name in names if name not in groups]])) > 1


def _events_in(message: bytes) -> list[events.Event]:
    """None for a message that is not valid, which the host will reject."""
    result = intake.read(message)
    return [parsed.event for parsed in result.events] if isinstance(result, intake.Accepted) else []
