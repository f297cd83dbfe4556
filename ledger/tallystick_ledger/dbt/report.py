"""What a check found, for people and for programs."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tallystick_ledger.dbt.checking import Checked
from tallystick_ledger.dbt.lawfile import NAME
from tallystick_ledger.dbt.laws.inquiry import diagnosis, explanation
from tallystick_ledger.formatting import counted, printable

COLUMNS = ("model", "law", "ok", "reason", "state", "standing", "expected", "actual")

_BLIND_SPOTS = "Laws cannot see duplicates that are already in a source, or a filter that is wrong on purpose."
_MOST_IN_A_COMMENT = 40


def rows(found: list[Checked]) -> Iterator[tuple[Any, ...]]:
    """One for each law, and one with no law for a model that is tainted, unchecked or has none."""
    for checked in found:
        if checked.status in ("tainted", "unchecked") or not checked.verdicts:
            yield checked.name, None, None, _reason(checked), checked.status, None, None, None
        for verdict in checked.verdicts:
            law = verdict.law
            standing = "proved" if law.proved else "accepted" if law.name in checked.policy.accepted else "observed"
            reason = explanation([verdict], checked.verdicts) if verdict.state == "broken" else verdict.reason
            if standing == "observed" and verdict.state in ("holds", "differs"):
                reason += f" (not accepted in {NAME}, so it raises no alert)"
            yield checked.name, law.name, verdict.ok, reason, verdict.state, standing, verdict.expected, verdict.actual


def text(found: list[Checked]) -> list[str]:
    lines = [printable(f"{status:9}  {name}{said}") for status, name, said in _findings(found)]
    return [*lines, *[""] * bool(lines), *_summary(found)]


def markdown(found: list[Checked]) -> list[str]:
    """Short enough for a pull request's comment, with names and keys kept as text."""
    findings, (headline, *notes) = list(_findings(found)), _summary(found)
    lines = [f"### Tallystick: {headline}", ""]
    if findings:
        lines += ["| | model | finding |", "| --- | --- | --- |"]
        for status, name, said in findings[:_MOST_IN_A_COMMENT]:
            shown = f"**{status}**" if status == "broken" else status
            lines.append(f"| {shown} | {_code(name)} | {_code(said[2:])} |")
        more = len(findings) - _MOST_IN_A_COMMENT
        lines += [f"| | and {more:,} more | |"] * (more > 0) + [""]
    return lines + [f"- {note}" for note in notes]


def _code(words: str) -> str:
    """Within a code span nothing is markup, a link or a mention."""
    fence = "`" * (1 + max(map(len, re.findall("`+", words)), default=0))
    gap = " " * (len(fence) > 1)
    return f"{fence}{gap}{printable(words).replace('|', chr(92) + '|')}{gap}{fence}"


def _reason(checked: Checked) -> str:
    if checked.status == "tainted":
        return f"it is built from {checked.tainted_by}"
    if checked.status == "inlined":
        return f"it is ephemeral, and was checked within {', '.join(checked.hosts)}"
    return checked.doubt or ""


def _findings(found: list[Checked]) -> Iterator[tuple[str, str, str]]:
    for checked in found:
        if checked.status == "broken":
            yield "broken", checked.name, diagnosis("", checked.verdicts)
    for status in ("tainted", "unchecked"):
        yield from ((status, checked.name, f": {_reason(checked)}") for checked in found if checked.status == status)


def _summary(found: list[Checked]) -> list[str]:
    statuses = Counter[str](checked.status for checked in found)
    laws = Counter(
        v.ok for checked in found for v in checked.verdicts if v.law.terms and checked.policy.enforces(v.law)
    )
    covered = sum(checked.is_covered for checked in found)
    shown = ["broken", *filter(statuses.get, ("tainted", "unchecked"))]
    findings = ", ".join(f"{statuses[status]:,} {status}" for status in shown)
    lines = [
        f"{covered:,} of {counted(len(found), 'model')} checked by at least one law: {findings}.",
        f"Of the laws in force, {laws[True]:,} hold and {laws[False]:,} do not.",
    ]
    if waiting := [verdict for checked in found for verdict in checked.unaccepted]:
        holding = sum(verdict.state == "holds" for verdict in waiting)
        lines.append(f"Observed laws that cannot alert yet: {len(waiting):,}, of which {holding:,} hold.")
        lines += ["`tallystick dbt accept` puts those that hold in force."] * bool(holding)
    if statuses["broken"]:
        return [*lines, "If a join's change is meant, `tallystick dbt accept MODEL` records that."]
    return [*lines, _BLIND_SPOTS]
