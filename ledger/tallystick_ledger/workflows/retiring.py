"""Ending a job's working life, or handing it on to a new name. Nothing in its history changes."""

from typing import Any

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.queries import jobs
from tallystick_ledger.store.ledger import Ledger
from tallystick_ledger.workflows.declarations.changes import holdings
from tallystick_schemas import cron
from tallystick_schemas.suggestions import did_you_mean


def check(ledger: Ledger, job: str, successor: str | None) -> None:
    known = [name for (name,) in ledger.rows("select job from jobs")]
    if job not in known:
        raise LedgerError(f"The ledger has no job {job!r}. Nothing was sent.{did_you_mean(job, known)}")
    if successor is not None and jobs.retired(ledger).get(job, {}).get("successor") not in (None, successor):
        raise LedgerError(f"{job!r} has been renamed already. Nothing was sent. Rename the job that took its place.")


def inheritance(ledger: Ledger, job: str, successor: str) -> dict[str, Any]:
    """A declaration of the new name, with each field that only the old one has."""
    held = holdings(ledger)
    own = {key for key, field in held.get(("job", successor), {}).items() if field.value != {"cron": cron.NEVER}}
    fields = {key: field.value for key, field in held.get(("job", job), {}).items() if key not in own}
    return {key: value for key, value in fields.items() if not key.startswith("x_")} | {"type": "job", "job": successor}
