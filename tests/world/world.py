"""One pipeline and all that befalls it. It holds the real rows, and imports nothing of the product."""

import heapq
import random
from datetime import UTC, datetime, timedelta

from tests.world import jobs
from tests.world.rows import Fault, delivered
from tests.world.runs import LOST_AFTER
from tests.world.shapes import DAYS, pipeline
from tests.world.storage import Partition

EPOCH = datetime(2026, 6, 1, tzinfo=UTC)
FAULT_RATES = (0, 0.01, 0.02, 0.04, 0.08)


class World:
    """A method that runs jobs is a generator, which stops after each step of any of them."""

    def __init__(self, seed):
        self.seed, self.rng, self.prefix, self.now = seed, random.Random(seed), f"w{seed}.", 0.0
        self.fault_rate = FAULT_RATES[seed % len(FAULT_RATES)]
        self.is_faultless = not self.fault_rate
        self.jobs = {job.name: job for job in pipeline(self.rng, self.prefix)}
        self.partitions, self.runs, self.faults, self.events = {}, [], [], []
        self._deliveries, self._busy = {}, set()

    def strikes(self, weight):
        return self.rng.random() < weight * self.fault_rate

    def plant(self, fault):
        self.faults.append(fault)
        return fault

    def emit(self, event):
        self.now += 0.001
        time = (EPOCH + timedelta(seconds=self.now)).isoformat()
        self.events.append({name: value for name, value in event.items() if value is not None} | {"time": time})

    def partition(self, dataset, name=None):
        return self.partitions.get((dataset, name)) or self.partitions.setdefault(
            (dataset, name), Partition(dataset, name)
        )

    def partitions_of(self, dataset, name=None):
        return [p for p in self.partitions.values() if p.dataset == dataset and name in (None, p.name) and p.writes]

    def is_ready(self, dataset, name=None):
        return any(partition.is_ready for partition in self.partitions_of(dataset, name))

    def delivery(self, job, day):
        if (job.name, day) not in self._deliveries:
            self._deliveries[job.name, day] = delivered(self.rng, self.rng.randint(jobs.FEWEST_ROWS, 12))
        return self._deliveries[job.name, day]

    def first_shift(self):
        """Each job in turn does every day, singly or as a backfill."""
        for job in self.jobs.values():
            if job.has_bounds:
                self.emit({"type": "job", "job": job.name, "bounds": {"input": {"count": {"min": jobs.FEWEST_ROWS}}}})
            if job.appends:
                rate, self.fault_rate = self.fault_rate, 0
                yield from self._play([jobs.create(self, job)])
                self.fault_rate = rate
            is_backfill = job.output == "daily" and job.takes_figures and self.rng.random() < 0.4
            yield from self._play(self._attempts(job, day) for day in ([None] if is_backfill else self._days(job)))
        yield from self._rest()

    def later_shift(self):
        """Corrections arrive, and jobs run in any order and at the same time."""
        for place in self._deliveries:
            if self.rng.random() < 0.25:
                self._deliveries[place] += delivered(self.rng, 1)
        actors = []
        for job in self.rng.choices(list(self.jobs.values()), k=self.rng.randint(4, 7)):
            is_backfill = job.output == "daily" and job.takes_figures and self.rng.random() < 0.15
            actors.append(self._attempts(job, None if is_backfill else self.rng.choice(self._days(job))))
            if job.upkeep and self.rng.random() < 0.6:
                actors.append(self._upkeep(job))
        yield from self._play(actors, spread=self.rng.choice([30, 300, 3000]))
        yield from self._rest()

    def obey(self, name, partition, *, afresh=False):
        """Run one item of a plan."""
        job = self.jobs[name.removesuffix(".upkeep").removesuffix(".create")]
        day = partition and int(partition.removeprefix("day="))
        if name == job.name or afresh:
            yield from self._play([self._attempt(job, day, afresh=afresh)])
        else:
            yield from self._play([self._upkeep(job) if name.endswith(".upkeep") else jobs.create(self, job)])

    def retractable(self):
        """The runs whose writes a table could be rolled back from: none was built on in place, or replaced another."""
        return [
            run
            for run in self.runs
            if run.job in self.jobs and self.jobs[run.job].output != "append" and run.batches
            if all(self._can_undo(partition, batch) for partition, batch in run.batches)
        ]

    def recall(self, run):
        """What the run wrote turns out to be a bad delivery, and is taken out of its tables."""
        fault = self.plant(Fault("recall", run.job))
        for partition, batch in run.batches:
            batch.is_retracted, batch.recall = True, fault if batch.data.rows else None
            partition.settle(self.now)

    def _can_undo(self, partition, batch):
        if job := self.jobs.get(partition.dataset):
            return not batch.is_retracted and not (job.appends and self._is_merged(job, batch.day))
        return not batch.is_retracted

    def _days(self, job):
        return [None] if job.output == "whole" else DAYS

    def _is_merged(self, job, day):
        """Whether the rows of that day's append can no longer be told from the rest of the table."""
        has_day = day is None
        for batch in self.partition(job.name).writes[1:]:
            has_day |= batch.day == day or (batch.role == "writes" and batch.run.job == job.name)
            if has_day and batch.role != "appends":
                return True
        return False

    def _attempts(self, job, day):
        """A scheduler retries once, and knows nothing of what the failed run left."""
        run = yield from self._attempt(job, day)
        if run and run.outcome != "succeeded" and self.rng.random() < 0.6:
            yield self.rng.choice([1, 100, 500])
            yield from self._attempt(job, day, is_retry=True)

    def _attempt(self, job, day, *, is_retry=False, afresh=False):
        while job.appends and self._busy & {(job.name, day), (job.name, "all")}:
            yield 30
        afresh = job.appends and (afresh or self._is_merged(job, day))
        if afresh:
            yield from self._await_turn(job)
        ready = jobs.ready_days(self, job)
        if not ready or (day is not None and day not in ready):
            return None
        if job.output == "blind append" and not is_retry and not afresh:
            self._take_back(job, day)
        self._busy.add(claim := (job.name, "all" if afresh else day))
        if job.takes_figures:
            build = jobs.Build(self, job, day)
            is_scan = day is None and job.can_scan and self.rng.random() < 0.6
            work = build.afresh(ready) if afresh else build.days([day] if day else ready, is_scan=is_scan)
            yield from (run := build.run).perform(work)
        else:
            run, work = jobs.without_figures(self, job, day)
            yield from run.perform(work)
        self._busy.discard(claim)
        return run

    def _take_back(self, job, day):
        """Whoever runs a blind append again first deletes what it appended before, and says so."""
        table = self.partition(job.name)
        for batch in table.writes:
            if batch.day == day and not batch.is_retracted:
                batch.is_retracted = True
                self.emit({"type": "retract", "dataset": job.name, "version": batch.version, "reason": "to run again"})
        table.settle(self.now)

    def _upkeep(self, job):
        yield from self._await_turn(job)
        self._busy.add((job.name, "all"))
        yield from jobs.upkeep(self, job)
        self._busy.discard((job.name, "all"))

    def _await_turn(self, job):
        while any(name == job.name for name, _ in self._busy):
            yield 30

    def _play(self, actors, spread=30):
        queue = sorted((self.now + self.rng.uniform(1, spread), n, actor) for n, actor in enumerate(actors))
        while queue:
            at, number, actor = heapq.heappop(queue)
            self.now = max(self.now, at)
            if (seconds := next(actor, None)) is not None:
                heapq.heappush(queue, (self.now + seconds, number, actor))
            yield

    def _rest(self):
        """Long enough for the dead to be given up, and for the last of them to have stopped writing."""
        for _ in range(2):
            self.now += LOST_AFTER + 1
            yield
