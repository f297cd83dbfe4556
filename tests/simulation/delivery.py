"""Getting a world's events to a host, through repeats, delays, crashes, outages and jumps of the clock."""

import heapq
import json
import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count

from tests.simulation.hosts import HOSTS
from tests.simulation.world import LOST_AFTER, World

_START = datetime(2026, 1, 1, tzinfo=UTC)
_STEP, _HEARTBEAT, _BACK_OFF = 2.5, 20, 20


@dataclass
class Weather:
    """What a seed does to delivery. It is the same on every host."""

    is_prompt: bool
    """Each event is sent when it happens, so not even a passing alert may be false."""
    chaos: float
    outage: tuple
    stops_intake: bool
    jump: tuple

    @classmethod
    def of(cls, seed):
        rng = random.Random(f"weather {seed}")
        down, length = rng.uniform(150, 600), rng.choice([0, 30, LOST_AFTER + 60, 900])
        jump = (rng.uniform(150, 600), rng.choice([0, 0, 7200, 30 * 86400]))
        return cls(rng.random() < 0.5, rng.choice([0, 0.01, 0.05]), (down, down + length), rng.random() < 0.5, jump)

    def moment(self, second):
        return _START + timedelta(seconds=second + (self.jump[1] if second >= self.jump[0] else 0))

    def stamped(self, second, event):
        return json.dumps(event | {"time": self.moment(second).isoformat()}, sort_keys=True, separators=(",", ":"))


def simulate(seed, host_name, runs=24):
    """Return the world, the weather, and the host once it has had time to seal everything."""
    weather, rng = Weather.of(seed), random.Random(f"delivery {seed}")
    if host_name == "folder":
        # With no server there is no intake to stop, and nothing to tell a jump of the clock from a quiet day.
        weather.stops_intake, weather.jump = False, (weather.jump[0], 0)
    world = World(seed, runs=runs, losses=rng.choice([0, 0.06]), is_prompt=weather.is_prompt, jumps_at=weather.jump[0])
    host, queue = HOSTS[host_name](random.Random(f"host {seed}")), sorted(_posts(world, weather, rng))
    calm = max(queue[-1][0], weather.outage[1], weather.jump[0])
    for second in (step * _STEP for step in range(int((calm + LOST_AFTER + 90) / _STEP))):
        host.chaos, is_down = weather.chaos * (second < calm), weather.outage[0] <= second < weather.outage[1]
        now, due = int(weather.moment(second).timestamp() * 1e6), []
        while queue and queue[0][0] <= second:
            due.append(heapq.heappop(queue)[2])
        while due and not host.send(due, now):
            now += 1000
        if not is_down or (host_name == "server" and not weather.stops_intake):
            host.work(now + 100_000)
    return world, weather, host


def _posts(world, weather, rng):
    """When each message reaches the host. While intake is down a job keeps its events, and drops its heartbeats."""
    order, (down, back) = count(), weather.outage
    senders = [(run.events, run.id) for run in world.runs] + [(world.retractions, None)]
    for events, run in senders:
        resumes = back + rng.uniform(0, _BACK_OFF) if weather.stops_intake and back > down else down
        for second, event in events:
            delay = 0 if weather.is_prompt else rng.choice([0, 0, 1, 3] + [40] * _can_wait(world, run))
            for sent in [second + delay] + [second + rng.uniform(5, 200)] * (rng.random() < 0.15):
                is_kept = down - _STEP < sent < resumes and resumes > down
                yield resumes if is_kept else sent, next(order), weather.stamped(second, event).encode()
        for second in range(int(events[0][0]), int(events[-1][0]), _HEARTBEAT) if run else ():
            if not (down - _STEP < second < resumes and resumes > down):
                yield second, next(order), json.dumps({"type": "heartbeat", "run": run}).encode()


def _can_wait(world, run):
    """An end that counts no events is sealed 5 s after it, unless a gap shows."""
    return run is None or next(other for other in world.runs if other.id == run).counts_events
