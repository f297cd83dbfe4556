import os
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource

import tallystick
from tests.support.kafka import free_port
from tests.support.parts import TALLYSTICK
from tests.support.served import SECRETS, TOKENS, serving


@pytest.fixture
def doctor(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("TALLYSTICK_OUTBOX", str(tmp_path / "outbox"))

    def results(*options):
        outcome = cli("doctor", "--format", "csv", *options)
        found = dict(line.split(",")[:2] for line in outcome.out.splitlines()[1:])
        assert outcome.status == int("failed" in found.values()), outcome
        return found

    return results


def test_a_folder_is_looked_at_and_never_made(doctor, cli, tmp_path):
    assert doctor()["ledger"] == "warning"
    assert not cli.folder.exists()
    (tmp_path / "bad.json").write_text('{"type": "nonsense"}')
    cli("emit", tmp_path / "bad.json")
    assert (doctor()["ledger"], doctor()["input"]) == ("ok", "warning")
    assert doctor("--url", "localhost:8470") == {"url": "failed"}


def test_a_server_that_is_away_and_the_events_that_wait_for_it(doctor):
    url = f"http://127.0.0.1:{free_port()}"
    tallystick.run("j", url=url).end()
    assert doctor("--url", url) == {"url": "ok", "server": "failed", "outbox": "warning"}


def test_tokens(doctor, tmp_path, monkeypatch):
    with serving(tmp_path / "served", TALLYSTICK_TOKENS=TOKENS) as server:
        for token, result in (
            ("wrong-0123456789012", "failed"),
            (SECRETS["job"], "warning"),
            (SECRETS["viewer"], "ok"),
        ):
            monkeypatch.setenv("TALLYSTICK_TOKEN", token)
            assert doctor("--url", server.url)["ledger"] == result


def test_a_broker_that_is_away(doctor):
    assert doctor("--url", f"kafka://127.0.0.1:{free_port()}")["broker"] == "failed"


@pytest.mark.integration
def test_topics_workers_and_lag(doctor, unstarted_stack, broker, prefix):
    stack, options = unstarted_stack, ("--url", f"kafka://{broker}", "--prefix", prefix)
    assert doctor(*options)["topics"] == "failed"
    worker = stack.start_worker()
    worker.wait()
    well = dict.fromkeys(("url", "outbox", "broker", "acls", "workers", "lag"), "ok")
    assert doctor(*options) == well | {"topics": "warning"}  # One broker holds the only copy.
    worker.stop()
    with closing(KafkaAdminClient(bootstrap_servers=broker)) as admin:
        admin.alter_configs([ConfigResource("TOPIC", f"{prefix}.events", {"retention.ms": "1000"})])
    stack.wait_for(lambda: doctor(*options)["topics"] == doctor(*options)["workers"] == "failed", "the two faults")


def test_bash_completes_a_command_and_an_option():
    script = """
        eval "$(tallystick completion bash)"
        for words in "doc" "plan --if"; do
            COMP_WORDS=(tallystick $words); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMPREPLY=()
            _tallystick_completion tallystick; echo "${COMPREPLY[@]}"
        done
    """
    environment = os.environ | {"PATH": f"{Path(TALLYSTICK).parent}{os.pathsep}{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=environment, text=True) == "doctor\n--if-changed\n"
