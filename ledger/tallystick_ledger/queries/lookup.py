"""Finding the run or alert that someone means."""

from typing import Any

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store.ledger import Ledger

Row = dict[str, Any]

_SHORTEST_PREFIX = 4
_LATEST_ATTEMPT = """
    from runs where job = $1 and (parent is null or parent not in (select run from runs where job = $1))
    and not skipped and run not in (select parent from runs where job = $1 and skipped and parent is not null)
    order by started desc, opened desc, run limit 1
"""


def run_named(ledger: Ledger, run: str) -> Row | None:
    return next(iter(ledger.query("from runs where run = ?", [run]).records()), None)


def alert_named(ledger: Ledger, text: str) -> Row | None:
    """By its id, or by a start of it that only one alert has."""
    if len(text) < _SHORTEST_PREFIX:
        return None
    return _only(ledger.query("from alerts where starts_with(alert, ?) limit 6", [text]).records(), "alert", text)


def latest_attempt(ledger: Ledger, job: str) -> Row | None:
    """Under `exec`, the SDK's run of the same job is only a part. A run that skipped its work is no attempt."""
    return next(iter(ledger.query(_LATEST_ATTEMPT, [job]).records()), None)


def run_meant(ledger: Ledger, text: str) -> Row | None:
    """The latest run of the job with this name, or else the only run whose id starts so."""
    latest = ledger.query("from runs where job = ? order by started desc limit 1", [text]).records()
    if latest or len(text) < _SHORTEST_PREFIX:
        return next(iter(latest), None)
    return _only(ledger.query("from runs where starts_with(run, ?) limit 6", [text]).records(), "run", text)


def _only(rows: list[Row], kind: str, text: str) -> Row | None:
    if len(rows) > 1:
        raise LedgerError(
            f"More than one {kind} starts with {text!r}: {', '.join(r[kind] for r in rows)}. Give one whole."
        )
    return next(iter(rows), None)
