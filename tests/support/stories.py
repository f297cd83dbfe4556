"""Seeded pipelines with known losses. Every event has a seq and a time, so no order of arrival changes the result."""

import random
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal

START = datetime(2026, 1, 1, tzinfo=UTC)

VIEWS = {
    "events": "select id, run, job, type, time, hash from events",
    "runs": "select run, job, partition, status, outcome, verdict, complete, started, ended, info from runs",
    "checkpoints": "select run, job, frame, checkpoint, dataset, partition, role, time from checkpoints",
    "measures": "select run, job, checkpoint, measure, value from measures",
    "checks": "select run, job, dataset, partition, checkpoint, against, measure, expected, actual, ok from checks",
    # A reader that arrives long before its writer raises an alert that the writer resolves, so only open ones compare.
    "alerts": "select alert, rule, run, job, dataset, partition, message from alerts where state != 'resolved'",
    "datasets": "select dataset, partition, version, state, run, job, measures, time from datasets",
    "versions": "select dataset, partition, version, state, run, job, measures, time from versions",
    "jobs": "select job, owner, last_run from jobs",
    "lineage": "select job, dataset, direction, first_seen, last_seen from lineage",
    "seals": "select run, outcome, verdict, complete, events, root from seals",
    "strays": "select distinct kind, reason, run, body from strays",
}
"""For each view, the columns that do not depend on when or in what order the events were received."""


@dataclass
class Story:
    events: list = field(default_factory=list)
    runs: set = field(default_factory=set)
    leaky: set = field(default_factory=set)
    """The runs with a failed check, within the run or against a dataset."""


class _Teller:
    def __init__(self, seed, loss_rate):
        self.rng, self.seed, self.loss_rate = random.Random(seed), seed, loss_rate
        self.story, self.now, self.stored = Story(), START, {}

    def rows(self):
        return [Decimal(self.rng.randint(-500, 99_999)) / 100 for _ in range(self.rng.randint(3, 12))]

    def leak(self, run, rows):
        """Rows come in twice when there are none to lose. Either way no earlier version has these figures."""
        if self.rng.random() >= self.loss_rate:
            return rows
        self.story.leaky.add(run)
        return [*rows[2:], Decimal(10**6 + len(self.story.events))]

    def tell(self, job, steps):
        run = f"{job}-{self.seed}-{len(self.story.runs)}"
        self.story.runs.add(run)
        events = [{"type": "start"}, *steps(run), {"type": "info", "values": {"host": "etl-1"}}]
        events.append({"type": "end", "emitters": {"main": len(events) + 1}})
        for seq, event in enumerate(events, start=1):
            self.now += timedelta(seconds=5)
            common = {"run": run, "job": job, "emitter": "main", "seq": seq, "time": self.now.isoformat()}
            self.story.events.append(event | common)
        self.now += timedelta(minutes=10)

    def load(self, name, role, partition):
        def steps(run):
            rows = self.rows()
            rejects, clean = [r for r in rows if r < 0], self.leak(run, [r for r in rows if r >= 0])
            parts = self.stored.setdefault(name, {})
            first = partition not in parts
            parts[partition] = clean + (parts[partition] if role == "appends" and not first else [])
            where = {"writes" if first else role: name} | ({"partition": partition} if partition else {})
            yield point("extracted", rows, reads=f"source.{name}")
            yield point("rejects", rejects, expect="subset")
            yield point("loaded", clean, plus=["rejects"], **where)

        self.tell(f"load_{name}", steps)

    def report(self, name, partition):
        def steps(run):
            parts = self.stored[name]
            rows = self.leak(run, parts[partition] if partition else [r for part in parts.values() for r in part])
            yield point("read", rows, reads=name, **({"partition": partition} if partition else {}))
            yield point("total", [sum(rows)], keeps=["sum(amount)"], writes=f"report.{name}")

        self.tell(f"report_{name}", steps)


def point(name, rows, **fields):
    return {
        "type": "checkpoint",
        "name": name,
        "measures": {"count": len(rows), "sum(amount)": str(sum(rows))},
    } | fields


def story(seed, runs=40, loss_rate=0.15):
    teller = _Teller(seed, loss_rate)
    rng = teller.rng
    shapes = [("orders", "writes", False), ("clicks", "appends", False), ("sales", "writes", True)]
    for name, _, _ in shapes:
        declared = {"type": "job", "job": f"load_{name}_{seed}", "owner": "data", "time": START.isoformat()}
        teller.story.events.append(declared)
    while len(teller.story.runs) < runs:
        name, role, by_day = rng.choice(shapes)
        name = f"{name}_{seed}"
        if name not in teller.stored or rng.random() < 0.5:
            teller.load(name, role, f"day={rng.randint(1, 3)}" if by_day else None)
        else:
            teller.report(name, rng.choice([None, *teller.stored[name]]))
    return teller.story


def disordered(events, seed):
    """Shuffled, with a fifth of the events sent twice."""
    rng = random.Random(seed)
    sent = [*events, *rng.sample(events, len(events) // 5)]
    rng.shuffle(sent)
    return sent


def snapshot(query):
    """`query` takes SQL and returns rows."""
    return {view: sorted(map(tuple, query(sql)), key=repr) for view, sql in VIEWS.items()}
