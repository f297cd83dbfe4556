"""What a verifier is told of prunes and redactions, and that no erasure goes beyond its redaction."""

from collections.abc import Iterator, Mapping
from typing import Any

from tallystick_ledger.formatting import cell, counted
from tallystick_ledger.store.entry_lines import ERASABLE, EntryLines

SHARED = ("attachment", "trust", "stream")
"""Their entries may hold the text of any run."""
_RUNS = " union all ".join(f'select n, run from entry."{table}"' for table in ERASABLE if table not in SHARED)
_UNCOVERED = f"""
    select target from entry.erasure left join ({_RUNS}) erased on erased.n = target
    where erasure.run not in (select run from entry.redaction) or erased.run != erasure.run order by 1
"""
_REDACTIONS = """
    select run, reason, received, asked_by, n > coalesce((select position from kept.positions where name = $1), 0)
    from entry.redaction order by n
"""
ERASED_THROUGH = "erased through"
"""The position up to which the redactions have been carried out."""


def problems(source: EntryLines) -> Iterator[str]:
    for (target,) in source.rows(_UNCOVERED):
        yield f"entry {target} was erased, and no redaction of its run accounts for that"


def told(source: EntryLines) -> list[str]:
    found = []
    ((horizon, runs, is_done),) = source.rows("select max(horizon), sum(runs)::bigint, bool_and(is_done) from horizons")
    if horizon is not None:
        unfinished = "" if is_done else " That is not finished: run `tallystick prune` again."
        found.append(f"Pruned to the horizon {cell(horizon)}: {counted(runs, 'run')} dropped.{unfinished}")
    for run, reason, received, asked_by, is_waiting in source.rows(_REDACTIONS, [ERASED_THROUGH]):
        unfinished = " That is not finished: run `tallystick redact` again." if is_waiting else ""
        found.append(
            of_redaction({"run": run, "reason": reason, "received": received, "asked_by": asked_by}) + unfinished
        )
    return found


def of_redaction(entry: Mapping[str, Any]) -> str:
    who = f" by {entry['asked_by']}" if entry.get("asked_by") else ""
    return f"Run {entry['run']} was redacted{who} at {cell(entry['received'])}: {entry['reason']}"
