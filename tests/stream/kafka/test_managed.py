"""On a broker whose topics, limits and ACLs are someone else's to set."""

import base64
import json
import os
import shutil
import signal
import subprocess

import pytest
from confluent_kafka.admin import NewTopic

from tallystick_stream.kafka import acls
from tallystick_stream.kafka.topics import ESSENTIAL, Topics
from tests.stream.kafka.runs import start, whole
from tests.support import managed_kafka
from tests.support.kafka_stack import Stack, as_bytes, done
from tests.support.parts import TALLYSTICK

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with managed_kafka.provider(tmp_path_factory.mktemp("provider")) as found:
        yield found


@pytest.fixture
def stack(provider, prefix, tmp_path):
    with Stack(provider.inside, prefix, tmp_path) as stack:
        yield stack


def grant(provider, prefix, role, without=()):
    """Just what the role is said to need. Return the user's name."""
    needed = acls.on_topics(Topics(prefix), role)
    grants = {("TOPIC", topic, operation) for topic, operations in needed.items() for operation in operations}
    grants |= {("GROUP", f"{prefix}.", "READ")} if role != "job" else set()
    grants |= {("TRANSACTIONAL_ID", f"{prefix}.", "WRITE")} if role != "job" else set()
    provider.grant(user := f"{prefix}-{role}", grants - set(without))
    return user


def make_topics(stack, keys=ESSENTIAL, partitions=1):
    settings = Topics(stack.prefix).settings()
    topics = [
        NewTopic(name, partitions, config={k: settings[name][k] for k in keys if k in settings[name]})
        for name in settings
    ]
    done(stack.admin.create_topics(topics))


def command(stack, user, *arguments, **options):
    variables = os.environ | {name: value for name, value in user.items() if name != "address"}
    variables |= {"TALLYSTICK_PREFIX": stack.prefix, "TALLYSTICK_URL": f"kafka://{user['address']}"}
    return subprocess.run([TALLYSTICK, *arguments], env=variables, capture_output=True, timeout=120, **options)


def doctor(stack, user, role):
    ran = command(stack, user, "doctor", "--role", role, "--format", "json")
    return ran.returncode, "\n".join(row["detail"] for row in json.loads(ran.stdout) if row["result"] == "failed")


def large(run, seq, size=1_048_400):
    letters = base64.b85encode(os.urandom(size)).decode()[:size]
    return {"type": "info", "run": run, "emitter": "e", "seq": seq, "values": {f"k{seq}": letters}}


def sealed(stack, run):
    return stack.wait_for(lambda: stack.sql(f"select verdict, events from seals where run = '{run}'"), run, 180)


def test_least_rights_on_topics_made_beforehand_carry_the_largest_events(provider, stack):
    make_topics(stack)
    job, server, worker = (
        provider.as_user(grant(provider, stack.prefix, role)) for role in ("job", "server", "worker")
    )
    stack.start_worker(**worker).wait()
    stack.start_server(**server).wait()
    assert [doctor(stack, *pair) for pair in ((job, "job"), (server, "server"), (worker, "worker"))] == [(0, "")] * 3

    # Before their run's start, so they wait in the state, and the next worker reads them from its topic.
    events = [large("large", 2), large("large", 3)]
    too_large = large("refused", 1, 3_000_000)
    assert stack.post([events[0], too_large, *whole("marker")])[0] == 202
    assert command(stack, job, "emit", "-", input=as_bytes(events[1])).returncode == 0
    assert sealed(stack, "marker") == [["balanced", 4]]
    assert command(stack, server, "gate", "marker", "--wait", "60", "--url", stack.url).returncode == 0
    assert stack.worker.metric("tallystick_worker_failures_total") == 0
    stack.worker.stop(signal.SIGKILL)
    shutil.rmtree(stack.folder / "state")
    stack.start_worker(**worker)
    stack.post([start("large"), {"type": "end", "run": "large", "emitter": "e", "seq": 4, "emitters": {"e": 4}}])
    assert sealed(stack, "large") == [["unchecked", 4]]
    bodies = stack.sql("select body from events where run = 'large' and type = 'info' order by seq")
    assert [json.loads(body) for (body,) in bodies] == events
    assert ["limit is 1 MiB" in reason for (reason,) in stack.sql("select reason from strays")] == [True]
    assert managed_kafka.SECRET not in stack.logs()


def test_it_makes_its_topics_within_the_policy_and_outlives_its_tokens(provider, stack):
    provider.grant(stack.prefix, [(kind, stack.prefix, "ALL") for kind in ("TOPIC", "GROUP", "TRANSACTIONAL_ID")])
    user = provider.as_user(stack.prefix, token_seconds=14)
    stack.start_worker("--partitions", 1, **user).wait()
    stack.start_server(**user).wait()
    stack.wait_for(lambda: provider.issued.count(stack.prefix) > 3, "the first tokens to expire")
    stack.wait_for(lambda: stack.post(whole("late"))[0] == 202, "intake")
    assert sealed(stack, "late") == [["balanced", 4]]


def test_doctor_names_what_is_missing_or_unsafe_and_a_worker_refuses_state_that_would_expire(provider, stack):
    make_topics(stack, keys=[])
    lacking = [("TOPIC", stack.topic("alerts"), "WRITE"), ("TRANSACTIONAL_ID", stack.topic(""), "WRITE")]
    user = provider.as_user(grant(provider, stack.prefix, "worker", [*lacking, ("GROUP", stack.topic(""), "READ")]))
    status, said = doctor(stack, user, "worker")
    named = [f"Write on the topic {stack.topic('alerts')}\n", "transactional ids", "Read on the groups"]
    named += ["retention.ms=604800000", "cleanup.policy=delete", "message.timestamp.type=CreateTime"]
    assert (status, [text for text in named if text not in said]) == (1, []), said
    assert doctor(stack, provider.as_user("stranger"), "job") == (
        1,
        f"A job needs an ACL that this user lacks: Write on the topic {stack.topic('events')}",
    )
    assert stack.start_worker(**user).process.wait(90) == 2
    assert "Set cleanup.policy=compact" in stack.worker.log()


def test_a_wrong_secret_or_an_expired_token_is_named(provider, stack, tmp_path):
    (tmp_path / "token").write_text(managed_kafka.token("late", -60) + "\n")
    expired = {"SASL_OAUTH_TOKEN_URL": "", "SASL_OAUTH_TOKEN_FILE": tmp_path / "token"}
    for changes, named in (({"SASL_PASSWORD": "mistyped"}, "answered 401"), (expired, "invalid_token")):
        status, said = doctor(stack, provider.as_user("late", **changes), "job")
        assert (status, named in said, "TALLYSTICK_KAFKA_SASL" in said) == (1, True, True), said
