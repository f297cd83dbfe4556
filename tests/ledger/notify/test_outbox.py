import sqlite3
from contextlib import closing

import pytest
from prometheus_client import CollectorRegistry
from standardwebhooks import Webhook as Verifier
from standardwebhooks.webhooks import WebhookVerificationError

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.notify.outbox import Dispatcher, Message, Outbox, Refused, Retry
from tallystick_ledger.notify.outbox.metrics import OutboxMetrics
from tallystick_ledger.notify.receivers import webhook
from tests.support.receivers import SECRET, Listener


class Clock:
    now = 1_000_000.0

    def __call__(self):
        return self.now


@pytest.fixture
def outbox(tmp_path):
    with closing(Outbox(tmp_path / "test.sqlite", Clock())) as outbox:
        yield outbox


def put(outbox, *keys, to="hook", lane=None):
    with outbox.batch() as batch:
        return [batch.enqueue(to, key, f'"{key}"'.encode(), lane=lane) for key in keys]


def drain(outbox, listener, after=0):
    outbox.clock.now += after
    Dispatcher(outbox, {"hook": webhook.Webhook(listener.url, SECRET)}).drain()
    return [request.json() for request in listener.requests]


def test_the_reference_library_verifies_a_webhook_under_each_secret(listener):
    newer = webhook.new_secret()
    webhook.Webhook(listener.url, f"{SECRET} {newer}")(Message("hook", "a.b", '{"job": "žluť"}'.encode()))
    (request,) = listener.requests
    for secret in (SECRET, newer):
        assert Verifier(secret).verify(request.body, request.headers) == {"job": "žluť"}
    with pytest.raises(WebhookVerificationError):
        Verifier(webhook.new_secret()).verify(request.body, request.headers)
    assert "." not in request.headers["webhook-id"]


def test_a_key_is_sent_once(outbox, listener):
    assert put(outbox, "a", "a") == [True, False]
    drain(outbox, listener)
    assert put(outbox, "a") == [False]
    assert drain(outbox, listener) == ["a"]


def test_a_message_and_its_position_are_stored_together_or_not_at_all(outbox):
    with pytest.raises(ZeroDivisionError), outbox.batch() as batch:
        batch.enqueue("hook", "a", b"")
        batch.set_position("read", 7)
        raise ZeroDivisionError
    assert (outbox.position("read"), outbox.next("hook")) == (None, None)


def test_the_back_off_grows_and_outlives_a_restart(outbox, listener):
    listener.answers = [500, 404, 503]
    put(outbox, "a")
    assert len(drain(outbox, listener)) == 1
    with closing(Outbox(outbox.path, outbox.clock)) as again:
        attempts = [len(drain(again, listener, after)) for after in (0.7, 0.4, 1.5, 0.6, 3.1, 1, 1000)]
    assert attempts == [1, 2, 2, 3, 3, 4, 4]
    assert len({request.headers["webhook-id"] for request in listener.requests}) == 1


def test_retry_after_holds_back_every_message_of_the_destination(outbox, listener):
    listener.answers = [(429, {"Retry-After": "120"})]
    put(outbox, "a", "b")
    drain(outbox, listener)
    assert drain(outbox, listener, 119) == ["a"]
    assert sorted(drain(outbox, listener, 2)) == ["a", "a", "b"]


def test_a_redirect_is_a_failure_and_is_not_followed(listener):
    listener.answers = [(307, {"Location": listener.url + "/elsewhere"})]
    with pytest.raises(Retry, match=r"307.*redirects are not followed"):
        webhook.Webhook(listener.url, SECRET)(Message("hook", "a", b"{}"))
    assert len(listener.requests) == 1


def test_a_password_becomes_basic_authentication_and_shows_in_no_error():
    with Listener() as listener:
        send = webhook.Webhook(listener.url.replace("//", "//me:p%40ss@") + "/hidden", SECRET)
        send(Message("hook", "a", b"{}"))
    assert listener.requests[0].headers["authorization"] == "Basic bWU6cEBzcw=="
    with pytest.raises(Retry, match=r"^127\.0\.0\.1:\d+ did not answer: .*refused$"):
        send(Message("hook", "a", b"{}"))


def test_a_failing_message_holds_up_its_own_lane_only(outbox, listener):
    listener.answers = [400]
    put(outbox, "fired", "resolved", lane="orders")
    put(outbox, "other", lane="stock")
    drain(outbox, listener)
    assert drain(outbox, listener, 2) == ["fired", "other", "fired", "resolved"]


def test_410_stops_the_destination_and_keeps_its_messages(outbox, listener):
    listener.answers = [410]
    put(outbox, "a", "b")
    assert drain(outbox, listener) == ["a"]
    assert outbox.backlogs()["hook"].waiting == 2


def test_a_message_is_given_up_after_three_days_of_attempts_and_the_metrics_say_so(outbox, listener):
    def refuse(message):
        raise Refused("no such workflow")

    listener.answers = [500] * 20
    put(outbox, "a")
    put(outbox, "b", to="picky")
    put(outbox, "c", to="forgotten")
    assert len(drain(outbox, listener, 10 * 86_400)) == 1
    assert outbox.backlogs()["hook"].waiting == 1, "our own long stop must not use up its attempts"
    for _ in range(12):
        drain(outbox, listener, 301)
    assert len(listener.requests) == 11
    dispatcher = Dispatcher(outbox, {"picky": refuse})
    dispatcher.drain()
    registry = CollectorRegistry()
    registry.register(OutboxMetrics(dispatcher))
    figures = {
        name: [
            registry.get_sample_value(f"tallystick_test_outbox_{m}", {"destination": name})
            for m in ("depth", "dropped")
        ]
        for name in ("hook", "picky", "forgotten")
    }
    assert figures == {"hook": [0, 1], "picky": [0, 1], "forgotten": [1, 0]}


def test_a_receiver_that_hangs_delays_no_other(outbox, listener):
    with Listener() as stuck:
        stuck.may_answer.clear()
        senders = {"stuck": webhook.Webhook(stuck.url, SECRET), "hook": webhook.Webhook(listener.url, SECRET)}
        with Dispatcher(outbox, senders) as dispatcher:
            put(outbox, "a", to="stuck")
            stuck.wait()
            put(outbox, "a", "b")
            listener.wait(2)
            assert (dispatcher.sent["stuck"], dispatcher.failed["stuck"]) == (0, 0)
            stuck.may_answer.set()


def test_a_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "new.sqlite")) as db:
        db.execute("pragma user_version = 99")
    with pytest.raises(LedgerError, match=r"format 99.*Upgrade"):
        Outbox(tmp_path / "new.sqlite")
