"""What a server and a worker do when someone changes their topics."""

import signal

from confluent_kafka.admin import NewPartitions

from tests.stream.kafka.runs import whole
from tests.support.kafka import free_port
from tests.support.kafka_stack import Stack, done, http


def seals(stack, *runs):
    query = "select run from seals order by run"
    stack.wait_for(lambda: stack.sql(query) == [[run] for run in runs], f"the seals of {runs}")


def test_a_server_goes_on_after_a_kill_and_remade_public_topics_but_not_remade_state(unstarted_stack):
    stack = unstarted_stack
    stack.start_worker("--partitions", 1).wait()
    stack.start_server().wait()
    stack.post(whole("a"))
    seals(stack, "a")
    stack.server.stop(signal.SIGKILL)
    stack.produce(whole("b"))
    stack.start_server().wait()
    seals(stack, "a", "b")

    done(stack.admin.delete_topics([stack.topic("runs"), stack.topic("events")]))
    for service in (stack.worker, stack.server):
        stack.wait_for(lambda log=service.log: log().count("deleted and made again") == 2, "two warnings")
    stack.wait_for(lambda: stack.post(whole("c"))[0] == 202, "intake")
    seals(stack, "a", "b", "c")
    assert stack.sql("select count(*) from events") == [[12]]

    stack.worker.stop(), stack.server.stop()
    names = [name for name in stack.admin.list_topics(timeout=30).topics if name.startswith(stack.topic(""))]
    done(stack.admin.delete_topics([name for name in names if name != stack.topic("events")]))
    assert stack.start_server().process.wait(90) == 2
    assert "empty folder" in stack.server.log()
    stack.ledger = stack.folder / "empty"
    stack.start()
    seals(stack, "c")


def test_both_refuse_an_internal_topic_with_more_partitions(unstarted_stack):
    stack = unstarted_stack
    stack.start_server().wait("/healthz")
    stack.wait_for(lambda: "No worker is running" in http(f"{stack.url}/readyz")[1], "a hint to start a worker")
    stack.start_worker().wait()
    done(stack.admin.create_partitions([NewPartitions(stack.topic("internal.runs-input"), 5)]))
    assert stack.worker.process.wait(90) == 2
    assert "changed from 4 to 5" in stack.worker.log()
    stack.wait_for(lambda: "changed from 4 to 5" in stack.post(whole("a"))[1], "the server to refuse")
    assert stack.post(whole("a"))[0] == 503
    stack.server.stop()
    assert stack.start_server().process.wait(90) == 2


def test_without_a_broker_the_server_refuses_events_and_answers_queries(tmp_path):
    with Stack(f"127.0.0.1:{free_port()}", "waiting", tmp_path) as stack:
        stack.start_server().wait("/healthz")
        status, text = stack.post(whole("a"))
        assert (status, stack.broker in text, "did not answer in time" in text) == (503, True, False)
        assert http(f"{stack.url}/readyz")[0] == 503
        assert stack.sql("select count(*) from runs") == [[0]]
        assert stack.server.stop() == 0
