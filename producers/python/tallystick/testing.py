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
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from tallystick.delivery.spool import Reader
from tallystick.delivery.transports import inbox_of
from tallystick.recording.steps import rule_of
from tallystick.wire import Event
from tallystick_schemas.figures import balance, exact
from tallystick_schemas.figures.measures import Figures, combine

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

    def __str__(self) -> str:
        verdict = f"unchecked: {self.reason}" if self.ok is None else f"{self.actual}, expected {self.expected}"
        return f"{self.job}/{self.checkpoint}: {self.measure} is {verdict}"


class Capture:
    """What the runs sent. It judges within each run, by the ledger's own rule, and not between runs."""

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
        checkpoints = self._of_type("checkpoint")
        return [check for event in checkpoints if event.get("shard", 1) == 1 for check in _judge(event, checkpoints)]

    @property
    def mismatches(self) -> list[Check]:
        return [check for check in self.checks if check.ok is False]

    def measures(self, checkpoint: str, frame: str | None = None) -> dict[str, Decimal | str]:
        """Those of the last checkpoint with this name. Numbers are Decimals, which equal the same integers."""
        checkpoints = self._of_type("checkpoint")
        named = [event for event in checkpoints if event["name"] == checkpoint and frame in (None, event["frame"])]
        if not named:
            raise AssertionError(f"No checkpoint {checkpoint!r} was sent, only {[e['name'] for e in checkpoints]}.")
        values = (_figures(named[-1], checkpoints) or Figures({})).measures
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
        if not problems and not any(check.ok for check in checks):
            problems.append("Nothing was compared. A run needs two checkpoints, and must not be given another url.")
        if problems:
            raise AssertionError("\n".join(problems))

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


def _judge(event: Event, checkpoints: Sequence[Event]) -> list[Check]:
    if not event.get("after") or event.get("expect") == "any":
        return []
    ours = [other for other in checkpoints if other["run"] == event["run"]]
    after, plus = ([_named(name, event, ours) for name in event.get(side, ())] for side in ("after", "plus"))
    actual = _figures(event, ours)
    if actual is None or None in after or None in plus:
        comparisons = balance.unchecked(actual, "a checkpoint or a shard that it needs never came")
    else:
        in_parts = any("shard" in other and other["name"] in (event["name"], *event["after"]) for other in ours)
        sides = list(filter(None, after)), list(filter(None, plus))
        comparisons = balance.judge(rule_of(event), actual, *sides, in_parts=in_parts)
    job = event.get("job") or event["run"]
    return [Check(job, event["name"], c.measure, c.expected, c.actual, c.ok, c.reason) for c in comparisons]


def _named(reference: str, event: Event, checkpoints: Sequence[Event]) -> Figures | None:
    earlier = reversed(checkpoints[: checkpoints.index(event)])
    found = [other for other in checkpoints if other["id"] == reference] or [
        e for e in earlier if e["name"] == reference
    ]
    return _figures(found[0], checkpoints) if found else None


def _figures(event: Event, checkpoints: Sequence[Event]) -> Figures | None:
    if "shard" not in event:
        return Figures(event["measures"], event.get("rounding"))
    shards = {
        other["shard"]: Figures(other["measures"], other.get("rounding"))
        for other in checkpoints
        if "shard" in other and all(other[key] == event[key] for key in ("run", "frame", "name"))
    }
    return combine(list(shards.values())) if len(shards) == event["shards"] else None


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
