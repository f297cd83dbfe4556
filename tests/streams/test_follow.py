"""`reconcile --follow` beside real consumers. The truth is what was sent, and what each copier was told to spoil."""

import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from sqlite3 import connect

import pytest

from tests.streams.copier import FAULTS
from tests.support.kafka import free_port, wait_for
from tests.support.kafka_stack import http
from tests.support.parts import TALLYSTICK
from tests.support.topics import Table, Topic, payment

pytestmark = pytest.mark.integration


@pytest.fixture
def launch(tmp_path):
    with ExitStack() as stack:
        log = stack.enter_context((tmp_path / "log").open("a"))

        def start(*command):
            process = stack.enter_context(subprocess.Popen(list(map(str, command)), stdout=log, stderr=log))
            stack.callback(process.kill)
            return process

        yield start
        print((tmp_path / "log").read_text())


@pytest.fixture
def follow(launch, cli):
    cli.emit({"type": "dataset", "dataset": "there is a ledger"})

    def start(topic, target, *more, job="copy", group=None):
        terms = ["--group", group or topic.group, "--key", "id", "--job", job, "--follow", *more]
        return launch(TALLYSTICK, "reconcile", topic.url, target, *terms)

    return start


def await_rows(cli, query, rows):
    wait_for(lambda: cli.rows(query) == rows, lambda: f"{rows}, and not {cli.rows(query)}", seconds=120, every=0.5)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("pause", [8, pytest.param(150, marks=[pytest.mark.long, pytest.mark.repeat])])
def test_every_planted_loss_is_named_and_a_correct_copier_raises_nothing(broker, tmp_path, launch, follow, cli, pause):
    topic, sent = Topic(broker, partitions=2), {}
    tables = {job: Table(tmp_path / f"{job}.db", placed=True) for job in ("sound", "faulty")}

    def send(partitions):
        for partition in range(partitions):
            ids = range(len(sent), len(sent) + 600)
            offsets = topic.send(map(payment, ids), partition)
            sent.update({id: (partition, offset) for id, offset in zip(ids, offsets, strict=True)})

    def copiers():
        program = [sys.executable, Path(__file__).with_name("copier.py"), broker, topic.name]
        return [launch(*program, topic.group + job, t.path, *[job] * (job == "faulty")) for job, t in tables.items()]

    def auditors():
        terms = {"sound": ["--ignore", "p,o"], "faulty": ["--position", "p,o"]}
        return [follow(topic, t.url, *terms[job], job=job, group=topic.group + job) for job, t in tables.items()]

    def await_audit():
        reach = "select job, sum(audited_to)::bigint from streams group by job order by job"
        await_rows(cli, reach, [("faulty", len(sent)), ("sound", len(sent))])

    def signal_all(processes, number):
        with ExitStack() as locks:  # So that none is paused in the middle of a write.
            for table in tables.values():
                locks.enter_context(closing(connect(table.path, timeout=60))).execute("begin immediate")
            for process in processes:
                process.send_signal(number)

    for table in tables.values():
        table.run("create index by_id on payments (id)")
    send(2)
    first, watching = copiers(), auditors()
    await_audit()
    second = copiers()
    send(2)
    signal_all(first, signal.SIGKILL)
    topic.grow(3)
    send(3)
    await_audit()
    send(3)
    signal_all(second, signal.SIGSTOP)
    send(3)
    for process in watching:
        process.terminate()
        assert process.wait(60) == 0
    auditors()
    time.sleep(pause)  # The fault itself: longer than the group's session.
    copiers()
    signal_all(second, signal.SIGCONT)
    await_audit()

    planted = {id: FAULTS[id % 997] for id in sent if id % 997 in FAULTS}
    assert dict(cli.rows("select key::bigint, change from records")) == planted
    flagged = cli.rows(
        "select split_part(lane, '/', 2)::int, from_offset, to_offset from spans where state != 'audited'"
    )
    assert {(n, at) for n, start, end in flagged for at in (start, end - 1)} <= {sent[id] for id in planted}
    assert all(any(n == sent[id][0] and a <= sent[id][1] < b for n, a, b in flagged) for id in planted)
    assert set(cli.rows("select job, rule from alert_history")) == {("faulty", "dataset_mismatch")}
    assert (cli("gate", "sound").status, cli("gate", "faulty").status) == (0, 1)


def test_it_outlasts_a_kill_an_absent_table_expiry_and_a_new_topic(topic, tmp_path, follow, cli):
    table, port = Table(tmp_path / "shop.db"), free_port()
    ranges = "select from_offset, to_offset, state from spans order by received, 1"

    def copy(start, end, offsets=None):
        topic.send(map(payment, range(start, end)))
        table.add([payment(id) for id in range(start, end)])
        topic.commit(offsets or end)

    def metric(name):
        return http(f"http://127.0.0.1:{port}/metrics")[1].partition(f"\ntallystick_audit_{name} ")[2].split("\n")[0]

    copy(0, 100)
    first = follow(topic, table.url)
    await_rows(cli, ranges, [(0, 100, "audited")])
    first.kill()
    copy(100, 200)
    follow(topic, table.url, "--port", port, "--writes", "shop.payments")
    await_rows(cli, ranges, [(0, 200, "audited")])
    assert metric("records_total") == "100.0"

    table.run("alter table payments rename to away")
    topic.send(map(payment, range(200, 300)))
    topic.commit(220)
    wait_for(lambda: metric("failed_rounds_total") != "0.0", "a failed round")
    table.run("alter table away rename to payments")
    await_rows(cli, "select audited_to from streams", [(220,)])
    table.add([payment(id) for id in range(200, 220)])
    cli(
        "reconcile",
        topic.url,
        table.url,
        "--group",
        topic.group,
        "--key",
        "id",
        "--job",
        "copy",
        "--again",
        "0:200-219",
    )

    topic.expire(250)
    topic.send([payment(300)])
    wait_for(lambda: metric('group_lag_offsets{partition="0"}') == "81.0", "a look at the topic's new start")
    table.add([payment(id) for id in range(250, 301)])
    topic.commit(301)
    await_rows(cli, ranges, [(0, 220, "audited"), (220, 250, "lost"), (250, 301, "audited")])
    assert "offsets 220 to 249 expired" in cli.rows("select message from alerts where rule = 'dataset_mismatch'")[0][0]

    topic.delete()
    topic.create(1)
    copy(1000, 1010, offsets=10)
    await_rows(cli, "select audited_to, trust from streams order by 1", [(10, "sound"), (301, "broken")])
    assert cli("gate", "--dataset", "shop.payments").status == 1


def test_max_lag_tells_a_stuck_consumer_from_an_idle_topic(broker, topic, follow, cli):
    mirror, producer = Topic(broker), topic.producer(**{"transactional.id": topic.name})
    producer.init_transactions(60)
    producer.begin_transaction()
    topic.send(map(payment, range(10)), producer=producer)
    producer.commit_transaction(60)
    mirror.send(map(payment, range(5)))
    topic.commit(5)
    auditor = follow(topic, mirror.url, "--max-lag", "5s")
    await_rows(cli, "select rule, state from alerts", [("missing_checkpoint", "firing")])
    assert cli("gate", "copy").status == 3
    mirror.send(map(payment, range(5, 10)))
    topic.commit(10)  # The marker at offset 10 is never committed past.
    await_rows(cli, "select audited_to, waiting_since, trust from streams", [(11, None, "sound")])
    assert cli.rows("select state from alerts") == [("resolved",)]
    auditor.terminate()
    await_rows(cli, "select state from alerts", [("firing",)])
