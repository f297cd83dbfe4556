import json
from itertools import count

import pytest

from tallystick_ledger.client.connection import connect
from tallystick_ledger.workflows.plan import planner


def rows(number, fingerprint=None):
    return {"count": number} | ({} if fingerprint is None else {"fingerprint(id)": fingerprint})


class Story:
    """Runs that tell the truth about a store of figures, as `dataset` or `dataset/partition`."""

    def __init__(self, ledger):
        self.ledger, self.held, self._numbers = ledger, {}, count(1)

    def send(self, *events):
        assert not self.ledger.submit([json.dumps(event).encode() for event in events]).rejected
        return self

    def run(self, name, reads=(), writes=None, appends=None, outcome="succeeded", version=None, events=(), **start):
        job, _, partition = name.partition("/")
        self.last = run = f"r{next(self._numbers)}"
        steps = [self._step("reads", place, self._content(place)) for place in reads]
        for role, written in (("writes", writes), ("appends", appends)):
            for place, figures in (written or {}).items():
                before = self.held.get(place, {}) if role == "appends" else {}
                self.held[place] = {name: value + before.get(name, 0) for name, value in figures.items()}
                steps.append(self._step(role, place, figures) | {"expect": "any"} | _given(version=version))
        ending = [{"type": "end", "outcome": outcome, "emitters": {}}] if outcome else []
        begin = {"type": "start", "job": job} | _given(partition=partition) | start
        return self.send(*(event | {"run": run} for event in (begin, *steps, *events, *ending)))

    def plan(self, **question):
        items = planner.plan(self.ledger, planner.Question(**question))
        return [("/".join(filter(None, item.unit)), item.reasons[0].cause) for item in items]

    def reasons(self):
        return [planner.why(item) for item in planner.plan(self.ledger)]

    def _content(self, place):
        parts = [figures for name, figures in self.held.items() if place in (name, name.partition("/")[0])]
        return {name: sum(part[name] for part in parts) for name in parts[0]}

    def _step(self, role, place, figures):
        dataset, _, partition = place.partition("/")
        named = {"type": "checkpoint", "name": f"{role} {place}", "measures": figures, role: dataset}
        return named | _given(partition=partition)


def _given(**fields):
    return {name: value for name, value in fields.items() if value}


@pytest.fixture
def story(tmp_path):
    with connect(tmp_path / "story") as ledger:
        yield Story(ledger)
