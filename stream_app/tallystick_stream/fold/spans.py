"""The verdict on a range of a lane: the source's spans over it, against a reader's."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from tallystick_schemas import events, spans, times
from tallystick_schemas.entries import SpanState
from tallystick_schemas.figures import balance, differences
from tallystick_schemas.figures.balance import Comparison, Rule
from tallystick_schemas.figures.differences import Difference, Differences
from tallystick_schemas.figures.measures import Figures, combine
from tallystick_stream.fold import findings, records
from tallystick_stream.fold.messages.to_runs import Span

_TEXT_CHARACTERS = 300
_NO_MEASURE = "the two sides share no measure that adds up, such as count"


class Verdict(NamedTuple):
    state: SpanState
    fails: bool
    reason: str | None
    failed: Sequence[Comparison]
    found: Differences | None
    amount: str
    first: int | None
    last: int | None


def of_checkpoint(event: events.Checkpoint, span: events.Span) -> Span:
    """`info` is the sender's own, so what does not fit there is passed over."""
    info = event.info or {}
    listed, note = _lenient(info.get("records"), list[tuple[int, str, str]]) or [], _lenient(info.get("note"), str)
    first, last = (_lenient(info.get(name), datetime) for name in ("first", "last"))
    return Span(
        event.name,
        event.frame or "main",
        event.dataset or "",
        event.role == "appends",
        span.lane,
        span.start,
        span.end,
        event.figures(),
        span.expected,
        span.unchecked and span.unchecked[:_TEXT_CHARACTERS],
        None if span.duplicates is None else span.duplicates == "forbid",
        span.into,
        None if span.behind is None else times.micros(span.behind),
        first and times.micros(first),
        last and times.micros(last),
        info.get("duplicates") or 0,
        [
            (at, key[:100], change[:20])
            for at, key, change in listed[: spans.RECORDS_NAMED]
            if span.start <= at < span.end
        ],
        note and note[:_TEXT_CHARACTERS],
    )


def _lenient(value: Any, kind: Any) -> Any:
    if value is None:
        return None
    try:
        return times.parse(msgspec.convert(value, str)) if kind is datetime else msgspec.convert(value, kind)
    except ValueError:
        return None


def own_source(read: Span) -> list[Span]:
    """Of a span that carries both sides."""
    return [replace(read, figures=Figures(read.expected or {}), unchecked=None, duplicates=0)]


def judge(source: Sequence[Span], read: Sequence[Span], *, forbids_duplicates: bool) -> Verdict:
    """Copies are outside the balance, so that they cannot make up for a loss."""
    theirs, ours = combine([span.figures for span in source]), combine([span.figures for span in read])
    comparisons = balance.judge_read(Rule(), ours, theirs)
    failed = [comparison for comparison in comparisons if comparison.ok is False]
    copies, listed = sum(span.duplicates for span in read), [record for span in read for record in span.records]
    moments = [at for span in (*source, *read) for at in (span.first, span.last) if at is not None]
    when = min(moments, default=None), max(moments, default=None)
    if failed or (copies and forbids_duplicates):
        found = records.behind(failed, [theirs], [ours], None) if not listed else _differences(listed)
        said = [spans.described(listed) if listed else found and differences.describe(found)]
        said += [span.note for span in read]
        said += [findings.describe(failed, "the reader", "in the source") if failed else None]
        said += [f"{copies:,} surplus {'copy' if copies == 1 else 'copies'}" if copies else None]
        reason, amount = "; ".join(filter(None, said)), f"{findings.amount(failed)} {copies * forbids_duplicates}"
        return Verdict("lost" if failed else "duplicated", True, reason, failed, found, amount, *when)
    doubts = [span.unchecked for span in (*read, *source)] + [c.reason for c in comparisons if c.ok is None]
    if doubt := next(filter(None, doubts), None if comparisons else _NO_MEASURE):
        return Verdict("unchecked", False, doubt, (), None, "", *when)
    return Verdict("duplicated" if copies else "audited", False, None, (), None, "", *when)


def written(first: int | None, last: int | None) -> str:
    """Such as: `, written 2026-03-01T10:01:00Z to 2026-03-01T10:01:59Z`."""
    seconds = dict.fromkeys(f"{times.spell(at)[:19]}Z" for at in (first, last) if at is not None)
    return f", written {' to '.join(seconds)}" if seconds else ""


def _differences(listed: Sequence[tuple[int, str, str]]) -> Differences:
    rows: dict[differences.Change, int] = {"missing": -1, "changed": 0, "extra": 1, "duplicated": 1}
    known = ((key, change) for _, key, named in listed for change in rows if change == named and key)
    return Differences(tuple(Difference(key, change, rows[change]) for key, change in known))
