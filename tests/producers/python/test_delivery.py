"""The job finishes whatever the ledger does, and its events arrive once."""

import json
import subprocess
import threading
import time

import pytest
from kafka import KafkaConsumer

import tallystick
from tallystick.recording import emitter
from tallystick.settings import Target, resolve_url
from tests.support.kafka import free_port, wait_for
from tests.support.parts import TALLYSTICK
from tests.support.sdk import faulty_server, inbox, job, kinds

WHOLE = ["start", "checkpoint", "end"]


def small_job(url, name="job", **options):
    run = tallystick.run(name, url=url, **options)
    run.checkpoint("a", measures={"count": 1})
    return run.end()


def flush(url):
    return subprocess.run([TALLYSTICK, "flush", "--url", str(url)], capture_output=True, text=True)


def waiting(tmp_path):
    return b"".join(path.read_bytes() for path in (tmp_path / "outbox").glob("*/*.events"))


@pytest.mark.parametrize(
    ("url", "target"),
    [
        ("/data/../ledger/", Target("folder", "/ledger")),
        ("file:///a%20b", Target("folder", "/a b")),
        ("HTTPS://ledger.example/base/", Target("http", "https://ledger.example/base")),
        ("kafka://a:9092, [::1]:9093", Target("kafka", "a:9092,[::1]:9093")),
    ],
)
def test_urls(url, target):
    assert resolve_url(url) == target


@pytest.mark.parametrize(
    "url",
    ["s3://bucket", "http://", "http:/host", "localhost:8470", "http://h:port", "kafka://h", "http://me:secret@h"],
)
def test_a_malformed_url_is_refused_and_never_taken_for_a_folder(url):
    with pytest.raises(ValueError, match="The ledger's URL") as error:
        resolve_url(url)
    assert "secret" not in str(error.value)


def test_a_server_on_this_machine_is_reached_without_the_proxy(monkeypatch):
    monkeypatch.setenv("TALLYSTICK_TOKEN", "sesame")
    with faulty_server() as server, faulty_server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert small_job(server.url)
    assert (kinds(server.events), proxy.headers) == (WHOLE, [])


def test_events_reach_a_server_with_the_token_and_leave_the_outbox(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("TALLYSTICK_TOKEN", "sesame")
    with faulty_server() as server:
        assert small_job(server.url)
    assert kinds(server.events) == WHOLE
    assert {headers["Authorization"] for headers in server.headers} == {"Bearer sesame"}
    assert (waiting(tmp_path), caplog.text) == (b"", "")


@pytest.mark.parametrize("fault", [503, 401, 404, 302, "hang up"])
def test_events_wait_and_the_next_job_delivers_them_first_and_once(fault, caplog, tmp_path):
    with faulty_server(lambda events: fault) as server:
        assert not small_job(server.url, "first", overdue_after=0.01)
        assert [record.message.count("3 event(s) wait") for record in caplog.records] == [1]
        assert b"heartbeat" not in waiting(tmp_path)
        server.reply = lambda events: 202
        assert small_job(server.url, "second")
    assert [event["job"] for event in server.events] == ["first"] * 3 + ["second"] * 3
    assert waiting(tmp_path) == b""


def test_flush_delivers_only_what_was_not_confirmed():
    with faulty_server() as server:
        run = tallystick.run("job", url=server.url)
        wait_for(lambda: server.events, "the start")
        server.reply = lambda events: 503
        run.checkpoint("a", measures={"count": 1})
        run.end()
        assert flush(server.url).returncode == 2
        server.reply = lambda events: 202
        assert "Delivered 2 event(s)" in flush(server.url).stdout
        assert "Nothing waits" in flush(server.url).stdout
    assert kinds(server.events) == WHOLE


def test_a_lost_reply_is_retried_with_the_very_same_event(caplog):
    replies = iter(["lose the reply"])
    with faulty_server(lambda events: next(replies, 202)) as server:
        assert small_job(server.url)
    assert len(server.events) > len({json.dumps(event) for event in server.events}) == 3
    assert not caplog.text


def test_a_request_that_is_too_large_is_split():
    with faulty_server(lambda events: 413 if len(events) > 1 else 202) as server:
        assert small_job(server.url)
    assert kinds(server.events) == WHOLE


def test_the_end_waits_for_a_slow_ledger():
    with faulty_server(lambda events: time.sleep(0.3) or 202) as server:
        assert small_job(server.url)
        assert kinds(server.events) == WHOLE


def test_a_ledger_that_never_answers_holds_the_job_only_until_the_deadline(monkeypatch, caplog, tmp_path):
    assert emitter.CLOSE_SECONDS < 5
    monkeypatch.setattr("tallystick.runs.CLOSE_SECONDS", 0.2)
    released = threading.Event()
    with faulty_server(lambda events: released.wait() and "hang up") as server:
        assert not small_job(server.url)
        released.set()
    assert ["no answer in time" in record.message for record in caplog.records] == [True]
    assert waiting(tmp_path).count(b'"seq"') == 3


def test_raise_works_with_the_ledger_down():
    with (
        pytest.raises(tallystick.Mismatch),
        tallystick.run("j", url=f"http://127.0.0.1:{free_port()}", on_mismatch="raise") as run,
    ):
        run.checkpoint("a", measures={"count": 2})
        run.checkpoint("b", measures={"count": 1})


def test_a_killed_jobs_events_are_delivered_by_flush():
    with faulty_server(lambda events: 503) as server:
        job(f"tallystick.run('job', url={server.url!r}).info(a=1); os.kill(os.getpid(), 9)").communicate()
        server.reply = lambda events: 202
        flush(server.url)
    assert kinds(server.events) == ["start", "info"]


@pytest.mark.parametrize("deliver", [flush, lambda folder: small_job(folder, "next")])
def test_a_folder_that_cannot_be_written_is_an_outage_like_any_other(tmp_path, caplog, deliver):
    folder = tmp_path / "ledger"
    folder.write_text("a file is in the way")
    assert not small_job(folder)
    assert len(caplog.records) == 1
    folder.unlink()
    deliver(folder)
    assert [(event["job"], event["type"]) for event in inbox(folder)][:3] == [("job", kind) for kind in WHOLE]
    assert waiting(tmp_path) == b""


def test_with_no_room_anywhere_the_job_finishes_and_the_loss_is_said(tmp_path):
    process = job(f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        with tallystick.run("job", url={str(tmp_path)!r}) as run:
            run.checkpoint("a", measures={{"count": 1}})
        print("finished")
    """)
    output, errors = process.communicate()
    assert (process.returncode, output, len(errors.splitlines())) == (0, "finished\n", 1)
    assert "3 event(s) are lost" in errors


def test_with_no_outbox_a_working_server_still_gets_everything(monkeypatch, caplog):
    monkeypatch.setenv("TALLYSTICK_OUTBOX", "/dev/null/outbox")
    with faulty_server() as server:
        assert small_job(server.url)
    assert (kinds(server.events), caplog.text) == (WHOLE, "")


def test_events_reach_kafka_keyed_by_run(broker, prefix, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_PREFIX", prefix)
    if not small_job(f"kafka://{broker}", id="r1"):  # A new topic on a busy machine can take longer than a job waits.
        assert flush(f"kafka://{broker}").returncode == 0
    consumer = KafkaConsumer(f"{prefix}.events", bootstrap_servers=broker, auto_offset_reset="earliest")
    records = []
    wait_for(
        lambda: records.extend(r for rs in consumer.poll(200).values() for r in rs) or len(records) >= 3, "records"
    )
    consumer.close()
    assert [(record.key, json.loads(record.value)["type"]) for record in records[:3]] == [
        (b"r1", kind) for kind in WHOLE
    ]


def test_with_kafka_down_the_job_finishes_with_one_warning(tmp_path):
    process = job(f"with tallystick.run('job', url='kafka://127.0.0.1:{free_port()}'): pass")
    errors = process.communicate(timeout=30)[1]
    assert (process.returncode, len(errors.splitlines())) == (0, 1)
    assert waiting(tmp_path).count(b'"seq"') == 2
