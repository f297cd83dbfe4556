"""An audit that keeps up with a consumer group, one round after another."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tallystick.auditing import once
from tallystick.auditing.auditor import Auditor
from tallystick.sources.kafka.source import TopicSource
from tallystick.sources.kafka.topic import Layout
from tallystick.streaming.tallies import Sender, Tally
from tallystick_schemas import spans
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.spans import GRID, Range

_OFFSETS_A_ROUND = 50_000
_BYTES_A_ROUND = 48 << 20
_HOLD_SECONDS = 30
"""For how long offsets that arrived may wait to be sent as one span with the next."""
_LAG_SECONDS = 10
"""A wait that is shorter is not worth an event."""
_SIGHTINGS_KEPT = 1_000


@dataclass
class Lane:
    name: str
    audited: int
    is_new: bool = False
    """Neither this process nor the ledger has seen it before."""
    committed: int | None = None
    end: int = 0
    commits: deque[tuple[float, int]] = field(default_factory=deque)
    """When each was first seen, until it has settled."""
    settled: int = 0
    peeked: tuple[int, int, int] = (-1, 0, 0)
    """A commit, the partition's end at the time, and the offset of the first record between them."""
    ends: deque[tuple[float, int]] = field(default_factory=deque)
    """When each was first seen, until the audit has reached it."""
    expired_from: int | None = None
    """The commit at which the partition's start was seen to have passed the group."""
    held: Tally | None = None
    sent_at: float = float("-inf")
    told_behind: float | None = None

    @property
    def waiting_since(self) -> float | None:
        return self.ends[0][0] if self.ends else None


class Follower:
    """`resumed` is how far the ledger has each lane audited. `heard` is told of each span that is sent."""

    def __init__(
        self,
        auditor: Auditor,
        sender: Sender,
        resumed: Mapping[str, int],
        heard: Callable[[Tally], None],
        *,
        from_now: bool = False,
    ) -> None:
        self._auditor, self._sender, self._resumed, self._heard = auditor, sender, resumed, heard
        self._from_now, self._settle = from_now, auditor.stream.terms.settle or 0
        self.lanes: dict[int, Lane] = {}

    def round(self) -> bool:
        """Return whether more is ready to be judged. After an error, the next round does the same work again."""
        auditor, now = self._auditor, time.time()
        layout, commits = once.committed(auditor)
        for partition in sorted(self.lanes.keys() | layout.ends.keys()):
            self._look(layout, partition, commits.get(partition), now)
        self._from_now = False
        wanted = self._next_ranges(layout)
        ranges = auditor.read(layout, wanted, _BYTES_A_ROUND) if wanted else {}
        auditor.refuse_another_encoding(at_once=False)
        judged = auditor.judge(layout, ranges, {n: lane.audited for n, lane in self.lanes.items()}, whole=False)
        for partition, lane in self.lanes.items():
            first = ranges[partition][0] if partition in ranges else min(layout.starts[partition], lane.settled)
            tallies = self._expired(layout, partition, first) + judged.tallies.get(partition, [])
            self._advance(lane, tallies, now)
        target = auditor.target.source
        if judged.findings and isinstance(target, TopicSource) and not judged.findings.sides.is_latest:
            judged.findings.forget_what_arrived(target)
        _ = self._sender.run  # It rotates even while the topic is idle.
        return any(lane.audited < lane.settled for lane in self.lanes.values())

    def idle(self) -> None:
        """In place of a round that has failed, so that the lag is still told."""
        for lane in self.lanes.values():
            self._advance(lane, [], time.time())

    def stop(self) -> None:
        """From now on nobody looks, so an auditor that is never started again falls behind like any other."""
        for lane in self.lanes.values():
            self._send_held(lane, lane.told_behind)
            if lane.name in self._resumed or lane.sent_at > 0:
                self._tell_lag(lane, lane.waiting_since or time.time())

    def _look(self, layout: Layout, partition: int, commit: int | None, now: float) -> None:
        lane, name = self.lanes.get(partition), spans.lane_of(layout.id, partition)
        if lane is not None and (lane.name != name or partition not in layout.ends):
            self._leave(self.lanes.pop(partition), now)
            lane = None
        if partition not in layout.ends:
            return
        start, end = layout.starts[partition], layout.ends[partition]
        if lane is None:
            first = start if commit is None or commit == start - 1 else min(start, commit)
            first = (end if commit is None else commit) if self._from_now else first
            is_new = name not in self._resumed and not self._from_now
            lane = self.lanes[partition] = Lane(name, self._resumed.get(name, first), is_new)
            lane.told_behind = now if name in self._resumed else None  # The last process may have said so.
        commit = None if commit is None else self._past_markers(lane, partition, commit, (start, end))
        if commit is not None and commit < start - 1 and lane.audited < start:
            lane.expired_from = commit if lane.expired_from is None else lane.expired_from
        if commit is not None and commit != lane.committed:
            lane.commits.append((now, commit))
        if end > lane.end and len(lane.ends) < _SIGHTINGS_KEPT:
            lane.ends.append((now, end))
        lane.committed, lane.end = commit, end
        while lane.commits and lane.commits[0][0] <= now - self._settle:
            lane.settled = lane.commits.popleft()[1]

    def _past_markers(self, lane: Lane, partition: int, commit: int, log: Range) -> int:
        """A group's commit stops short of the marker that ends a transaction, and that is no lag."""
        at, end, record = lane.peeked
        if at != commit:
            lane.peeked = commit, commit, commit
        elif log[0] <= record == end < log[1]:
            lane.peeked = commit, log[1], self._auditor.next_record(partition, (end, log[1]))
        return lane.peeked[2]

    def _leave(self, lane: Lane, now: float) -> None:
        """The topic was recreated, and took with it what had not been audited."""
        self._send_held(lane, None)
        lane.ends.clear()
        left = Tally.unjudged(lane.name, (lane.audited, lane.committed or 0), "the topic was deleted before its audit")
        self._advance(lane, left, now)

    def _next_ranges(self, layout: Layout) -> dict[int, Range]:
        """The lanes share a round evenly, so that its records are of about one time, and lie together in a table."""
        starts = {n: max(lane.audited, layout.starts[n]) for n, lane in self.lanes.items()}
        backlogs = sorted((lane.settled - starts[n], n) for n, lane in self.lanes.items() if starts[n] < lane.settled)
        ranges, room = {}, _OFFSETS_A_ROUND
        for place, (backlog, n) in enumerate(backlogs):
            share = max(room // (len(backlogs) - place), GRID)
            end = min(starts[n] + backlog, (starts[n] + share) // GRID * GRID)
            ranges[n], room = (starts[n], end), room - (end - starts[n])
        return ranges

    def _expired(self, layout: Layout, partition: int, first: int) -> list[Tally]:
        """Of the offsets from where the audit stands to the first that could be read."""
        lane = self.lanes[partition]
        if lane.is_new and lane.audited == layout.starts[partition] <= lane.settled:
            lane.audited, lane.is_new = self._auditor.last_arrived(partition, lane.audited), False
        if lane.audited >= first:
            return []
        uncommitted = first if lane.expired_from is None else lane.expired_from
        tallies = self._auditor.expired(layout, partition, (lane.audited, first), uncommitted)
        lane.expired_from = None if first >= layout.starts[partition] else lane.expired_from
        return tallies

    def _advance(self, lane: Lane, tallies: list[Tally], now: float) -> None:
        lane.audited = tallies[-1].end if tallies else lane.audited
        is_idle = lane.audited >= lane.end
        while lane.ends and lane.ends[0][1] <= lane.audited:
            lane.ends.popleft()
        since = lane.waiting_since
        behind = since if since is not None and now - since >= _LAG_SECONDS + self._settle else None
        for tally in tallies:
            if lane.held and lane.held.leads_to(tally):
                lane.held = lane.held.plus(tally)
            else:
                self._send_held(lane, behind)
                lane.held = tally
        is_news = (behind is None) != (lane.told_behind is None)
        is_due = is_news or now - lane.sent_at >= _HOLD_SECONDS or (is_idle and not tallies)
        if lane.held and (is_due or not lane.held.is_plain or lane.held.end % GRID == 0):
            self._send_held(lane, behind)
        elif is_news or (behind != lane.told_behind and now - lane.sent_at >= _LAG_SECONDS):
            self._tell_lag(lane, behind)

    def _tell_lag(self, lane: Lane, behind: float | None) -> None:
        self._sender.send(Tally(lane.name, lane.audited, lane.audited, Figures({}), None), behind)
        lane.sent_at, lane.told_behind = time.time(), behind

    def _send_held(self, lane: Lane, behind: float | None) -> None:
        if lane.held is not None:
            self._sender.send(lane.held, behind)
            self._heard(lane.held)
            lane.held, lane.sent_at, lane.told_behind = None, time.time(), behind
