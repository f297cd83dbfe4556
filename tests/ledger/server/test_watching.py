"""A ledger that has stopped checking must not look healthy."""

import json
import re
import shutil
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from confluent_kafka import OFFSET_END, TopicPartition

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.notify.outbox import Dispatcher, Outbox
from tallystick_ledger.server.heartbeat import Heartbeat
from tests.support.environments import output_of
from tests.support.kafka_stack import done, http
from tests.support.parts import ROOT, missing
from tests.support.receivers import Listener, load
from tests.support.schedules import saved

RULES = ROOT / "monitoring/prometheus-rules.yml"
PAGES = ("/", "/alerts", "/runs", "/runs/first", "/datasets", "/lineage", "/strays", "/sql")

# For each rule: a series, and its values a minute apart. The first half hour is healthy.
SERVER, WORKER = '{job="tallystick-server",instance="a"}', '{job="tallystick-worker",instance="w"}'
FAULTS = {
    "NoServer": (f"up{SERVER}", "1x30 0x30"),
    "ProcessDown": (f"up{WORKER}", "1x30 0x30"),
    "NotReady": (f"tallystick_ready{SERVER}", "1x20 0x2 1x6 0x30"),
    "NoWorker": (f"tallystick_kafka_workers{SERVER}", "2x30 0x30"),
    "KafkaUnreachable": (f"tallystick_kafka_connected{SERVER}", "1x30 0x30"),
    "Behind": (f"tallystick_fold_behind_seconds{SERVER}", "10x30 70+60x30"),
    "NoLeaseHolder": (f"tallystick_lease_held{SERVER}", "1x20 0 1x8 0x30"),
    "ServersDiffer": (f"tallystick_lease_unserved_destinations{SERVER}", "0x30 1x30"),
    "NotificationStuck": (f"tallystick_notifications_outbox_oldest_seconds{SERVER}", "5x30 0+60x30"),
    "TriggerStuck": (f"tallystick_triggers_outbox_oldest_seconds{SERVER}", "5x30 0+60x30"),
    "NotificationGivenUp": (f"tallystick_notifications_outbox_dropped{SERVER}", "3x30 4x30"),
    "WorkerFailing": (f"tallystick_worker_failures_total{WORKER}", "2x30 2+30x30"),
}


def test_the_heartbeat_stops_for_a_problem_or_a_stuck_message(tmp_path):
    host = SimpleNamespace(problem=lambda: None)
    with Listener() as outside, closing(Outbox(tmp_path / "outbox.sqlite", lambda: time.time() - 1000)) as outbox:
        heartbeat = Heartbeat(f"{outside.url}/secret", host, [Dispatcher(outbox, {"pager": print})], None)

        def beats(destination=None):
            if destination:
                with outbox.batch() as batch:
                    batch.enqueue(destination, "key", b"")
            outside.requests.clear()
            heartbeat.step()
            return bool(outside.requests)

        assert beats() and beats("a receiver that was taken out of the settings")
        outside.answers.append(404)
        with pytest.raises(LedgerError, match=r"^--heartbeat: it answered 404 'ok'\.$"):
            beats()
        host.problem = lambda: "No worker is running."
        assert not beats()
        host.problem = lambda: None
        assert not beats("pager")


@pytest.mark.integration
def test_each_prometheus_rule_fires_for_its_fault_and_not_before(tmp_path):
    assert re.findall(r"alert: Tallystick(\w+)", RULES.read_text()) == list(FAULTS)

    def case(name, series, values):
        firing = f'count(count_over_time(ALERTS{{alertname="Tallystick{name}",alertstate="firing"}}[1h])) or vector(0)'
        return {
            "interval": "1m",
            "input_series": [{"series": series, "values": values}],
            "promql_expr_test": [
                {"expr": firing, "eval_time": at, "exp_samples": [{"labels": "{}", "value": count}]}
                for at, count in (("30m", 0), ("60m", 1))
            ],
        }

    cases = [case(name, *fault) for name, fault in FAULTS.items()]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": cases}))
    promtool = shutil.which("promtool") or missing("Install promtool, which comes with Prometheus.")
    output_of(promtool, "check", "rules", "--lint=all", "--lint-fatal", RULES)
    output_of(promtool, "test", "rules", tmp_path / "tests.yml")


@pytest.mark.integration
def test_with_no_worker_it_is_not_ready_and_every_page_says_so(unstarted_stack, tmp_path):
    stack = unstarted_stack
    with Listener() as outside:
        hook = {"kind": "webhook", "url": f"{outside.url}/trigger", "secret": "whsec_" + "A" * 44}
        triggers = saved(tmp_path, servers={"hook": hook}, jobs={"*": {"trigger": "hook"}})
        options = ["--heartbeat", f"{outside.url}/beat", "--webhook", f"{outside.url}/alerts", "--triggers", triggers]
        server = stack.start_server(*options).wait("/healthz")
        stack.wait_for(lambda: "tallystick_triggers_outbox" in http(f"{stack.url}/metrics")[1], "the lease")
        assert (http(f"{stack.url}/readyz")[0], server.metric("tallystick_ready"), outside.requests) == (503, 0, [])

        stack.start_worker().wait()
        assert outside.wait(1)[0].path == "/beat"
        stack.post(load("first", 1000))
        stack.wait_for(lambda: stack.sql("from seals"), "the seal")
        assert [page for page in PAGES if "No worker" in http(stack.url + page)[1]] == []
        served = http(f"{stack.worker.url}/metrics")[1] + http(f"{stack.url}/metrics")[1]
        assert [name for name in re.findall(r"tallystick_\w+", RULES.read_text()) if f"\n{name}" not in served] == []

        stack.worker.stop()
        stack.wait_for(lambda: http(f"{stack.url}/readyz")[0] == 503, "readiness to fail")
        assert [page for page in PAGES if "No worker is running" not in http(stack.url + page)[1]] == []


@pytest.mark.integration
def test_a_new_server_says_that_history_has_expired_and_starts_from_a_backup(stack, cli, tmp_path):
    stack.post(load("first", 1000))
    assert cli("gate", "first", "--wait", 60, "--url", stack.url).status == 0
    (tmp_path / "heads").write_text(cli("head", "--url", stack.url).out)
    assert cli("backup", tmp_path / "backup", "--url", stack.ledger).status == 0
    partitions = stack.admin.list_topics(timeout=30).topics[stack.topic("runs")].partitions
    done(stack.admin.delete_records([TopicPartition(stack.topic("runs"), n, OFFSET_END) for n in partitions]))
    stack.post(load("second", 1000))
    assert cli("gate", "second", "--wait", 60, "--url", stack.url).status == 0
    assert stack.server.stop() == 0

    shutil.rmtree(stack.ledger)
    server = stack.start_server()
    stack.wait_for(lambda: "History has expired" in server.log(), "the log to say so")
    server.wait("/healthz")
    assert all("History has expired" in http(stack.url + page)[1] for page in ("/readyz", "/runs"))
    assert (stack.post(load("third"))[0], cli("gate", "second", "--url", stack.url).status) == (503, 3)
    server.stop()

    stack.ledger = tmp_path / "backup"
    stack.start_server().wait()
    assert stack.sql("select run from seals order by 1") == [["first"], ["second"]]
    assert cli("verify", "--since", tmp_path / "heads", "--url", stack.url).status == 0
