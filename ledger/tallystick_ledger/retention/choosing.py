"""Which runs a prune may drop, and what the fold must then forget."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from importlib.resources import files
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from tallystick_ledger.retention import upstream
from tallystick_ledger.store.ledger import Ledger, Limits, Result
from tallystick_ledger.workflows.plan.loading import Loader
from tallystick_schemas import canonical
from tallystick_stream.fold.messages.orders import Forget, ForgetFailures, ForgetUses, Order

_LIMITS = Limits(rows=100_000_000, seconds=3_600)
_ROWS_IN_AN_ORDER = 5_000
_LISTED = "(select unnest($1::json::varchar[]))"
_WITH_CHILDREN = f"""
    with recursive family (run) as ({_LISTED} union select runs.run from runs join family on parent = family.run)
    from family
"""
_USES = f"""
    select dataset, coalesce(partition, ''), run, serial from entry.version where run in {_LISTED}
    union select dataset, coalesce(partition, ''), run, null from entry.read where run in {_LISTED}
    union select unnest(inputs), '', run, null from entry.event where run in {_LISTED}
    order by all
"""
_FAILURES = f"""
    select alert, failure from alert_failures
    where run in {_LISTED} or run is null and state in ('ended', 'accepted') and changed < $2::timestamp order by all
"""


class _Unlimited(Ledger):
    """The limits that guard a server against a query would keep a large ledger from ever being pruned."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def query(self, sql: str, params: Sequence[Any] = (), limits: Limits | None = None) -> Result:
        return self._ledger.query(sql, params, _LIMITS)


def unneeded(ledger: Ledger, horizon: str, through: int, most: int) -> dict[str, bool]:
    """The oldest runs that nothing rests on, and for each whether all of its events say when they happened."""
    ledger = _Unlimited(ledger)
    roots = {run for (run,) in ledger.rows(_sql("needed")) if run} | Loader(ledger).runs_in_use()
    needed = upstream.of(ledger, [run for (run,) in ledger.rows(_WITH_CHILDREN, [_listed(roots)])])
    return dict(ledger.rows(_sql("old"), [horizon, through, _listed(needed), most]))


def orders(ledger: Ledger, runs: dict[str, bool], horizon: str) -> Iterator[Order]:
    """A dataset forgets a run before the run does, or it could write to that run again."""
    ledger, listed = _Unlimited(ledger), _listed(runs)
    for dataset, uses in _by_subject(ledger.rows(_USES, [listed])):
        versions: dict[str, list[int]] = defaultdict(list)
        for _, partition, _, serial in uses:
            versions[partition] += [] if serial is None else [serial]
        yield ForgetUses(dataset, sorted({run for _, _, run, _ in uses}), dict(versions))
    for alert, failures in _by_subject(ledger.rows(_FAILURES, [listed, horizon])):
        yield ForgetFailures(alert, [failure for _, failure in failures])
    yield from (Forget(run, is_timed) for run, is_timed in runs.items())


def _by_subject(rows: list[list[Any]]) -> Iterator[tuple[str, list[list[Any]]]]:
    for subject, group in groupby(rows, itemgetter(0)):
        while some := list(islice(group, _ROWS_IN_AN_ORDER)):
            yield subject, some


def _listed(runs: Collection[str]) -> str:
    return canonical.dumps(list(runs)).decode()


def _sql(name: str) -> str:
    return (files(__package__) / f"{name}.sql").read_text(encoding="utf-8")
