"""Assertions on your own pipelines, with no ledger.

from tallystick.testing import capture

def test_no_order_is_lost():
    with capture() as captured:
        load_orders()
    captured.assert_balanced()
"""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from tallystick.delivery.spool import Reader
from tallystick.delivery.transports import inbox_of
from tallystick.recording.steps import step_of
from tallystick.wire import Event
from tallystick_schemas import spans
from tallystick_schemas.figures import balance, exact, groups
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.run_checks import judging, placing
from tallystick_schemas.run_checks.index import CheckpointIndex
from tallystick_schemas.run_checks.records import Placement

__all__ = ["Capture", "Check", "capture", "tallystick_capture"]

_VARIABLES = ("TALLYSTICK_URL", "TALLYSTICK_RUN")


class Check(NamedTuple):
    job: str
    checkpoint: str
    measure: str
    expected: str | None
    actual: str | None
    ok: bool | None
    """None if the comparison was called for and could not be made."""
    reason: str | None
    group: str | None = None

    def __str__(self) -> str:
        verdict = f"unchecked: {self.reason}" if self.ok is None else f"{self.actual}, expected {self.expected}"
        return f"{self.job}/{self.checkpoint}: {groups.subject(self.measure, self.group)} is {verdict}"


class Capture:
    """What the runs sent. It judges within each run, with the ledger's own code, and not between runs."""

    def __init__(self, folder: str) -> None:
        self.url = folder
        """For a pipeline that takes its ledger as an argument."""
        self._events: list[Event] = []
        self._positions: dict[str, int] = {}

    @property
    def events(self) -> list[Event]:
        """So far, in order, without heartbeats."""
        for batch in Reader(inbox_of(self.url)).batches(dict(self._positions)):
            self._events += (msgspec.json.decode(line.data) for line in batch.lines if not line.problem)
            self._positions |= {name: position for name, position in batch.positions.items() if position is not None}
        return [event for event in self._events if event["type"] != "heartbeat"]

    @property
    def checks(self) -> list[Check]:
        return [check for run in self._runs().values() for check in run.checks]

    @property
    def mismatches(self) -> list[Check]:
        return [check for check in self.checks if check.ok is False]

    def measures(self, checkpoint: str, frame: str | None = None) -> dict[str, Decimal | str]:
        """Those of the last checkpoint with this name. Numbers are Decimals, which equal the same integers."""
        checkpoints = self._of_type("checkpoint")
        named = [
            event
            for event in checkpoints
            if event["name"] == checkpoint and frame in (None, event.get("frame", "main"))
        ]
        if not named:
            raise AssertionError(f"No checkpoint {checkpoint!r} was sent, only {[e['name'] for e in checkpoints]}.")
        points = self._runs()[named[-1]["run"]].checkpoints
        use = points.last_use(named[-1].get("frame", "main"), checkpoint)
        values = points[use.last].step.figures.measures if use else {}
        return {name: text if (number := exact.number(text)) is None else number for name, text in values.items()}

    def assert_balanced(self, *, allow_unchecked: bool = False) -> None:
        """Fail unless every run succeeded and every comparison passed, and there was at least one."""
        __tracebackhide__ = True
        checks, ends = self.checks, {event["run"]: event for event in self._of_type("end")}
        problems = [str(check) for check in checks if check.ok is False or (check.ok is None and not allow_unchecked)]
        for start in self._of_type("start"):
            end = ends.get(start["run"], {"outcome": "has not ended"})
            if end["outcome"] != "succeeded":
                problems.append(f"{start['job']}: the run {end['outcome']}: {end.get('error', '')}".rstrip(": "))
        for info in () if allow_unchecked else self._of_type("info"):
            problems += (f"{name} was never measured" for name in info["values"].get("not_measured", ()))
        if not any(check.ok is not None for check in checks):
            problems.append("Nothing was compared. A run needs two checkpoints, and must not be given another url.")
        if problems:
            raise AssertionError("\n".join(problems))

    def _runs(self) -> dict[str, "_Replay"]:
        events: dict[str, list[Event]] = {}
        for event in self.events:
            if "run" in event:
                events.setdefault(event["run"], []).append(event)
        return {run: _Replay(ours) for run, ours in events.items()}

    def _of_type(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["type"] == kind]


@contextmanager
def capture() -> Iterator[Capture]:
    """Point TALLYSTICK_URL at a temporary folder, for this process and those that it starts."""
    saved = {name: os.environ.pop(name, None) for name in _VARIABLES}
    with tempfile.TemporaryDirectory(prefix="tallystick-") as folder:
        captured, os.environ["TALLYSTICK_URL"] = Capture(folder), folder
        try:
            yield captured
        finally:
            del os.environ["TALLYSTICK_URL"]
            os.environ.update({name: value for name, value in saved.items() if value is not None})
            captured._events = captured.events  # They must outlive the folder.


class _Replay:
    """One run's checkpoints, put through the code that judges them in the ledger."""

    def __init__(self, events: Sequence[Event]) -> None:
        self.job: str = next((event["job"] for event in events if event.get("job")), events[0]["run"])
        self.points = self.undecided = 0
        self._values: dict[str, Any] = {}
        self.get, self.put = self._values.get, self._values.__setitem__
        self.checkpoints: CheckpointIndex[Placement] = CheckpointIndex(self, self)
        judged = []
        for number, event in enumerate(events):
            if event["type"] == "checkpoint" and "span" not in event:
                emitter = event.get("emitter", "") if "seq" in event else None
                point = Placement(self.points, event.get("id", str(number)), "", step_of(event), emitter, 0, 0, 0)
                judged += placing.place(self.checkpoints, point).judged
        self.checks = [
            Check(self.job, each.point.step.name, c.measure, c.expected, c.actual, c.ok, c.reason, c.group)
            for each in judged + judging.finish(self.checkpoints).judged
            for c in each.results
        ]
        self.checks += [check for event in events if "span" in event for check in self._of_span(event)]

    def _of_span(self, event: Event) -> list[Check]:
        """Only one that carries both sides can be judged within its run."""
        span = event["span"]
        found = balance.judge_read(balance.Rule(), Figures(event["measures"]), Figures(span.get("expected", {})))
        if span.get("unchecked"):
            found += balance.unchecked(None, span["unchecked"])
        name = f"{spans.lane_named(span['lane'])}, {spans.offsets([(span['from'], span['to'])])}"
        return [Check(self.job, name, c.measure, c.expected, c.actual, c.ok, c.reason) for c in found]

    def items(self, prefix: str) -> list[tuple[str, Any]]:
        return [(key, value) for key, value in self._values.items() if key[0] == prefix and value is not None]


def _fixture() -> Iterator[Capture]:
    with capture() as captured:
        yield captured


if TYPE_CHECKING:
    tallystick_capture = _fixture
else:

    def __getattr__(name):
        """The pytest fixture is made on demand, so that nothing else here needs pytest."""
        if name != "tallystick_capture":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import pytest

        return pytest.fixture(_fixture, name=name)
