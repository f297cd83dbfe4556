"""Several servers on a real broker, of which the one that holds the lease is killed, frozen or stopped."""

import json
import resource
import signal
from collections import defaultdict

import duckdb
import httpx
import pytest

from tallystick_ledger.notify.receivers.webhook import new_secret
from tests.support.kafka_stack import http, sql
from tests.support.receivers import SECRET, Listener, load
from tests.support.schedules import declared, run, saved

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]

TOKEN = "a-secret-for-this-test"


class Company:
    def __init__(self, stack, listener, folder):
        self.stack, self.listener = stack, listener
        receivers = {
            "pager": {"webhook": f"{listener.url}/pager", "secret": SECRET},
            "archive": {"webhook": f"{listener.url}/archive", "secret": SECRET, "seals": "feed"},
        }
        notifications = {"receivers": receivers, "routes": [{"to": "pager"}], "timing": {"wait": 1}}
        (folder / "notifications.json").write_text(json.dumps(notifications))
        servers = {"webhook": {"url": f"{listener.url}/trigger", "secret": new_secret()}}
        triggers = saved(folder, servers=servers, jobs={"report": {"trigger": "webhook", "if_stale": False}})
        self.options = ["--notifications", folder / "notifications.json", "--triggers", triggers]

    def start(self, name):
        return self.stack.start_another_server(name, *self.options).wait()

    def night(self, name):
        """One run that pages, and one whose seal is passed on and starts a job."""
        self.stack.produce(
            [*load(f"bad {name}", job=name, writes=name), *run(f"good {name}", "feed", writes=["a"], version=name)]
        )
        return {
            ("/pager", "alert.firing", f"bad {name}"),
            ("/archive", "run.sealed", f"good {name}"),
            ("/trigger", name),
        }

    def heard(self):
        """For each piece of news, the requests that brought it."""
        found = defaultdict(list)
        for request in list(self.listener.requests):
            body = request.json()
            if request.path == "/trigger":
                found[request.path, body["inputs"][0]["version"]].append(request)
            else:
                for about in body["data"].get("alerts", [body["data"]]):
                    found[request.path, body["type"], about["run"]].append(request)
        return found

    def await_news(self, news, times=1):
        self.stack.wait_for(lambda: all(len(self.heard()[one]) >= times for one in news), f"{news} in {self.heard()}")

    def await_holder(self, server):
        self.stack.wait_for(lambda: server.metric("tallystick_lease_held") == 1, "the lease")


@pytest.fixture
def company(unstarted_stack, tmp_path):
    with Listener() as listener:
        unstarted_stack.start_worker("--partitions", 2).wait()
        unstarted_stack.produce([declared("report", ["a"], [])])
        yield Company(unstarted_stack, listener, tmp_path)


def test_nothing_is_lost_or_repeated_under_another_id_and_evidence_holds(company, cli, tmp_path):
    stack, listener = company.stack, company.listener
    heads, keys = tmp_path / "heads", tmp_path / "keys"

    def ask(server, *arguments):
        answer = cli(*arguments, "--url", server.url)
        assert answer.status == 0, (answer, stack.logs())
        return answer.out

    def sign(server):
        with heads.open("a") as file:
            file.write(ask(server, "head"))

    first = company.start("first")
    company.await_holder(first)
    company.await_news(once := company.night("calm"))
    sign(first)
    # It reads the topics in other batches, so its entries have other numbers.
    second = company.start("second")
    sign(second)
    ask(first, "evidence", "--dataset", "a", "--out", tmp_path / "before.zip")

    listener.may_answer.clear()
    company.await_news(in_doubt := company.night("in doubt"))
    first.stop(signal.SIGKILL)
    listener.may_answer.set()
    company.await_holder(second)
    company.await_news(in_doubt, times=2)
    sign(second)

    first = company.start("first")
    second.send_signal(signal.SIGSTOP)
    once |= company.night("unseen")
    stack.produce(load("repair", 1000, job="calm", writes="calm"))
    once |= {("/pager", "alert.resolved", "bad calm")}
    company.await_holder(first)
    company.await_news(once)
    second.send_signal(signal.SIGCONT)
    stack.wait_for(lambda: "no longer holds the lease" in second.log(), "the frozen one to notice")
    company.await_news(last := company.night("last"))
    assert (first.metric("tallystick_lease_held"), second.metric("tallystick_lease_held")) == (1, 0)

    sign(first)
    assert first.stop() == 0
    company.await_holder(second)
    company.await_news(handed_over := company.night("handed over"))
    heard = company.heard()
    assert {news: len(requests) for news, requests in heard.items()} == {
        **dict.fromkeys(once | last | handed_over, 1),
        **dict.fromkeys(in_doubt, 2),
    }
    for before, after in map(heard.get, in_doubt):
        assert (before.headers["webhook-id"], before.body) == (after.headers["webhook-id"], after.body)

    keys.write_text(ask(second, "key"))
    assert "each of the" in ask(second, "verify", "--since", heads, "--key", keys)
    ask(second, "evidence", "--dataset", "a", "--out", tmp_path / "after.zip")
    assert cli("verify", tmp_path / "before.zip", "--key", keys).status == 0
    assert cli("verify", tmp_path / "after.zip", "--key", keys, "--since", heads).status == 0
    assert second.stop() == 0
    assert cli("verify", "--since", heads, "--url", stack.folder / "second").status == 0


def test_a_server_with_no_receivers_gives_way_and_a_sign_out_holds_on_both(company):
    stack, tokens = company.stack, {"TALLYSTICK_TOKENS": f"ada:read:{TOKEN}"}
    idle = stack.start_another_server("idle", **tokens).wait()
    stack.wait_for(lambda: "holds the lease" in idle.log(), "the lease")
    busy = stack.start_another_server("busy", *company.options, **tokens).wait()
    company.await_news(company.night("told"))

    def status(server):
        return httpx.get(f"{server.url}/metrics", headers=cookie, trust_env=False).status_code

    signed_in = httpx.post(f"{idle.url}/sign-in", data={"secret": TOKEN}, trust_env=False)
    cookie = {"Cookie": signed_in.headers["set-cookie"].partition(";")[0]}
    assert status(busy) == 200
    httpx.post(f"{idle.url}/sign-out", headers=cookie, trust_env=False)
    stack.wait_for(lambda: status(busy) == 401, "the sign-out")


def test_a_holder_whose_disk_is_full_stands_back(company):
    first = company.start("first")
    company.await_holder(first)
    company.start("second")
    resource.prlimit(first.process.pid, resource.RLIMIT_FSIZE, (1, 1))
    company.await_news(company.night("full"))
    assert http(f"{first.url}/readyz")[0] == 503


def test_history_that_was_rewritten_with_its_own_log_fails_against_the_shared_one(unstarted_stack, cli):
    stack = unstarted_stack
    stack.start_worker().wait()
    stack.produce([b"junk"], "alerts")  # Each server makes its own stray of it, the founder before it founds the logs.
    stack.start_server().wait()
    stack.post([*load("kept"), *load("erased", job="other")])
    stack.wait_for(lambda: len(sql(stack.url, "from seals")) == 2, "the seals")
    stack.wait_for(lambda: sql(stack.url, "from strays"), "the junk")
    assert cli("head", "--url", stack.url).status == 0
    other = stack.start_another_server("other").wait()
    for command in ("head", "verify"):
        assert (outcome := cli(command, "--url", other.url)).status == 0, outcome
    assert http(f"{other.url}/readyz")[0] == 200 and other.stop() == 0

    with duckdb.connect(stack.folder / "other/ledger.duckdb") as db:
        db.execute("delete from entry.seal where run = 'erased'")
    (stack.folder / "other/audit.sqlite").unlink()
    answer = cli("verify", "--url", stack.folder / "other")
    assert (answer.status, "1 of the entries in the seals log were edited or dropped" in answer.out) == (1, True), (
        answer
    )
