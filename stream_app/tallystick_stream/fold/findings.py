"""From comparisons to what an alert should hear of them, and the names of alerts and their failures."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import sha256

from tallystick_schemas.entries import REDACTED, AlertRule, Outcome
from tallystick_schemas.figures import groups
from tallystick_schemas.figures.balance import Comparison
from tallystick_schemas.figures.measures import kind_of
from tallystick_stream.fold.messages.base import shard_of, shard_of_id
from tallystick_stream.fold.messages.to_subjects import Finding, Read
from tallystick_stream.fold.trust import Fault

_ID = re.compile(r"[0-9a-f]{16}")
_REASON_CHARACTERS = 400
_MEASURES_IN_A_MESSAGE = 3
_CHARACTERS_OF_A_VALUE = 120


@lru_cache(maxsize=16_384)
def alert_id(rule: AlertRule, subject: str, partition: str | None, frame: str | None, checkpoint: str | None) -> str:
    """It starts with its subject's shard, so that an acknowledgement finds its way with nothing but the id."""
    identity = "\0".join((rule, subject, partition or "", frame or "", checkpoint or ""))
    return f"{shard_of(subject):06x}{sha256(identity.encode()).hexdigest()[:10]}"


def is_alert_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def shard_of_alert(alert: str) -> int:
    return shard_of_id(alert) if is_alert_id(alert) else shard_of(alert)


def alert_of(finding: Finding) -> str:
    return alert_id(finding.rule, finding.subject, finding.partition, finding.frame, finding.checkpoint)


def failure_id(alert: str, witness: str) -> str:
    """It comes of the events alone, so a ledger that is folded again gives the same."""
    return sha256(f"{alert}\0{witness}".encode()).hexdigest()[:16]


def fault(finding: Finding, of_group: str | None = None) -> Fault:
    """`of_group` is the message for the one group that some content has to do with."""
    alert, message = alert_of(finding), of_group or finding.message
    reason = message if f"run {finding.run} " in message else f"{origin(finding.run)}{finding.job}, {message}"
    return Fault(alert, failure_id(alert, finding.witness), _cut(reason, _REASON_CHARACTERS))


def origin(run: str | None) -> str:
    """How a reason starts to quote a run's message. Other reasons may lead up to it."""
    return f"in run {run} of "


def redacted(reason: str, run: str) -> str:
    before, found, after = reason.partition(origin(run))
    return f"{before}{found}{after.partition(', ')[0]}, {REDACTED}" if found else reason


def of_outcome(run: str, job: str, outcome: Outcome) -> Fault:
    alert = alert_id("run_lost" if outcome == "lost" else "run_failed", job, None, None, None)
    verb = "failed" if outcome == "failed" else f"was {outcome}"
    return Fault(alert, failure_id(alert, run), f"run {run} of {job} {verb}")


def unchecked(
    comparisons: Iterable[Comparison], checkpoint: str, run: str, job: str, diagnosis: str | None = None
) -> str | None:
    """The first that could not be made."""
    found = next((comparison for comparison in comparisons if comparison.ok is None), None)
    if found is None:
        return None
    reason = diagnosis or f"{found.measure} at {checkpoint} is unchecked: {found.reason}"
    return _cut(f"in run {run} of {job}, {reason}", _REASON_CHARACTERS)


def uncompared(run: str, job: str) -> str:
    return f"run {run} of {job} compared this write with nothing; add a checkpoint of its input for it to follow"


def untraced(run: str) -> str:
    return f"run {run} is from before paths were recorded; write it again, or accept it with `tallystick ack --accept`"


def differed(read: Read, comparisons: Iterable[Comparison]) -> list[str]:
    """What a later read must agree on. For a group that is every group, since one that it lacks is zero."""
    failed = [comparison for comparison in comparisons if comparison.ok is False]
    by = _columns(read, failed)
    return list(dict.fromkeys(c.measure if c.group is None else _by_columns(c.measure, by) for c in failed))


def agreed(read: Read, comparisons: Sequence[Comparison]) -> list[str]:
    """In the terms of `differed`. What agrees by several columns agrees by each."""
    by = _columns(read, comparisons)
    grouped = dict.fromkeys(c.measure for c in comparisons if c.group is not None)
    by_group = [_by_columns(measure, some) for measure in grouped for some in (by, *([column] for column in by))]
    return list(dict.fromkeys([*(c.measure for c in comparisons if c.group is None), *by_group]))


def _columns(read: Read, comparisons: Iterable[Comparison]) -> list[str]:
    group = next((comparison.group for comparison in comparisons if comparison.group), "")
    return sorted(c for c in (read.figures.groups.by if read.figures.groups else ()) if f"/{c}=" in f"/{group}")


def _by_columns(measure: str, columns: Sequence[str]) -> str:
    return f"{measure} by {', '.join(columns)}"


def describe(failed: Sequence[Comparison], where: str, against: str) -> str:
    """Such as: count is 990 at loaded, against 1000 at extracted (-10)."""
    totals = [c for c in failed if c.group is None][:_MEASURES_IN_A_MESSAGE]
    first, *others = shown = totals + [c for c in failed if c.group is not None][:_MEASURES_IN_A_MESSAGE]
    parts = [f"{_what(first)} is {_cut(first.actual)} at {where}, against {_cut(first.expected)} {against}{_by(first)}"]
    if _is_hash(first):
        parts = [f"{_what(first)} at {where} is not what it is {against}"]
    parts += [
        f"{_what(c)} differs" if _is_hash(c) else f"{_what(c)} is {_cut(c.actual)} against {_cut(c.expected)}{_by(c)}"
        for c in others
    ]
    if len(failed) > len(shown):
        parts.append(f"{len(failed) - len(shown):,} more differ")
    return "; ".join(parts)


def amount(failed: Sequence[Comparison]) -> str:
    """Equal for two failures only if every measure differs by as much."""
    differences = sorted((c.subject, c.difference or c.actual or "") for c in failed)
    return sha256(repr(differences).encode()).hexdigest()[:16]


def _what(comparison: Comparison) -> str:
    return groups.subject(comparison.measure, comparison.group and _cut(comparison.group))


def _is_hash(comparison: Comparison) -> bool:
    return kind_of(comparison.measure).modulus is not None


def _by(comparison: Comparison) -> str:
    difference = comparison.difference
    return "" if difference is None else f" ({difference if difference.startswith('-') else '+' + difference})"


def _cut(value: str | None, most: int = _CHARACTERS_OF_A_VALUE) -> str:
    text = value or '""'
    return text if len(text) <= most else text[:most] + "…"
