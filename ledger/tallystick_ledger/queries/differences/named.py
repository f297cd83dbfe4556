"""The records that the fold has named for a run."""

from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.queries.runs import OF_THE_RUN
from tallystick_ledger.store.ledger import Ledger

# A version does not carry the name of its checkpoint through the fold.
_OF_A_RUN = f"""
    select coalesce(r.frame, e.frame) as frame, coalesce(r.checkpoint, e.checkpoint) as checkpoint,
           against, key, change, rows, scope, id, dataset, partition
    from (from records where {OF_THE_RUN}) r
    left join (select id, frame, checkpoint from entry.event where {OF_THE_RUN}) e using (id)
    order by scope = 'version', received, id, scope desc, place
"""


def of_run(ledger: Ledger, scope: list[str]) -> list[Row]:
    """Those behind failed checks come first. `scope` is what `runs.scope` gives."""
    if not ledger.query(f"select 1 from entry.records where {OF_THE_RUN} limit 1", scope).rows:
        return []
    return ledger.records(_OF_A_RUN, scope)
