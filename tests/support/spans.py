"""Spans for the fold, and what it has said of them."""

from tests.support.fold import point


def sent(start, end, count=None, **fields):
    return _span(start, end, count, {"run": "source", "job": "produce", "appends": "d"} | fields)


def read(start, end, count=None, **fields):
    return _span(start, end, count, {"run": "reader", "job": "copy", "reads": "d"} | fields)


def _span(start, end, count, fields):
    span = {"lane": "t/0", "from": start, "to": end} | fields.pop("span", {})
    return point("counted", end - start if count is None else count, span=span, **fields)


def ranges(fold, job="copy"):
    latest = {(entry.lane, entry.from_offset): entry for entry in fold.all("span", job=job)}
    return [(e.from_offset, e.to_offset, e.state) for _, e in sorted(latest.items()) if e.state]


def lanes(fold):
    """By job, of a stream with one lane."""
    return {entry.job: entry for entry in fold.all("stream")}
