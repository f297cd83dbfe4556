"""What any honest job does: it says what it really counted, reads what is really there, and may die at any pause.

A method that takes time is a generator of the seconds that it takes, so that runs overlap.
"""

from dataclasses import replace
from math import inf

from tests.world.rows import CURRENCIES, Data, Fault, damaged, figures
from tests.world.storage import Batch, content_of

LOST_AFTER = 400
CLOCK_ALLOWANCE, LAST_WRITE_ALLOWANCE = 60, 300
"""The two limits that docs/guarantees.md sets on telling when something happened."""


class Crash(Exception):
    pass


class Run:
    def __init__(self, world, job, partition, *, by_currency=False):
        self.world, self.rng, self.job, self.partition = world, world.rng, job, partition
        self.id, self.started, self.by_currency = f"{world.prefix}run{len(world.runs)}", world.now, by_currency
        self.outcome, self.could_write_until, self.is_suspect = None, inf, False
        self.batches, self.inputs, self._seqs = [], set(), {}
        self.has_gap = False
        world.runs.append(self)

    @property
    def went_well(self):
        return self.outcome == "succeeded" and not self.is_suspect and not self.has_gap

    @property
    def is_long_over(self):
        """A gap keeps a run open for a while after its end."""
        return self.world.now > self.could_write_until + LOST_AFTER

    def say(self, kind, emitter="main", is_lost=False, **fields):
        seq = self._seqs[emitter] = self._seqs.get(emitter, 0) + 1
        self.has_gap |= is_lost
        if not is_lost:
            self.world.emit({"type": kind, "run": self.id, "job": self.job, "emitter": emitter, "seq": seq} | fields)

    def perform(self, work):
        self.say("start", partition=self.partition, lost_after=LOST_AFTER)
        try:
            yield from self.pause()
            yield from work
        except Crash:
            self.finish(self.rng.choice(["failed", "failed", "lost"]))
        else:
            self.finish("succeeded")

    def finish(self, outcome):
        self.outcome, self.could_write_until = outcome, self.world.now
        for partition in self.world.partitions.values():
            partition.writer = None if partition.writer is self else partition.writer
        if outcome == "lost":
            self.could_write_until += LAST_WRITE_ALLOWANCE
        else:
            self.say("end", outcome=outcome, emitters=self._seqs | {"main": self._seqs["main"] + 1})

    def pause(self):
        yield self.rng.choice([0.1, 1, 5, 20, 70])
        if self.world.strikes(0.2):
            raise Crash
        self.world.emit({"type": "heartbeat", "run": self.id})

    def lock(self, partition):
        while partition.writer not in (None, self):
            yield 15
            self.world.emit({"type": "heartbeat", "run": self.id})
        partition.writer = self

    def checkpoint(self, name, rows, **fields):
        """`rows` may be a dictionary by day, from a backfill that is done in one pass."""
        by, groups = [], {(): rows}
        if isinstance(rows, dict):
            by, groups, rows = ["day"], {(day,): part for day, part in rows.items()}, sum(rows.values(), ())
            fields["partition_by"] = ["day"]
        if self.by_currency:
            by.append("currency")
            groups = {
                (*key, c): [r for r in part if r.currency == c] for key, part in groups.items() for c in CURRENCIES
            }
        if by:
            listed = [{"key": key, "measures": figures(part)} for key, part in groups.items() if part]
            fields |= {"by": by, "groups": listed}
        self.say("checkpoint", name=name, measures=figures(rows), **fields)

    @property
    def mistakes(self):
        """Those that its figures can show."""
        return ["lose", "duplicate", "alter", *["move"] * self.by_currency]

    def slip(self, data, kinds=None, **about):
        """Now and then, get some rows wrong."""
        if not data.rows or not self.world.strikes(1):
            return data
        kind = self.rng.choice(kinds or self.mistakes)
        return data.spoilt(self.world.plant(Fault(kind, self.job, **about)), damaged(self.rng, kind, data.rows))

    def look(self, partitions, *, has_figures):
        """What is stored in them now."""
        data = replace(sum((partition.content for partition in partitions), Data()), fresh=frozenset())
        if not has_figures:
            # A dispute taints nothing, as the reader may be the one at fault. So this is a limit of the product.
            unseen = {f for p in partitions for f in p.content.fresh if f.kind == "decay" and f.dataset == p.dataset}
            data = replace(data, faults=data.faults - unseen | {replace(f, is_measured=False) for f in unseen})
        return self.unsure(data, partitions, has_figures=has_figures)

    def unsure(self, data, partitions, *, has_figures):
        self.inputs.update(partition.dataset for partition in partitions)
        lookalikes = data.lookalikes.union(*(p.lookalikes(self.started, has_figures) for p in partitions))
        is_checked = data.is_checked and (not has_figures or all(p.is_measured for p in partitions))
        return replace(data, lookalikes=lookalikes, is_checked=is_checked)

    def read(self, name, dataset, partition, *, may_slip=True, **fields):
        """With no partition it reads them all. The figures may be sent some time after the rows were taken."""
        partitions = self.world.partitions_of(dataset, partition)
        alone = partitions[0] if [p.name for p in partitions] == [partition] else None
        may_slip = may_slip and all(p.is_measured for p in partitions)
        has_decayed = may_slip and alone and self._decay(alone)
        data, seen = self.look(partitions, has_figures=True), alone and alone.stored
        if may_slip and not has_decayed:
            data = (alone and self._out_of_date(alone, data)) or self.slip(data, dataset=dataset)
        is_as_claimed = alone and alone.is_as_claimed(data.rows) and not data.has_moved_money
        if not has_decayed and self.rng.random() < 0.3:
            yield from self._hold(partitions)
        self.checkpoint(name, data.rows, reads=dataset, partition=partition, **fields)
        if alone and not is_as_claimed and not any(fault.kind == "stale" for fault in data.fresh):
            alone.contradicted = self.world.now
        elif alone and is_as_claimed and alone.stored == seen and alone.is_settled_since(self.started):
            alone.contradicted = None
        return self.unsure(data, self.world.partitions_of(dataset, partition), has_figures=True)

    def _hold(self, partitions):
        for partition in partitions:
            partition.readers += 1
        try:
            yield from self.pause()
        finally:
            for partition in partitions:
                partition.readers -= 1

    def _decay(self, partition):
        """A row goes missing at rest. Nobody can know before it is read, so it happens just as it is."""
        batch = partition.stored[-1] if partition.stored else None
        if not (batch and batch.data.rows and not partition.readers and self.world.strikes(0.3)):
            return False
        left = damaged(self.rng, "lose", batch.data.rows)
        if any(figures(left) == earlier.claimed for earlier in partition.writes):
            return False  # No figure could tell it from a read of that earlier write.
        batch.data = batch.data.spoilt(self.world.plant(Fault("decay", batch.run.job, partition.dataset)), left)
        partition.settle(self.world.now)
        return True

    def _out_of_date(self, partition, data):
        """The rows of a cache that should have been dropped long ago."""
        long_ago = self.started - CLOCK_ALLOWANCE - 1
        old = [batches for until, batches in partition.past if until < long_ago and batches]
        if not old or not all(batch.is_blameless for batch in partition.writes) or not self.world.strikes(0.5):
            return None
        rows, recent = content_of(old[-1]).rows, [batches for until, batches in partition.past if until >= long_ago]
        if any(figures(rows) == figures(content_of(batches).rows) for batches in [*recent, partition.stored]):
            return None
        if len(partition.stored) > 1 and self.world.jobs[partition.dataset].output == "blind append":
            return None  # Taking back the later appends would make that read right.
        return data.spoilt(self.world.plant(Fault("stale", self.job, partition.dataset)), rows)

    def announce(self, partition, role, data, *, has_figures=True, **about):
        batch = Batch(self, role, data, self.world.now, claimed=figures(data.rows) if has_figures else None, **about)
        partition.writes.append(batch)
        self.batches.append((partition, batch))
        return partition, batch

    def land(self, announced, *, keeps_lock=False):
        """A run that dies here leaves none, some or all of each batch."""
        yield self.rng.choice([0.1, 5, 70])
        dies = self.world.strikes(0.7)
        for partition, batch in announced:
            share = self.rng.choice(["none", "some", "all"]) if dies else "all"
            if share == "some" or (dies and batch.role == "appends"):
                rows = batch.data.rows[:: 2 if share == "some" else 1]
                batch.data = batch.data.spoilt(self.world.plant(Fault("crash", self.job)), rows)
            batch.has_landed = share != "none"
            partition.settle(self.world.now)
            partition.writer = self if keeps_lock or dies else None
        if dies:
            yield self.rng.choice([0.1, 70])
            raise Crash
        self.world.emit({"type": "heartbeat", "run": self.id})
