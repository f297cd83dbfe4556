"""The work of each kind of job. Data goes through the steps by day, since one pass may hold several."""

from dataclasses import replace

from tests.world.rows import Data, Fault, aggregated
from tests.world.runs import Run
from tests.world.shapes import DAYS

FEWEST_ROWS = 8
"""What a job with bounds declares of each delivery."""


def partition_of(day):
    return None if day is None else f"day={day}"


class Build:
    """One run of a job that takes figures: for one day, for all of them in a loop, or for all in one pass."""

    def __init__(self, world, job, day):
        self.world, self.job = world, job
        self.run = Run(world, job.name, partition_of(day), by_currency=job.by_currency)
        self._is_scan, self._last, self._dimension = False, None, None

    def days(self, days, *, is_scan=False):
        self._is_scan = is_scan
        yield from self._read_dimension()
        for group in [days] if is_scan else [[day] for day in days]:
            held = yield from (self._scan(days) if is_scan else self._inputs(*group))
            held = yield from self._steps(held)
            role = "appends" if self.job.appends else "writes"
            yield from self._write("written", held, role, self.job.name, is_daily=self.job.output == "daily")

    def afresh(self, days):
        """Overwrite a dataset that is usually appended to, with every day and without reading it."""
        yield from self._read_dimension()
        data, names = Data(), [f"day {day}" for day in days]
        for day, name in zip(days, names, strict=True):
            data += yield from self._input(self.job.source, day, name, frame=name)
        self._checkpoint("all days", {None: data}, after=names)
        held = yield from self._steps({None: data})
        yield from self._write("written", held, "writes", self.job.name)

    def _read_dimension(self):
        if (dimension := self.job.dimension) and self.job.measures_dimension:
            self._dimension = yield from self.run.read("rates", dimension.name, None, frame="rates")
        elif dimension:
            self._dimension = self.run.look(self.world.partitions_of(dimension.name), has_figures=False)
            self.run.say("lineage", inputs=[dimension.name])

    def _input(self, source, day, name, **fields):
        if source:
            return (yield from self.run.read(name, source.name, partition_of(day), **fields))
        data = Data(rows := self.world.delivery(self.job, day), rows)
        if self.job.has_bounds and self.world.strikes(1):
            data, self.run.is_suspect = data.spoilt(self.world.plant(Fault("short", self.job.name)), rows[:3]), True
        self.run.checkpoint(name, data.rows, **fields)
        return data

    def _inputs(self, day):
        held, self._last = {day: (yield from self._input(self.job.source, day, "input"))}, "input"
        if self.job.second:
            second = yield from self._input(self.job.second, day, "second", frame="second")
            held = self._slip({day: held[day] + second})
            self._checkpoint("union", held, after=["input", "second"])
        return held

    def _scan(self, days):
        source, held = self.job.source.name, {}
        for day in days:
            partitions = self.world.partitions_of(source, partition_of(day))
            held[day] = self.run.look(partitions, has_figures=True)
            # A partition that a read lacks was not read, so it must keep a row for its slip to show.
            if partitions[0].is_measured and len(held[day].rows) > 1:
                held[day] = self.run.slip(held[day], dataset=source)
            if not partitions[0].is_as_claimed(held[day].rows) or held[day].has_moved_money:
                partitions[0].contradicted = self.world.now
        self._checkpoint("input", held, reads=source)
        yield from self.run.pause()
        return held

    def _steps(self, held):
        if self._dimension:
            held = {day: data.joined(self._dimension) for day, data in held.items()}
        for step in self.job.steps:
            held = yield from getattr(self, "_" + step.replace(" ", "_"))(held)
        return held

    def _map(self, held):
        yield from self.run.pause()
        self._checkpoint("mapped", held := self._slip(held), is_lost=self.world.strikes(0.3))
        return held

    def _aggregate(self, held):
        yield from self.run.pause()
        held = self._slip({day: data.through(aggregated) for day, data in held.items()})
        self._checkpoint("totals", held, keeps=["sum(amount)"])
        return held

    def _split(self, held):
        yield from self.run.pause()
        return self._part(held, "dropped", 7)[0]

    def _split_and_keep(self, held):
        valid, rejects = self._part(held, "rejects", 5)
        last, is_daily = self._last, self.job.output == "daily"
        where = {"after": ["rejects"], "frame": "rejects", "is_daily": is_daily}
        yield from self._write("rejects written", rejects, "writes", f"{self.job.name}.rejects", **where)
        self._last = last
        return valid

    def _part(self, held, name, share):
        """One check covers both halves, so a fault in either casts doubt on the other."""
        rejects = self._slip({day: data.where(lambda r: r.key % share == 0) for day, data in held.items()}, ["lose"])
        valid = {day: data.where(lambda r: r.key % share) + rejects[day].history for day, data in held.items()}
        valid = valid if any(data.fresh for data in rejects.values()) else self._slip(valid)
        last = self._last
        self._checkpoint(name, rejects, frame=name, after=[last], expect="subset")
        self._checkpoint(f"not {name}", valid, after=[last], plus=[name])
        return valid, {day: data + valid[day].history for day, data in rejects.items()}

    def _shard(self, held):
        yield from self.run.pause()
        held, last, count = self._slip(held), self._last, self.world.rng.randint(2, 3)
        retried = [0] if self.world.rng.random() < 0.3 else []
        for worker, n in enumerate([*retried, *range(count)]):
            share = {day: replace(data, rows=data.rows[n::count]) for day, data in held.items()}
            self._checkpoint("sharded", share, after=[last], emitter=f"worker {worker}", shard=n + 1, shards=count)
        return held

    def _stage(self, held):
        """Every day goes through the same table."""
        staging = f"{self.job.name}.staging"
        yield from self._write("staged", held, "writes", staging, keeps_lock=True)
        data = yield from self.run.read("unstaged", staging, None)
        self.world.partition(staging).writer, self._last = None, "unstaged"
        return dict.fromkeys(held, data)

    def _write(self, name, held, role, dataset, *, is_daily=False, keeps_lock=False, **fields):
        targets = {day: self.world.partition(dataset, partition_of(day) if is_daily else None) for day in held}
        for partition in targets.values():
            yield from self.run.lock(partition)
        if self.job.style == "careless":
            held = {day: replace(self.run.slip(d, is_measured=False), is_checked=False) for day, d in held.items()}
            fields["frame"] = "output"
        else:
            held = self._slip(held)
        first, about = next(iter(held)), {}
        if role == "appends":
            about = {"day": first, "version": f"day {first}" if self.job.output == "append" else self.run.id}
        if not self._is_scan:
            fields |= {"partition": targets[first].name, "version": about.get("version")}
        self._checkpoint(name, held, **{role: dataset}, **fields)
        announced = [
            self.run.announce(targets[day], role, self._left(data, targets[day]), **about)
            for day, data in held.items()
            if data.rows or not self._is_scan or (data.ideal and targets[day].stored)
        ]
        yield from self.run.land(announced, keeps_lock=keeps_lock)

    def _left(self, data, partition):
        """One pass does not touch a partition for which it has no rows."""
        return replace(data, rows=partition.content.rows) if self._is_scan and not data.rows else data

    def _slip(self, held, kinds=None):
        filled = [day for day, data in held.items() if data.rows]
        if not kinds and len(filled) > 1 and self.world.strikes(1):
            return self._misdated(held, *self.run.rng.sample(filled, 2))
        kinds = kinds or [*self.run.mistakes, *["lose all"] * self._is_scan]
        return {day: self.run.slip(data, kinds) for day, data in held.items()}

    def _misdated(self, held, right, wrong):
        """A row goes to another day, and the totals stay as they were."""
        fault, (row, *others) = self.world.plant(Fault("misdate", self.job.name)), held[right].rows
        return held | {
            right: held[right].spoilt(fault, others),
            wrong: held[wrong].spoilt(fault, [*held[wrong].rows, row]),
        }

    def _checkpoint(self, name, held, **fields):
        if not fields.keys() & {"after", "reads", "frame"} and (self._last == "sharded" or self.run.rng.random() < 0.3):
            fields["after"] = [self._last]
        rows = {day: data.rows for day, data in held.items()}
        self.run.checkpoint(name, rows if self._is_scan else next(iter(rows.values())), **fields)
        self._last = name


def without_figures(world, job, day):
    """A job that only names what it reads and writes. With a report, it may test what it wrote."""
    run, target = Run(world, job.name, partition_of(day)), world.partition(job.name, partition_of(day))
    names = {
        side: [{"dataset": dataset} | ({"partition": target.name} if day else {})]
        for side, dataset in (("inputs", job.source.name), ("outputs", job.name))
    }

    def work():
        yield from run.lock(target)
        data = run.look(world.partitions_of(job.source.name, target.name), has_figures=False)
        data = replace(run.slip(data, is_measured=job.style == "report"), is_checked=False)
        announced = run.announce(target, "writes", data, has_figures=False)
        if job.style == "lineage":
            run.say("lineage", **names)
            yield from run.land([announced])
        else:
            announced[1].has_landed, target.writer = True, None
            target.settle(world.now)
            test = {"name": "as many rows as the source", "dataset": job.name, "ok": not data.fresh}
            run.say("report", step="copy", state="succeeded", assertions=[test], **names)
            yield from run.pause()

    return run, work()


def create(world, job):
    """An empty table, so that its total is known from the start."""
    run = Run(world, f"{job.name}.create", None, by_currency=job.by_currency)

    def work():
        run.checkpoint("nothing", ())
        run.checkpoint("created", (), writes=job.name)
        yield from run.land([run.announce(world.partition(job.name), "writes", Data())])

    return run.perform(work())


def upkeep(world, job):
    """Compaction overwrites the table with its own rows. A purge deletes some, and an upsert then appends them anew."""
    run, table = Run(world, f"{job.name}.upkeep", None, by_currency=job.by_currency), world.partition(job.name)

    def work():
        yield from run.lock(table)
        data = yield from run.read("before", job.name, None, may_slip=job.upkeep == "compact")
        data = replace(data, fresh=data.fresh | table.content.fresh)
        if job.upkeep == "compact":
            run.checkpoint("compacted", (data := run.slip(data)).rows, writes=job.name)
            announced = run.announce(table, "writes", data)
        else:
            expired = data.where(lambda row: row.key % 3 == len(table.writes) % 3)
            run.checkpoint("expired", expired.rows, expect="subset", tolerance=None if expired.rows else "100%")
            run.checkpoint("deleted", (deleted := run.slip(expired, ["lose"])).rows, deletes=job.name, version=run.id)
            rows, ideal = _without(data.rows, deleted.rows), _without(data.ideal, deleted.ideal)
            announced = run.announce(table, "deletes", replace(data + deleted.history, rows=rows, ideal=ideal))
        yield from run.land([announced], keeps_lock=job.upkeep == "upsert")
        if job.upkeep == "upsert":
            renewed = run.slip(expired)
            run.checkpoint("renewed", renewed.rows, after=["expired"], appends=job.name, version=run.id)
            yield from run.land([run.announce(table, "appends", renewed, day=run.id, version=run.id)])

    return run.perform(work())


def _without(rows, gone):
    left = list(rows)
    for row in gone:
        left.remove(row)
    return tuple(left)


def ready_days(world, job):
    """The days for which all that the job reads is there. A job with no partitions has the one day None."""
    if job.dimension and not world.is_ready(job.dimension.name):
        return []
    inputs = [source.name for source in (job.source, job.second) if source]
    days = [None] if job.output == "whole" else DAYS
    return [day for day in days if all(world.is_ready(dataset, partition_of(day)) for dataset in inputs)]
