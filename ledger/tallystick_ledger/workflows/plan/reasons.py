"""Why a unit is out of date itself, in words."""

from collections import defaultdict
from collections.abc import Callable

from tallystick.code import ARGUMENTS
from tallystick_ledger.workflows.plan import contents
from tallystick_ledger.workflows.plan.loading import Candidates
from tallystick_ledger.workflows.plan.model import Cause, Change, Reason, Unit, telling
from tallystick_schemas.figures.differences import Differences, describe

Differ = Callable[[Change], Differences | None]

_CHANGES_NAMED = 3
_TROUBLES: dict[str, tuple[Cause, str]] = {
    "rebuild": (
        "rebuild",
        "{} holds damage that another run would keep: build it afresh without what it holds, "
        "or accept it with `tallystick ack --accept`",
    ),
    "stream": (
        "rebuild",
        "records of {} did not arrive: copy them again and recount them with `tallystick reconcile --again`, "
        "or accept the loss with `tallystick ack --accept`",
    ),
    "failed": ("failed", "its last run failed ({})"),
    "aborted": ("failed", "its last run failed: it was aborted ({})"),
    "lost": ("failed", "its last run failed: it was lost ({})"),
    "unbalanced": ("failed", "its last run failed to balance ({})"),
    "incomplete": ("failed", "its last run failed to report all its events ({})"),
    "undeclared": ("failed", "its last run failed to keep to the job's declaration ({})"),
    "earlier": ("failed", "no later run has made good a failure of run {}"),
    "misread": ("input", "input {} differs from what its last run read"),
    "retracted": ("output", "what it wrote to {} was retracted"),
    "parameters": ("parameters", "its parameters changed ({})"),
    "broken": ("trust", "what it wrote to {} is broken"),
    "tainted": ("trust", "what it wrote to {} is tainted"),
    "disputed": ("trust", "a read disputes what it wrote to {}"),
}


def of_doubts(doubts: Candidates, differ: Differ) -> dict[Unit, list[Reason]]:
    found: dict[Unit, list[Reason]] = defaultdict(list)
    for trouble in sorted(doubts.troubles, key=lambda trouble: (list(_TROUBLES).index(trouble.kind), trouble.detail)):
        cause, text = _TROUBLES[trouble.kind]
        detail = trouble.detail.replace(ARGUMENTS, "the command line") if cause == "parameters" else trouble.detail
        found[Unit(trouble.job, trouble.partition)].append(Reason(cause, text.format(detail)))
    for old in doubts.old_code:
        for partition in old.partitions:
            found[Unit(old.job, partition)].append(Reason("code", "its code changed"))
    for readers in sorted(doubts.readers, key=lambda readers: (readers.reading.dataset, readers.reading.partition)):
        reading = readers.reading
        changes = sorted(contents.changes(reading, doubts.histories.get(reading.dataset, {})), key=lambda c: c.slice)
        reasons = [of_change(change, differ(change)) for change in changes]
        for partition in readers.partitions if reasons else ():
            unit = Unit(reading.job, partition)
            found[unit] = list(dict.fromkeys([*found[unit], *reasons]))
    return {unit: telling(reasons) for unit, reasons in found.items()}


def of_change(change: Change, records: Differences | None) -> Reason:
    if change.kind == "new":
        return Reason("input", f"input {change.slice.dataset} changed: {change.slice.partition} is new", change)
    if records is not None and records.complete and records.records:
        is_late = any(record.change == "late" for record in records.records)
        what = f"records came late to input {change.slice}" if is_late else f"input {change.slice} changed"
        return Reason("late" if is_late else "input", f"{what}: {describe(records)}", change)
    if change.kind == "appended":
        rows = "" if change.rows is None else f": {change.rows:,} appended"
        return Reason("late", f"records came late to input {change.slice}{rows}", change)
    if change.kind == "unproven":
        doubt = "it was written again, and no fingerprint or version shows that it is the same"
        return Reason("input", f"input {change.slice} may have changed: {doubt}", change)
    return Reason("input", f"input {change.slice} changed", change)


def sentence(reasons: list[Reason]) -> str:
    """A reader of a whole dataset can have a reason for each partition, so only the first few are spelt out."""
    texts, changes = [], 0
    for reason in reasons:
        changes += reason.change is not None
        if reason.change is None or changes <= _CHANGES_NAMED:
            texts.append(reason.text)
    more = [f"{changes - _CHANGES_NAMED:,} more inputs changed"] if changes > _CHANGES_NAMED else []
    return "; ".join(texts + more)
