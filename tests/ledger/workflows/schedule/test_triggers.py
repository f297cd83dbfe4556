import json
import os
import subprocess
from contextlib import closing, contextmanager

import httpx
import pytest
import standardwebhooks

from tallystick_ledger.client.connection import connect
from tallystick_ledger.notify.outbox import Dispatcher, Outbox
from tallystick_ledger.notify.receivers.webhook import new_secret
from tallystick_ledger.store.folder import Folder
from tallystick_ledger.store.ledger import Ledger
from tallystick_ledger.workflows.schedule.graph import Cycle
from tallystick_ledger.workflows.triggers.watching import Watcher
from tests.support.kafka import wait_for
from tests.support.parts import TALLYSTICK
from tests.support.receivers import Listener
from tests.support.schedules import declared, overrides, run, saved

STAR = [declared("dims", [], ["dim"]), declared("facts", [], ["fact"]), declared("report", ["dim", "fact", "raw"], [])]


class Bench(Ledger):
    """A real ledger and outbox, looked at by hand. Each `restart` forgets all that is not stored."""

    def __init__(self, ledger, path):
        self.ledger, self.now = ledger, 1e9
        self.outbox = Outbox(path, lambda: self.now)

    def query(self, *arguments):
        return self.ledger.query(*arguments)

    @property
    def last_entry(self):
        return self.query("select coalesce(max(position), 0) from kept.positions where name = 'entries'").rows[0][0]

    def restart(self, **settings):
        given = overrides(servers={"hook": {"url": "unused"}}, jobs={"*": {"trigger": "hook", **settings}})
        self.watcher = Watcher(self, given, self.outbox)

    def send(self, *events):
        assert not self.ledger.submit([json.dumps(event).encode() for event in events]).rejected

    def after(self, *events):
        """The jobs that these events trigger."""
        self.send(*events)
        self.watcher.step()
        self.sent = []
        Dispatcher(self.outbox, {"hook": lambda message: self.sent.append(json.loads(message.body))}).drain()
        return [trigger["job"] for trigger in self.sent]


@pytest.fixture
def bench(tmp_path):
    with connect(tmp_path / "ledger") as ledger:
        made = Bench(ledger, tmp_path / "triggers.sqlite")
        with closing(made.outbox):
            made.restart()
            yield made


def test_a_job_starts_once_for_each_set_of_versions(bench):
    assert bench.after(*STAR, *run("f1", "facts", writes=["fact"], version="1")) == []
    bench.restart()
    assert bench.after(*run("d1", "dims", writes=["dim"], version="7")) == ["report"]
    assert bench.sent[0]["inputs"] == [
        {"dataset": "dim", "partition": None, "version": "7"},
        {"dataset": "fact", "partition": None, "version": "1"},
    ]
    bench.restart()
    assert bench.after(*run("f2", "facts", writes=["fact"], version="1")) == []
    bench.send(*run("f3", "facts", writes=["fact"], version="2"))
    bench.restart()
    assert bench.after() == ["report"]


def test_bad_or_unfinished_inputs_start_nothing_until_they_are_put_right(bench):
    assert bench.after(*STAR, *run("d1", "dims", writes=["dim"]), *run("f1", "facts", writes=["fact"], lost=1)) == []
    assert bench.after(*run("f2", "facts", writes=["fact"], outcome="failed")) == []
    *body, end = run("f3", "facts", writes=["fact"])
    assert bench.after(*body, *run("d2", "dims", writes=["dim"])) == []
    assert bench.after(end) == ["report"]


def test_what_was_not_checked_starts_a_job_only_if_that_is_allowed(bench):
    assert bench.after(*STAR, *run("d1", "dims", writes=["dim"]), *run("f1", "facts")) == []
    bench.restart(gate="allow-unchecked")
    assert bench.after() == ["report"]
    assert bench.sent[0]["inputs"][-1] == {"job": "facts", "run": "f1"}
    assert bench.after(*run("f2", "facts"), *run("inner", "script", writes=["other"], lost=1, parent="f2")) == []


def test_the_end_of_a_diamond_waits_for_both_sides(bench):
    jobs = [declared("a", [], ["a"]), declared("b", ["a"], ["b"]), declared("c", ["a"], ["c"])]
    bench.send(*jobs, declared("d", ["b", "c"], []))
    for day in "12":
        assert bench.after(*run(f"a{day}", "a", writes=["a"])) == ["b", "c"]
        assert bench.after(*run(f"b{day}", "b", writes=["b"])) == []
        assert bench.after(*run(f"c{day}", "c", writes=["c"])) == ["d"]
    assert bench.after(*run("a3", "a", writes=["a"])) == ["b", "c"]
    assert bench.after(*run("b3", "b", writes=["b"])) == []
    bench.now += 3601
    assert bench.after() == ["d"]


def test_the_first_start_ignores_history_and_a_cycle_loses_no_seal(bench, tmp_path):
    bench.send(*STAR, *run("d1", "dims", writes=["dim"]), *run("f1", "facts", writes=["fact"]))
    with closing(Outbox(tmp_path / "new.sqlite")) as bench.outbox:
        bench.restart()
        assert bench.after() == []
        with pytest.raises(Cycle):
            bench.after(
                declared("dims", ["x"], ["dim"]),
                {"type": "job", "job": "report", "outputs": ["x"]},
                *run("f2", "facts", writes=["fact"]),
            )
        assert bench.after(declared("dims", [], ["dim"])) == ["report"]


def test_an_edge_that_only_a_run_shows_is_followed(bench):
    assert bench.after(declared("report", ["a"], [])) == []
    assert bench.after(*run("r1", "load", writes=["a"])) == ["report"]


def test_a_job_that_is_a_part_of_another_wakes_that_ones_readers(bench):
    jobs = {"report": {"trigger": "hook"}, "script": {"part_of": "task"}}
    bench.watcher = Watcher(bench, overrides(servers={"hook": {"url": "unused"}}, jobs=jobs), bench.outbox)
    *body, end = run("outer", "task")
    assert (
        bench.after(declared("report", ["a"], []), *body, *run("inner", "script", writes=["a"], parent="outer")) == []
    )
    assert bench.after(end) == ["report"]


@contextmanager
def serving(folder, settings, secret):
    command = [TALLYSTICK, "serve", "--url", folder, "--port", "0", "--triggers", settings]
    (folder / "server.json").unlink(missing_ok=True)
    with subprocess.Popen(command, env=os.environ | {"SECRET": secret}) as process:
        try:
            wait_for(lambda: Folder(folder).server() or process.poll() is not None, "the server")
            yield Folder(folder).server()["url"]
        finally:
            process.kill()


def test_a_signed_trigger_outlives_a_killed_server(tmp_path):
    folder, secret = tmp_path / "ledger", new_secret()
    with Listener() as hook:
        servers = {"webhook": {"url": hook.url, "secret": "${SECRET}"}}
        settings = saved(tmp_path, servers=servers, jobs={"report": {"trigger": "webhook"}})
        hook.may_answer.clear()
        with serving(folder, settings, secret) as url:
            events = [declared("report", ["a"], []), *run("r1", "load", writes=["a"])]
            httpx.post(f"{url}/api/v1/events", json=events, trust_env=False, timeout=60).raise_for_status()
            hook.wait(1)
        hook.may_answer.set()
        with serving(folder, settings, secret):
            first, second = hook.wait(2)
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert standardwebhooks.Webhook(secret).verify(second.body, second.headers)["job"] == "report"


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ({"kind": "airflow", "token": "t"}, "Set `by: triggers`"),
        ({"kind": "dagster"}, "not a `kind` that takes triggers"),
        ({"kind": "webhook"}, "whsec_"),
    ],
)
def test_a_server_that_cannot_be_triggered_is_refused(server, message):
    from tallystick_ledger.errors import LedgerError
    from tallystick_ledger.workflows.triggers.service import senders

    with pytest.raises(LedgerError, match=message):
        senders(overrides(servers={"s": server | {"url": "http://127.0.0.1:1"}}, jobs={"*": {"trigger": "s"}}))
