"""Running commands in this process, which spares each the half second that imports take."""

import json
import sys
from typing import NamedTuple

import pytest

from tallystick_ledger.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Commands:
    def __init__(self, tmp_path, monkeypatch, capsys):
        self.folder, self._tmp_path = tmp_path / "ledger", tmp_path
        self._monkeypatch, self._capsys = monkeypatch, capsys
        monkeypatch.setenv("TALLYSTICK_URL", str(self.folder))

    def __call__(self, *arguments):
        self._monkeypatch.setattr(sys, "argv", ["tallystick", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *self._capsys.readouterr())

    def emit(self, *events):
        file = self._tmp_path / "events.jsonl"
        file.write_text("\n".join(map(json.dumps, events)))
        outcome = self("emit", file)
        assert outcome.status == 0, outcome
        return self

    def json(self, *arguments):
        outcome = self(*arguments, "--format", "json")
        assert outcome.status == 0, outcome
        return json.loads(outcome.out)

    def rows(self, query):
        return [tuple(row.values()) for row in self.json("sql", query)]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    return Commands(tmp_path, monkeypatch, capsys)
