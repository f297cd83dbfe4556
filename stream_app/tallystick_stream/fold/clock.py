"""The time as a stage knows it from ticks, and the outages of ours that deadlines must allow for."""

from msgspec import field

from tallystick_schemas.submission import Channel
from tallystick_schemas.times import SECOND
from tallystick_stream.fold.messages.base import Record, ServerAlive, Tick

_LONGEST_GAP_BETWEEN_PULSES = 5 * SECOND
_LEAST_ALLOWANCE = 600 * SECOND
_LONGEST_CATCHING_UP = 60 * SECOND
SET_BACK = 10 * SECOND
"""A tick this far behind the last one says that the host's clock was wrong, and has been put right."""


class Outage(Record):
    """When intake last came back, and how much of a run's patience starts again from then."""

    back: int = 0
    allowance: int = 0
    since: int = 0

    def extend(self, since: int, back: int) -> None:
        # A whole new day after each restart of a worker would let a dead run live for ever. So a short outage
        # gives back ten minutes, and a long one as much as it took.
        left = self.back + self.allowance - since
        self.back, self.allowance = back, max(back - since, left, _LEAST_ALLOWANCE)
        self.since = since


class Clock(Record, tag="clock"):
    now: int = 0
    """All that was received by this time has been folded."""
    latest: int = 0
    ticks: dict[int, int] = field(default_factory=dict)
    pulsed: int = 0
    intake: Outage = field(default_factory=Outage)
    server: Outage = field(default_factory=Outage)

    def tick(self, tick: Tick) -> bool:
        """Return whether the time moved."""
        if self.is_set_back(tick):
            # Waiting for the old time to come round again would stop every deadline, perhaps for years.
            self.now = self.latest = self.pulsed = self.ticks[tick.source] = tick.at
            self.intake, self.server = Outage(), Outage()
            return True
        before = self.ticks.get(tick.source, 0)
        if tick.at <= before:
            return False
        self.ticks[tick.source] = tick.at
        self.latest = max(self.latest, tick.at)
        if tick.longest_gap is not None and tick.at - before > tick.longest_gap and tick.at > self.intake.back:
            self.intake.extend(before or tick.at, tick.at)
        now = min(self.ticks.get(source, 0) for source in range(tick.sources))
        moved, self.now = now > self.now, max(now, self.now)
        return moved

    def is_set_back(self, tick: Tick) -> bool:
        """Only the embedded host does this. On Kafka, each source's ticks always rise."""
        return tick.at < self.ticks.get(tick.source, 0) - SET_BACK

    def caught_up(self, happened: int) -> int:
        """By when the jobs should have sent what they kept through the outage in which something happened, or 0."""
        outages = (outage for outage in (self.intake, self.server) if outage.since < happened < outage.back)
        return max((o.back + min(o.back - o.since, _LONGEST_CATCHING_UP) for o in outages), default=0)

    def pulse(self, pulse: ServerAlive) -> None:
        if pulse.at - self.pulsed > _LONGEST_GAP_BETWEEN_PULSES:
            self.server.extend(self.pulsed or pulse.at, pulse.at)
        self.pulsed = max(self.pulsed, pulse.at)

    def deadline(self, since: int, patience: int, door: Channel) -> int:
        outages = (self.intake, self.server) if door == "http" else (self.intake,)
        return max(since + patience, *(outage.back + min(patience, outage.allowance) for outage in outages))

    def has_passed(self, deadline: int, door: Channel) -> bool:
        return deadline <= (min(self.now, self.pulsed) if door == "http" else self.now)
