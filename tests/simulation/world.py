"""Seeded pipelines that move real rows between stores, and lose some on purpose. It imports nothing of the product.

A row is an amount in cents, drawn from so wide a range that no two sets of rows have the same sum by chance. A job is
a generator that yields how many seconds it works for, so runs overlap as they do on a cluster.
"""

import heapq
import random
from dataclasses import dataclass, field

OVERDUE_AFTER, LOST_AFTER = 100, 240
PARTITIONS = {"orders": [None], "clicks": [None], "legacy": [None], "sales": ["a", "b"], "visits": ["a", "b"]}
APPENDED = ("clicks", "legacy", "visits")
OPENING_SECONDS = 100


@dataclass
class Point:
    """A checkpoint, and what a right ledger says of it."""

    id: str
    name: str
    frame: str
    rows: list
    column: str
    after: list
    ok: bool | None = None
    """None where no comparison within the run is called for."""
    reads: tuple | None = None
    read: str | None = None
    where: str | None = None
    at: float = 0
    is_full: bool = True


@dataclass
class Run:
    id: str
    job: str
    started: float
    outcome: str = "succeeded"
    has_gap: bool = False
    counts_events: bool = True
    wrote: tuple | None = None
    events: list = field(default_factory=list)
    """Each with the second at which it happened."""
    points: list = field(default_factory=list)
    seqs: dict = field(default_factory=dict)


@dataclass
class Slice:
    """One partition, as it really is."""

    batches: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    """When each write's run succeeded, its label, and the rows that it left."""
    free_at: float = 0
    had_trouble: bool = False
    was_read_stale: bool = False
    retry: str | None = None

    @property
    def rows(self):
        return [row for batch in self.batches.values() for row in batch]


class World:
    def __init__(self, seed, *, runs=24, losses=0.06, failures=0.15, is_prompt=True, jumps_at=0):
        self.rng, self.seed, self.now = random.Random(seed), seed, 0.0
        self.losses, self.failures, self.is_prompt, self.jumps_at = losses, failures, is_prompt, jumps_at
        self.runs, self.retractions, self.last_writers = [], [], {}
        self.stores = {name: {part: Slice() for part in parts} for name, parts in PARTITIONS.items()}
        self._play([(0, self._open(name, part)) for name, parts in PARTITIONS.items() for part in parts])
        times = [OPENING_SECONDS + self.rng.uniform(0, 25 * runs) for _ in range(runs)]
        self._play([(at, self._retract() if self.rng.random() < 0.1 else self._job()) for at in times])
        self._play([(self.now + 5, self._audit())])

    def _play(self, actors):
        queue = sorted((at, number, actor) for number, (at, actor) in enumerate(actors))
        while queue:
            self.now, number, actor = heapq.heappop(queue)
            if (seconds := next(actor, None)) is not None:
                heapq.heappush(queue, (self.now + seconds, number, actor))

    def _rows(self):
        return [self.rng.randint(-(10**11), 10**12) for _ in range(self.rng.randint(24, 32))]

    def _begin(self, job):
        run = Run(f"run-{len(self.runs)}", job, self.now, counts_events=self.rng.random() < 0.8)
        self.runs.append(run)
        self._say(run, "start", overdue_after=OVERDUE_AFTER, lost_after=LOST_AFTER)
        return run

    def _say(self, run, kind, emitter="main", **fields):
        seq = run.seqs[emitter] = run.seqs.get(emitter, 0) + 1
        common = {"type": kind, "run": run.id, "job": run.job, "id": f"{emitter}-{seq}", "emitter": emitter, "seq": seq}
        run.events.append((self.now, common | {name: value for name, value in fields.items() if value is not None}))
        return common["id"]

    def _end(self, run):
        if run.outcome != "lost":
            last = run.seqs | {"main": run.seqs["main"] + 1}
            self._say(run, "end", outcome=run.outcome, emitters=last if run.counts_events or len(last) > 1 else None)
            run.counts_events = "emitters" in run.events[-1][1]

    def _point(self, run, name, rows, after=(), *, frame="main", column="amount", ok=None, says=None, **fields):
        point = Point("", name, frame, rows, column, list(after), ok, where=fields.get("partition"), at=self.now)
        measures = {"count": len(rows), f"sum({column})": f"{sum(rows)}e-2"}
        point.id = self._say(run, "checkpoint", name=name, frame=frame, measures=measures, after=says, **fields)
        run.points.append(point)
        return point

    def _leak(self, rows):
        """Return the rows, and whether they are whole."""
        if self.rng.random() >= self.losses:
            return rows, True
        return self.rng.choice([rows[1:], [*rows, rows[0]], [rows[0] + 1, *rows[1:]]]), False

    def _names(self, *points):
        return [self.rng.choice([point.id, point.name]) for point in points]

    def _follow(self, run, name, last, rows, **fields):
        """The next step in the frame. Only a checkpoint of the same emitter can be left unsaid."""
        rows, ok = self._leak(rows) if "expect" not in fields else (rows, True)
        says = None if last.id.startswith("main") and self.rng.random() < 0.6 else self._names(last)
        return self._point(run, name, rows, [last], ok=ok, says=says, **{"column": last.column} | fields)

    def _keep(self, run, name, last):
        return self._follow(run, name, last, last.rows)

    def _filter(self, run, name, last):
        return self._follow(run, name, last, last.rows[: max(len(last.rows) - 2, 1)], expect="subset")

    def _split(self, run, name, last):
        rejects = self._follow(run, name + "-rejects", last, last.rows[:1], expect="subset")
        return self._follow(run, name, last, last.rows[1:], plus=self._names(rejects))

    def _union(self, run, name, last):
        other = self._point(run, name + "-other", self._rows(), frame=name, column=last.column)
        rows, ok = self._leak(last.rows + other.rows)
        return self._point(run, name, rows, [last, other], column=last.column, ok=ok, says=self._names(last, other))

    def _aggregate(self, run, name, last):
        return self._follow(run, name, last, [sum(last.rows[:2]), *last.rows[2:]], keeps=[f"sum({last.column})"])

    def _rename(self, run, name, last):
        return self._follow(run, name, last, last.rows, column=name, renames={f"sum({last.column})": f"sum({name})"})

    def _loop(self, run, name, last):
        for _ in range(self.rng.randint(2, 4)):
            read = self._point(run, name + "-in", self._rows(), frame=name)
            rows, ok = self._leak(read.rows)
            self._point(run, name + "-out", rows, [read], frame=name, ok=ok)
        return last

    def _shards(self, run, name, last):
        (rows, ok), count = self._leak(last.rows), self.rng.randint(2, 3)
        for n in range(count):
            where = {"emitter": f"worker{n}", "shard": n + 1, "shards": count, "column": last.column}
            self._point(run, name, rows[n::count], [last], ok=ok, says=self._names(last), **where)
        del run.points[1 - count :]
        run.points[-1].rows = rows
        return run.points[-1]

    def _stored(self, dataset, part):
        store = self.stores[dataset]
        return store[part].rows if part in store else [row for piece in store.values() for row in piece.rows]

    def _read(self, run, dataset, part, rows=None):
        """With `rows`, it reports what it read a while ago, and may get that wrong."""
        store, fields, result, is_right = self.stores[dataset], {}, "matched", rows is None
        rows = rows or self._stored(dataset, part)
        history = store[part].history if part in store and not store[part].had_trouble else []
        old = [entry for entry in history if entry[0] < run.started - 61]
        chance = 1 if is_right else self.rng.random()
        if chance < 2 * self.losses:
            rows, result = rows[1:], "mismatched"
        elif chance < 4 * self.losses and len(old) > 1:
            rows, result, store[part].was_read_stale = old[-2][2], "stale", True
        elif chance < 0.4 and old and old[-1][1]:
            rows, fields = old[-1][2], {"version": old[-1][1]}
        elif chance < 0.45:
            rows, fields = rows[2:], {"expect": "subset"}
        point = self._point(run, f"{run.job}-read", rows, reads=dataset, partition=part, **fields)
        point.reads, point.read, point.is_full = (dataset, part), result, "expect" not in fields
        return point

    def _write(self, run, last, dataset, part):
        """One writer at a time has a partition. The rows land just before the checkpoint, or any time until the end."""
        piece, appends = self.stores[dataset].get(part) or Slice(), dataset in APPENDED and self.rng.random() < 0.85
        self.stores[dataset][part] = piece
        while piece.free_at > self.now:
            yield 5
        piece.free_at, appends = float("inf"), appends and bool(piece.history)
        label = (appends and piece.retry) or (run.id if self.rng.random() < 0.7 else None)
        role = {"appends" if appends else "writes": dataset, "partition": part, "version": label}
        (rows, ok), lands = self._leak(last.rows), run.outcome == "succeeded" or self.rng.random() < 0.5
        batches = (piece.batches if appends else {}) | {label or run.id: rows} if lands else piece.batches
        # A jump of the clock between landing and checkpoint would part them by more than the 60 s that is allowed for.
        is_early = run.outcome == "succeeded" and not self.is_prompt and self.rng.random() < 0.3
        if is_early and not self.now < self.jumps_at <= self.now + 3:
            piece.batches = batches
            yield 3
        self._point(run, "written", rows, [last], ok=ok, **role)
        run.wrote, self.last_writers[dataset, part] = (dataset, part), run
        yield self.rng.choice([0, 5, 80])
        piece.batches = batches
        yield self.rng.choice([1, 20])
        piece.had_trouble |= run.outcome != "succeeded"
        piece.retry = label if appends and (run.outcome != "succeeded" or self.rng.random() < 0.15) else None
        piece.had_trouble |= piece.retry is not None
        if run.outcome == "succeeded":
            piece.history.append((self.now, label, piece.rows))
        piece.free_at = self.now + 1

    def _job(self):
        """A job has the same shape on every run, so that a later run can resolve an alert."""
        rng, number = self.rng, self.rng.randrange(6)
        shape, has_gap = random.Random(f"{self.seed} {number}"), not self.is_prompt and rng.random() < 0.1
        run = self._begin(f"gappy-{len(self.runs)}" if has_gap else f"job-{number}")
        run.outcome = rng.choice(["failed", "aborted", "lost"]) if rng.random() < self.failures else "succeeded"
        source, target = shape.choice(list(PARTITIONS)), shape.choice([None, *PARTITIONS])
        yield rng.choice([0.1, 3, 70])
        rows = self._stored(source, part := rng.choice([None, *PARTITIONS[source]]))
        yield rng.choice([0, 1, 70])
        last = self._read(run, source, part, rows)
        steps = [self._keep, self._filter, self._split, self._union, self._aggregate, self._rename, self._loop]
        for index in range(shape.randint(1, 4)):
            yield rng.uniform(0.1, 10)
            last = shape.choice([*steps, self._shards])(run, f"step{index}", last)
        self._say(run, "info", values={"steps": len(run.points)})
        yield 1
        if target:
            last = self._point(run, "made", self._rows(), [last], expect="any", says=[last.id])
            parts = PARTITIONS[target]
            yield from self._write(run, last, target, rng.choice(parts if None in parts else [*parts, "c", "d"]))
        self._end(run)
        if has_gap:
            run.has_gap = True
            del run.events[rng.choice([n for n, (_, e) in enumerate(run.events) if _may_go_missing(run, n, e)])]

    def _open(self, dataset, part):
        """Every total starts from a write, except that of `legacy`, which only a read can show."""
        run, piece = self._begin(f"open-{dataset}-{part}"), self.stores[dataset][part]
        piece.batches = {"first": self._rows()}
        role = "appends" if dataset == "legacy" else "writes"
        self._point(run, "written", piece.rows, partition=part, **{role: dataset})
        yield 1
        self._end(run)
        if dataset == "legacy":
            piece.batches["unmeasured"] = self._rows()
            yield 10
            run = self._begin("first-reader")
            self._read(run, dataset, part).read = "opening"
            self._end(run)
        piece.history.append((self.now, None, piece.rows))

    def _retract(self):
        dataset = self.rng.choice(APPENDED)
        part, piece = self.rng.choice(list(self.stores[dataset].items()))
        labels = [label for _, label, _ in piece.history if label in list(piece.batches)[1:]]
        # A retracted write may never have landed, so a read that lacked it would no longer be stale.
        if labels and piece.free_at <= self.now and not piece.was_read_stale:
            label = self.rng.choice(labels)
            del piece.batches[label]
            piece.had_trouble = True
            event = {"type": "retract", "dataset": dataset, "version": label, "reason": "a wrong batch"}
            self.retractions.append((self.now, event | ({"partition": part} if part else {})))
        yield 0

    def _audit(self):
        """At the end, every partition and every whole is read as it really is."""
        for dataset, store in self.stores.items():
            for part in dict.fromkeys([None, *(part for part, piece in store.items() if piece.history)]):
                run = self._begin(f"audit-{dataset}-{part}")
                self._read(run, dataset, part)
                self._end(run)
                yield 2


def _may_go_missing(run, index, event):
    """A write that nobody hears of makes its readers differ, rightly. A last event leaves no gap to see."""
    is_followed = any(later["emitter"] == event["emitter"] for _, later in run.events[index + 1 :])
    return is_followed and not event.keys() & {"writes", "appends"} and event["type"] != "start"
