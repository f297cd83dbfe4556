"""Each producer, and the manual's recipes, against the real server and the real broker."""

import json
import random
import re
import sys
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from tallystick.engines import reading_of
from tallystick.measuring.reading import held_against
from tallystick_schemas.events import Checkpoint
from tests.producers.polyglot.kit import cases
from tests.producers.polyglot.toolchains import DRIVERS, manual, need
from tests.support.kafka import free_port, new_prefix, wait_for
from tests.support.kafka_stack import Service, Stack, http
from tests.support.parts import TALLYSTICK

pytestmark = pytest.mark.integration

BALANCED = ["succeeded", "balanced", True]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    service = Service(["serve", "--url", folder / "ledger"], free_port(), folder / "log", {})
    try:
        yield service.wait("/healthz").url
    finally:
        service.stop()


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    with Stack(broker, new_prefix(), tmp_path_factory.mktemp("stack")) as running:
        yield running.start()


def sql(url, query):
    status, text = http(f"{url}/api/v1/sql", json.dumps({"sql": query}).encode())
    assert status == 200, text
    return json.loads(text)["rows"]


def seals(url, where, count=1):
    query = f"select outcome, verdict, complete from runs where status = 'sealed' and {where}"
    wait_for(lambda: len(sql(url, query)) >= count, lambda: f"{count} seals: {sql(url, 'from runs')}")
    return sql(url, query)


def test_the_manuals_example_balances(producer, server, finish, job):
    assert "tallystick:" not in finish(producer.example, server, TALLYSTICK_RUN=job).stderr
    assert seals(server, f"parent = '{job}'") == [BALANCED]


def test_every_kind_of_step_balances_over_http(producer, server, finish, job):
    finish([*producer.driver, "steps", job], server)
    assert seals(server, f"job = '{job}'") == [BALANCED]
    assert sql(server, f"select message from alerts where job = '{job}'") == []
    assert sql(server, f"select value from measures where job = '{job}' and checkpoint = 'total'") == [
        ["12345678901234567890.01"]
    ]


def test_groups_have_the_keys_and_figures_that_python_gives(producer, server, finish, job):
    log = finish([*producer.driver, "groups", job], server).stderr
    wait_for(lambda: sql(server, f"from events where job = '{job}' and type = 'end'"), "the end")
    bodies = sql(server, f"select body from events where job = '{job}' and type = 'checkpoint'")
    sent = {event["name"]: event for event in (json.loads(body) for (body,) in bodies)}
    assert sorted(sent) == ["all", "none"]
    assert (sent["all"]["partition_by"], sent["all"]["deletes"], sent["none"]["groups"]) == (["day"], "d", [])
    days = [datetime(2026, 1, 2, tzinfo=UTC)] * 4 + [datetime(2026, 1, 2, 0, 0, 1, 500_000, UTC)]
    rows = pa.table({"day": days, "k": ["EUR", "EUR", None, "true", "2.5"], "x": [0.1, 0.2, None, 2, 1]})
    ours = reading_of(rows, ["count", "sum(x)", "fingerprint(x)"], by=["day", "k"]).groups
    theirs = Checkpoint.model_validate(sent["all"]).figures().groups.rows
    assert theirs.keys() == ours.keys()
    for key, reading in ours.items():
        assert [check.ok for check in held_against(reading, theirs[key])] == [True] * 3
    assert 'no row has the column "kk"' in log
    assert "more than 5000 groups" in log


def test_spans_name_the_offsets_of_a_loss(producer, server, finish, job):
    finish([*producer.driver, "spans", job], server)
    assert seals(server, f"job = '{job}'")
    assert sql(server, f"select from_offset, to_offset, state from spans where job = '{job}' order by 1") == [
        [0, 1000, "audited"],
        [1000, 2000, "lost"],
    ]


def test_each_event_vector_gets_its_verdict_and_a_rejection_shows_as_a_gap(producer, finish, tmp_path):
    vectors = [case for case in cases("events") if case["relay"]]
    lines = "".join(f'{{"x_case":{index},{case["message"][1:]}\n' for index, case in enumerate(vectors))
    # The vectors carry the same few ids and declarations, so each language gets a ledger of its own.
    service = Service(["serve", "--url", tmp_path / "ledger"], free_port(), tmp_path / "log", {})
    try:
        url = service.wait("/healthz").url
        log = finish([*producer.driver, "relay", "kit"], url, lines).stderr
        wait_for(lambda: sql(url, "from events where type = 'end'"), "the end")
        rejected = sql(url, "select body, reason from strays where kind = 'rejected'")
        numbers = sql(url, "select (body ->> 'seq')::int as n from events where run is not null order by n")
    finally:
        service.stop()
    reasons = {int(re.search(r'"x_case":(\d+)', body)[1]): reason for body, reason in rejected}
    for index, case in enumerate(vectors):
        assert (index not in reasons) if case["valid"] else (case["reason"] in reasons[index]), case["name"]
    assert len(numbers) < numbers[-1][0]
    assert "the ledger rejected an event: type: is required" in log
    assert "tallystick: write: not a field" in log


def test_a_dropped_event_leaves_the_run_incomplete(installed, server, finish, job):
    too_big = json.dumps({"type": "info", "values": {"a": "x" * 2**20}})
    for language in ("go", "java", "node"):
        assert "1 MiB" in finish([*installed(language).driver, "relay", job], server, too_big).stderr
    ended = f"select run from runs where job = '{job}' and status = 'ended'"
    wait_for(lambda: len(sql(server, ended)) == 3, "three ends")
    for (run,) in sql(server, ended):  # An open gap would be given a minute to close.
        http(f"{server}/api/v1/events", json.dumps({"type": "end", "run": run, "grace": 0}).encode())
    assert seals(server, f"job = '{job}'", 3) == [["succeeded", "unchecked", False]] * 3
    assert sql(server, f"select rule from alerts where job = '{job}'") == [["run_incomplete"]]


def test_events_set_aside_in_an_outage_can_be_sent_later(producer, server, finish, job):
    log = finish([*producer.driver, "steps", job], f"http://127.0.0.1:{free_port()}", END_TIMEOUT=0.2).stderr
    finish([TALLYSTICK, *re.search(r"send them with: tallystick (emit) (\S+)", log).groups()], server)
    assert seals(server, f"job = '{job}'") == [BALANCED]


def test_with_no_url_the_default_ledger_gets_the_run(producer, finish, tmp_path):
    assert finish(producer.example, "").stderr.count(f"events go to the ledger in {tmp_path}/.tallystick") == 1
    found = finish([TALLYSTICK, "sql", "select outcome, verdict, complete from runs", "--format", "json"], "")
    assert [list(row.values()) for row in json.loads(found.stdout)] == [BALANCED]


def test_under_exec_the_run_is_a_child(producer, server, finish, job):
    finish([TALLYSTICK, "exec", "--job", job, "--", *producer.example], server)
    assert seals(server, f"parent in (select run from runs where job = '{job}')") == [BALANCED]


def test_the_curl_recipe_balances(server, finish):
    need("curl")
    assert finish(["sh", "-ec", manual("curl", "sh")], server).stderr == ""
    assert seals(server, "run like 'load_orders-%'") == [BALANCED]


def test_the_kcat_recipe_balances(stack, finish):
    need("kcat")
    done = finish(["sh", "-ec", manual("kcat", "sh")], f"kafka://{stack.broker}", TALLYSTICK_PREFIX=stack.prefix)
    assert "not delivered" not in done.stderr
    assert seals(stack.url, "run like 'load_orders-%'") == [BALANCED]


def test_the_largest_event_passes_through_kafka(producer, stack, finish, job):
    big = json.dumps({"type": "info", "values": {"a": random.Random(1).randbytes(2**19 - 200).hex()}})
    done = finish([*producer.driver, "relay", job], f"kafka://{stack.broker}", big, TALLYSTICK_PREFIX=stack.prefix)
    assert "tallystick:" not in done.stderr
    assert seals(stack.url, f"job = '{job}'") == [["succeeded", "unchecked", True]]


# Go comes again at the end, so that Python's output has a reader too.
CHAIN = ["go", "java", "node", "python", "go"]
ROWS = "".join(f"žluť {n} 😀,{n * 10**17 - 7}.{n % 100:02},{n / 7}\n" for n in range(-50, 450))


@pytest.fixture
def pipeline(installed, stack, finish, job):
    def run(faults):
        rows = ROWS
        for n, language in enumerate(CHAIN):
            driver = [sys.executable, DRIVERS / "driver.py"] if language == "python" else installed(language).driver
            command = [*driver, "stage", f"{job}.{n}", f"{job}.data{n}", f"{job}.data{n + 1}", faults.get(n, "none")]
            rows = finish(command, f"kafka://{stack.broker}", rows, TALLYSTICK_PREFIX=stack.prefix).stdout
        assert len(rows.splitlines()) == 500 - len(faults)
        sealed = seals(stack.url, f"job like '{job}.%'", len(CHAIN))
        # Four measures, in each of five jobs and at each of four hand-overs.
        checks = f"from checks where job like '{job}.%' and ok is not null"
        stack.wait_for(lambda: len(stack.sql(checks)) == 4 * (5 + 4), "every check")
        alerts = f"select rule, job, dataset, checkpoint from alerts where job like '{job}.%' or dataset like '{job}.%'"
        stack.wait_for(lambda: len(stack.sql(alerts)) >= len(faults), "the alert")
        return sealed, stack.sql(alerts), stack.sql(f"select distinct job, checkpoint {checks} and not ok")

    return run


def test_a_pipeline_through_four_languages_balances(pipeline):
    assert pipeline({}) == ([BALANCED] * 5, [], [])


@pytest.mark.parametrize("n", range(4), ids=CHAIN[:4])
def test_a_row_lost_at_a_hand_over_names_that_hand_over(pipeline, job, n):
    sealed, alerts, failed = pipeline({n: "after"})
    assert sealed == [BALANCED] * 5
    assert alerts == [["dataset_mismatch", f"{job}.{n + 1}", f"{job}.data{n + 1}", "read"]]
    assert failed == [[f"{job}.{n + 1}", "read"]]


def test_a_row_lost_inside_a_job_names_that_job(pipeline, job):
    _, alerts, failed = pipeline(dict.fromkeys(range(4), "inside"))
    assert sorted(failed) == [[f"{job}.{n}", "written"] for n in range(4)]
    assert sorted([name, checkpoint] for rule, name, _, checkpoint in alerts if rule == "mismatch") == sorted(failed)
    assert len(alerts) == 4
