"""Dropping runs from the ledger, after writing them as Parquet if that was asked for."""

import shutil
from pathlib import Path
from typing import NamedTuple

from tallystick_ledger.retention.erasing import ATTACHMENTS_IN_USE
from tallystick_ledger.store.amendment import Amendment
from tallystick_ledger.store.entry_lines import ERASABLE
from tallystick_ledger.store.folder import sync
from tallystick_ledger.store.tables import tables
from tallystick_schemas import canonical

_GONE = "run in (from dropped)"
_OF_NO_RUN = "run is null and {time} < getvariable('horizon')"
_OLD = f"({_GONE} or received < getvariable('horizon')) is true"
_OLD_ALERT = f"({_GONE} or {_OF_NO_RUN.format(time='changed')}) is true"
# The other tables with a `run` lose the rows of the dropped runs.
_CONDITIONS = {
    "statement": "false",
    "redaction": "false",
    "stray": f"{_GONE} or {_OF_NO_RUN.format(time='received')}",
    "failure": f"""{_GONE} or (alert, failure) in (
        select (alert, failure) from alert_failures
        where state in ('ended', 'accepted') and {_OF_NO_RUN.format(time="changed")}
    )""",
    "trust": f"""{_GONE} or {_OF_NO_RUN.format(time="received")} and n not in (
        select max(n) from entry.trust where run is null group by dataset, partition
    )""",
    "stream": f"{_OLD} and n not in (select max(n) from entry.stream group by dataset, job, lane)",
    "span": f"""{_OLD} and n not in (
        select max(n) from entry.span group by dataset, job, lane, from_offset
        having arg_max_null(state, n) is not null or not bool_and({_OLD})
    )""",
    "erasure": "false",
    # An alert's last entry goes only with all the others, or an earlier one would stand in its place.
    "alert": f"""{_OLD_ALERT} and n not in (
        select max(n) from entry.alert group by alert
        having arg_max(state, n) != 'resolved' or not bool_and({_OLD_ALERT} and n <= getvariable('through'))
    )""",
}
_UNUSED_ATTACHMENTS = f"""
    delete from entry.attachment
    where n < $1 and (digest not in ({ATTACHMENTS_IN_USE}) or n not in (select n from derived.pieces))
"""
_SPENT_ERASURES = f"""
    delete from entry.erasure
    where n <= $1 and target not in ({" union all ".join(f'select n from entry."{table}"' for table in ERASABLE)})
"""
_VIEWS_OF_RUNS = """
    select table_name from duckdb_columns() where schema_name = 'main' and database_name = current_database()
    and column_name = 'run' and not internal
    and table_name not in ('alerts', 'datasets', 'redactions', 'streams', 'spans')
"""
_ARCHIVED = {
    # Putting every message together again could take more memory than there is, so their parts are written.
    "events": f"select * exclude (message) from events where {_GONE}",
    "messages": f"select run, id, message from entry.event where {_GONE} and message is not null",
    "attachments": f"""select digest, piece, body from derived.pieces where digest in (
        select unnest(regexp_extract_all(message, 'attachment":"([0-9a-f]+)', 1)) from entry.event where {_GONE}
    )""",
    "strays": f"from strays where {_CONDITIONS['stray']}",
    "alert_history": f"from alert_history where change in (select n from entry.alert where {_CONDITIONS['alert']})",
}


class Selection(NamedTuple):
    runs: list[str]
    horizon: str
    through: int
    """Later entries are not yet in the logs, and wait for the next prune."""


def archive(ledger: Amendment, selection: Selection, draft: Path, folder: Path, name: str) -> None:
    """One file for each view, on disk before this returns. `draft` is the only place where DuckDB may write."""
    _select(ledger, selection)
    queries = {view: f'from "{view}" where {_GONE}' for (view,) in ledger.rows(_VIEWS_OF_RUNS)} | _ARCHIVED
    for view, sql in queries.items():
        options = "format parquet, compression zstd, row_group_size 32768, use_tmp_file false"
        if ledger.rows(f"copy ({sql}) to $1 ({options})", [str(draft)])[0][0]:
            (folder / view).mkdir(parents=True, exist_ok=True)
            whole = Path(shutil.move(draft, folder / view / f".{name}.new"))
            sync(whole)
            whole.replace(folder / view / f"{name}.parquet")
            sync(folder / view)
        draft.unlink(missing_ok=True)


def drop(ledger: Amendment, selection: Selection, horizon_entry: int) -> int:
    """Return how many entries went."""
    _select(ledger, selection)
    conditions = {name: _GONE for name, table in tables().items() if "run" in table.columns} | _CONDITIONS
    count = 0
    for table, condition in conditions.items():
        count += ledger.rows(f'delete from entry."{table}" where n <= $1 and ({condition})', [selection.through])[0][0]
    count += ledger.rows(_UNUSED_ATTACHMENTS, [horizon_entry])[0][0]
    return int(count + ledger.rows(_SPENT_ERASURES, [selection.through])[0][0])


def _select(ledger: Amendment, selection: Selection) -> None:
    listed = canonical.dumps(selection.runs).decode()
    ledger.query("create or replace temp table dropped as select unnest($1::json::varchar[]) as run", [listed])
    ledger.query("set variable horizon = $1::timestamp", [selection.horizon])
    ledger.query("set variable through = $1::bigint", [selection.through])
