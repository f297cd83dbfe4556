"""The failures that an alert holds."""

from tallystick_ledger.store.ledger import Ledger
from tallystick_schemas.limits import FAILURES_IN_AN_ACK

# The open ones, and those that have ended but still taint something. If there are none, those that it last held.
_SEEN = """
    select failure from (
        select failure, f.raised, f.state in ('open', 'acknowledged') or (f.state = 'ended' and taints) as matters,
               f.changed >= a.raised as is_recent
        from alert_failures f join alerts a using (alert) where alert = $1
    )
    qualify if(bool_or(matters) over (), matters, is_recent) order by raised
"""


def to_acknowledge(ledger: Ledger, alert: str) -> list[list[str] | None]:
    """The `failures` of each event to send. An alert that format 1 raised lists none, and is covered by time."""
    seen = [failure for (failure,) in ledger.rows(_SEEN, [alert])]
    return [seen[start : start + FAILURES_IN_AN_ACK] for start in range(0, len(seen), FAILURES_IN_AN_ACK)] or [None]
