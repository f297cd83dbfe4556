"""Whole runs as lists of events. A run named `load/1` is of the job `load`."""

from tests.support.fold import at, end, point


def run(name, minute, *steps, outcome="succeeded", **start):
    ending = [end(name, outcome=outcome)] if outcome else []
    events = [{"type": "start", "job": name.partition("/")[0]} | start, *steps, *ending]
    return [event | {"run": name, "time": at(minute + place / 100)} for place, event in enumerate(events)]


def load(name, minute, before, after, role="writes", dataset="a", outcome="succeeded", **fields):
    return run(name, minute, point("in", before), point("out", after, **{role: dataset}, **fields), outcome=outcome)


def copy(name, minute, count, source, target, role="writes", **fields):
    return run(name, minute, point("in", count, reads=source), point("out", count, **{role: target}), **fields)


LOSS = load("load/1", 0, 10, 9)
