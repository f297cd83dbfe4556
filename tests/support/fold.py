"""The real stages over a dictionary, with a clock that the test moves."""

import json
from datetime import UTC, datetime, timedelta

from tallystick_schemas.times import SECOND, micros
from tallystick_stream.fold.messages.base import ServerAlive, Tick
from tallystick_stream.fold.messages.to_runs import Died
from tallystick_stream.fold.pipeline import Pipeline

NOW = datetime(2026, 6, 1, tzinfo=UTC)


class Memory(dict):
    def scan(self, start, stop, most=None):
        return sorted(item for item in self.items() if start <= item[0] < stop)[:most]

    def apply(self, changes):
        for key, value in changes.items():
            if value is None:
                self.pop(key, None)
            else:
                self[key] = value


def at(minutes):
    """A time well in the past, for events that give their own."""
    return (NOW - timedelta(days=30) + timedelta(minutes=minutes)).isoformat()


def point(name, count=None, run="r", measures=None, **fields):
    figures = ({} if count is None else {"count": count}) | (measures or {})
    return {"type": "checkpoint", "run": run, "name": name, "measures": figures} | fields


def end(run="r", **fields):
    """An end that seals at once, unless `emitters` says otherwise."""
    return {"type": "end", "run": run, "emitters": {}} | fields


class Fold:
    """With `forgetful`, each event is its own commit and the stages start again from the store after it."""

    def __init__(self, forgetful=False):
        self.store, self.entries, self.now = Memory(), [], micros(NOW)
        self._forgetful, self._pipeline = forgetful, Pipeline(self.store)

    def send(self, *events, door="direct", tick=True):
        for event in events:
            self.now += 1000
            data = event if isinstance(event, bytes) else json.dumps(event).encode()
            self._pipeline.router.route_record(data, self.now, door)
            if self._forgetful:
                self.commit()
        self.now += 1000
        return self.commit(Tick(self.now)) if tick else self.commit()

    def wait(self, seconds, **tick):
        self.now += int(seconds * SECOND)
        return self.commit(Tick(self.now, **tick))

    def serve(self, seconds):
        """Let time pass with our server up."""
        for _ in range(seconds):
            self.now += SECOND
            self.commit(ServerAlive(self.now), Tick(self.now))
        return self

    def kill(self, run):
        return self.commit(Died(run, self.now))

    def commit(self, *then):
        effects = self._pipeline.fold(then)
        self.store.apply(effects.changes)
        self.entries += effects.entries
        if self._forgetful:
            self._pipeline = Pipeline(self.store)
        return self

    def all(self, kind, **fields):
        return [e for e in self.entries if e.entry == kind and all(getattr(e, k) == v for k, v in fields.items())]

    def seal(self, run="r"):
        seals = self.all("seal", run=run)
        assert len(seals) <= 1
        return seals[0] if seals else None

    def status(self, run="r"):
        return "sealed" if self.seal(run) else self.all("progress", run=run)[-1].status

    def checks(self, run="r"):
        """Those within the run, as (checkpoint, measure, ok)."""
        return [(c.checkpoint, c.measure, c.ok) for c in self.all("check", run=run, scope="run")]

    def read(self, run):
        return self.all("read", run=run)[-1].result

    def alerts(self):
        return list({alert.alert: alert for alert in self.all("alert")}.values())

    def states(self):
        return sorted((alert.rule, alert.state) for alert in self.alerts())

    def versions(self, dataset="d"):
        """In order of time, as (state, total count)."""
        latest = {(v.partition, v.serial): v for v in self.all("version", dataset=dataset)}
        shown = sorted((v for v in latest.values() if v.state != "withdrawn"), key=lambda v: v.time)
        return [(v.state, v.measures and int(v.measures["count"])) for v in shown]

    def strays(self):
        return [stray.kind for stray in self.all("stray")]
