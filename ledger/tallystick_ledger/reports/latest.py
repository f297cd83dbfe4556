"""The latest runs."""

from tallystick_ledger.connection import Ledger
from tallystick_ledger.results import MOST, Result

COLUMNS = "run, job, parent, partition, status, outcome, verdict, complete, started, ended, sealed, info"

# A verdict speaks only of the checks within its run, so it is never shown without these.
_OPEN_ALERTS = """
    select run, string_agg(distinct rule, ', ' order by rule) as open_alerts from alerts
    where state != 'resolved' group by run
"""


def runs(ledger: Ledger, filters: dict[str, str], limit: int, columns: str = COLUMNS) -> Result:
    """`filters` has a value for some of the columns. Its keys and `columns` are SQL, and must be ours."""
    where = " and ".join(f"{column} = ?" for column in filters) or "true"
    latest = f"select {columns} from runs where {where} order by started desc limit {limit}"
    listing = f"from ({latest}) left join ({_OPEN_ALERTS}) using (run) order by started desc"
    return ledger.query(listing, list(filters.values()), MOST)
