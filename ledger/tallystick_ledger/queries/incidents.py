"""Alerts by job and cause, with each failure's own figures, what they have damaged, and what must run again."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tallystick_ledger.queries import jobs, listing, runs
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.queries.standing import Damage, worst
from tallystick_ledger.store.ledger import Ledger

_FIGURES = 6
_AMONG = "(select unnest($1::varchar[]))"
_GROUPED = """(
    select job, rule, checkpoint, arg_min(state, urgency) as state, min(urgency) as urgency,
           list(alert order by alert) as alerts, min(alert) as alert, min(raised) as raised, max(changed) as changed,
           sum(failures)::bigint as failures, sum(open_failures)::bigint as open_failures,
           bool_or(needs_acknowledge) as needs_acknowledge,
           unnest(arg_max({'run': run, 'message': message, 'resolved_by': resolved_by, 'resolved': resolved,
                           'acknowledged_by': acknowledged_by, 'acknowledged_reason': acknowledged_reason},
                          (-urgency, changed))),
           list_sort(list_distinct(list(dataset))) as datasets, list_sort(list_distinct(list(partition))) as partitions,
           list_distinct(list(owner)) as owners,
           string_agg(concat_ws(' ', alert, job, run, dataset, partition, checkpoint, message, raised), ' ') as text,
           md5(string_agg(concat_ws(' ', alert, changed, failures, open_failures), ' ' order by alert)) as seen
    from (
        select a.*, coalesce(j.owner, d.owner) as owner,
               list_position(['firing', 'acknowledged', 'resolved'], state) as urgency
        from alerts a left join declared_jobs j using (job) left join declared_datasets d using (dataset)
        where WANTED
    ) named
    group by job, rule, checkpoint, state = 'resolved'
)"""
INCIDENTS = listing.Listing(
    _GROUPED.replace("WANTED", "true"),
    "* exclude (text, urgency)",
    {"-urgency": "int", "raised": "timestamp", "alert": "varchar"},
    {
        "job": "job = ?",
        "rule": "rule = ?",
        "owner": "list_contains(owners, ?)",
        "dataset": "list_contains(datasets, ?)",
        "around": "list_contains(datasets, ?) "
        "or job in (select job from lineage where dataset = ? and direction = 'output')",
        "holding": "list_has_any(alerts, ?::varchar[])",
    }
    | {name: listing.ALERTS.filters[name] for name in ("state", "since", "until")},
    words={"q": "contains(lower(text), ?)"},
)
EACH = INCIDENTS._replace(source=INCIDENTS.source.replace("state = 'resolved'", "named.alert"))
"""The same with each alert apart."""
_OF_A_CAUSE = "state != 'resolved' and job is not distinct from $1 and rule = $2 and checkpoint is not distinct from $3"
_FAILURES = f"""
    select f.*, a.rule, a.checkpoint, a.frame, a.acknowledged_by, a.acknowledged_reason, count(*) over () as total
    from alert_failures f join alerts a using (alert) where alert in {_AMONG}
    order by list_position(['open', 'acknowledged'], f.state) nulls last, f.raised desc, f.partition desc limit $2
"""
_UNITS = f"""
    select job, list(distinct partition) from alert_failures
    where alert in {_AMONG} and state in ('open', 'acknowledged') and job is not null group by job
"""
_FAILED_CHECKS = f"""
    select run, id, checkpoint, frame, partition, against, plus, measure, "group", expected, actual, difference
    from checks
    where ok = false and run in {_AMONG} and received between $2::timestamp and $3::timestamp
    order by "group" nulls first, measure != 'count', measure limit 20000
"""


class Affected(NamedTuple):
    """A dataset that is damaged, or a job that must run again."""

    name: str
    trust: str
    partitions: list[str]


def of_alert(ledger: Ledger, alert: str) -> Row:
    return ledger.records("from " + _GROUPED.replace("WANTED", "alert = $1"), [alert])[0]


def of_cause(ledger: Ledger, job: str | None, rule: str, checkpoint: str | None) -> Row | None:
    """Its alerts that are open."""
    return next(iter(ledger.records("from " + _GROUPED.replace("WANTED", _OF_A_CAUSE), [job, rule, checkpoint])), None)


def failures(ledger: Ledger, alerts: Sequence[str], most: int) -> list[Row]:
    """Those that are open come first. `figures` holds the checks behind each, where they can be told apart."""
    found = ledger.records(_FAILURES, [alerts, most])
    spans = runs.spans(ledger, {one["run"]: one["raised"] for one in found if one["run"] and one["checkpoint"]})
    checks: dict[tuple[str, str], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    if spans:
        first, last = min(one["opened"] for one in spans.values()), max(one["closed"] for one in spans.values())
        for check in ledger.records(_FAILED_CHECKS, [sorted(spans), first, last]):
            checks[check["run"], check["checkpoint"]][check["id"]].append(check)
    return [one | {"figures": _figures(one, checks[one["run"], one["checkpoint"]].values())} for one in found]


def damaged(damage: Iterable[Damage]) -> list[Affected]:
    """By dataset, from the root downwards."""
    return _gathered((one.dataset, one) for one in damage)


def to_run_again(ledger: Ledger, alerts: Sequence[str], damage: Sequence[Damage]) -> list[Affected]:
    """The jobs that failed, then those that built on them, in the order in which they last ran."""
    builders = {job.name: job for job in _gathered((one.job, one) for one in damage if one.needs_writing)}
    failed = [
        Affected(job, "broken", sorted({*filter(None, partitions), *builders.pop(job, _NO_JOB).partitions}))
        for job, partitions in ledger.rows(_UNITS, [alerts])
    ]
    retired = jobs.retired(ledger)
    named = ((jobs.current_name(one.name, retired), one) for one in (*failed, *builders.values()))
    return [one._replace(name=name) for name, one in named if name is not None]


_NO_JOB = Affected("", "", [])


def _gathered(named: Iterable[tuple[str, Damage]]) -> list[Affected]:
    groups: dict[str, list[Damage]] = defaultdict(list)
    for name, one in sorted(named, key=lambda pair: (pair[1].trust != "broken", pair[1].time)):
        groups[name].append(one)
    return [
        Affected(name, worst(one.trust for one in group), sorted({one.partition for one in group if one.partition}))
        for name, group in groups.items()
    ]


def _figures(failure: Row, comparisons: Iterable[list[Row]]) -> list[Row]:
    """A name can fail many times in one run, so the failure's message must agree."""

    def is_told(check: Row) -> bool:
        is_here = failure["frame"] in (None, check["frame"]) and check["partition"] in (None, failure["partition"])
        said = (check["measure"], f" is {check['actual']} ", f" {check['expected']}")
        return is_here and all(part in failure["message"] for part in said)

    found = [checks for checks in comparisons if any(map(is_told, checks))]
    return found[0] if len(found) == 1 and len(found[0]) <= _FIGURES else []
