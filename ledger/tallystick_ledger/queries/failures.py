"""The failures that an alert holds."""

from collections.abc import Sequence

from tallystick_ledger.store.ledger import Ledger
from tallystick_schemas.limits import FAILURES_IN_AN_ACK

# The open ones, and those that have ended but still taint something. If there are none, those that it last held.
_SEEN = """
    select alert, list(failure order by raised) from (
        from (
            select alert, failure, f.raised, f.changed >= a.raised as is_recent,
                   f.state in ('open', 'acknowledged') or (f.state = 'ended' and taints) as matters
            from alert_failures f join alerts a using (alert) where alert in (select unnest($1::varchar[]))
        )
        qualify if(bool_or(matters) over (partition by alert), matters, is_recent)
    )
    group by alert
"""


def to_acknowledge(ledger: Ledger, alerts: Sequence[str]) -> list[tuple[str, list[str] | None]]:
    """The `alert` and `failures` of each event to send. One that format 1 raised lists none, and is covered by time."""
    seen = dict(ledger.rows(_SEEN, [alerts]))
    return [
        (alert, seen[alert][start : start + FAILURES_IN_AN_ACK] if alert in seen else None)
        for alert in alerts
        for start in range(0, len(seen.get(alert, [None])), FAILURES_IN_AN_ACK)
    ]


def last_news(ledger: Ledger, dataset: str) -> str | None:
    """As an acceptance's `time`, it covers nothing that came after the sender looked."""
    tables = " union all ".join(
        f"select max(received) as latest from entry.{table} where dataset = $1"
        for table in ("event", "version", "trust")
    )
    latest: str | None = ledger.rows(f"select max(latest) from ({tables})", [dataset])[0][0]
    return latest
