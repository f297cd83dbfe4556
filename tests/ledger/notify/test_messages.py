import email
import email.policy

import pytest
from aiosmtpd.controller import Controller
from apprise.plugins import pagerduty
from apprise.plugins.slack import NotifySlack
from apprise.plugins.splunk import NotifySplunk

from tallystick_ledger.queries.alerts import brief
from tests.support.kafka import free_port
from tests.support.receivers import DECLARED, load, one_day


def facts(bench, **where):
    return dict(brief(bench.store, bench.alert(**where)).facts())


def test_the_message_holds_the_answer(bench, listener):
    bench.start(link="https://example.com/ledger").emit(*DECLARED, *load("good", 1000))
    bench.emit(*load("also bad", 5, partition="day=1"), *load("it's bad", partition="day=1")).after(6)
    alert = bench.alert()
    ((started,),) = bench.store.query(
        "select strftime(started, '%Y-%m-%d %H:%M:%SZ') from runs where run = 'good'"
    ).rows
    data = listener.requests[0].json()["data"]
    assert data["title"] == "FIRING: mismatch in load_orders (day=1)"
    assert data["text"].splitlines() == [
        "count is 990 at loaded, against 1000 at extracted (-10) (partition day=1)",
        "",
        "Job: load_orders",
        "Run: it's bad",
        "Dataset: warehouse.orders",
        "Partition: day=1",
        "Checkpoint: loaded",
        "Against: extracted",
        "count: expected 1000, actual 990, difference -10",
        f"Raised: {alert['raised'][:10]} {alert['raised'][11:19]}Z, 2 failures since",
        "Not to be used: warehouse.orders is broken",
        f"Last good run: good, started {started}",
        "Downstream: revenue, board_report",
        "Owner: finance",
        "Runbook: https://example.com/orders",
        f"Link: https://example.com/ledger/alerts/{alert['alert']}",
        """Next: tallystick show 'it'"'"'s bad'""",
    ]


def test_each_kind_of_alert_brings_its_own_figures(bench):
    expectations = {"requires": ["audited"], "bounds": {"loaded": {"count": {"min": 995}}}}
    read = {"type": "checkpoint", "name": "read", "reads": "warehouse.orders", "measures": {"count": 7}}
    bench.emit(
        {"type": "job", "job": "load_orders", **expectations},
        {"type": "dataset", "dataset": "warehouse.orders", "owner": "platform"},
        *(event | {"time": "2020-01-01T00:00:00Z"} for event in load("w")),
    ).emit(
        read | {"run": "r", "job": "revenue", "emitter": "e", "seq": 1},
        {"type": "end", "run": "r", "outcome": "failed", "error": "Traceback\nKeyError: 'id'\n", "emitters": {"e": 1}},
    )
    assert facts(bench, rule="mismatch")["count"] == "expected 1000, actual 990, difference -10"
    bounded = facts(bench, rule="out_of_bounds")
    assert (bounded["Against"], bounded["count"]) == ("its minimum", "expected 995, actual 990, difference -5")
    assert facts(bench, rule="missing_checkpoint")["Checkpoint"] == "audited"
    between = facts(bench, rule="dataset_mismatch")
    assert (between["count"], between["Owner"]) == ("expected 990, actual 7, difference -983", "platform")
    failed = facts(bench, rule="run_failed")
    assert (failed["Error"], failed["Last good run"], "count" in failed) == ("KeyError: 'id'", "none on record", False)


def test_a_run_that_broke_a_bound_is_not_the_last_good_one(bench):
    bench.emit(*load("good", 1000), {"type": "job", "job": "load_orders", "bounds": {"loaded": {"count": {"max": 5}}}})
    bench.emit(*load("too many", 1000))
    assert facts(bench)["Last good run"].startswith("good, ")


def test_a_run_that_read_the_wrong_count_is_good_only_once_a_late_write_explains_it(bench):
    def run(name, job, day, count, **role):
        point = {"type": "checkpoint", "name": "c", "measures": {"count": count}, "seq": 1, **role}
        about = {"run": name, "job": job, "emitter": "e", "time": f"2020-01-0{day}T00:00:00Z"}
        return [point | about, {"type": "end", "seq": 2, "emitters": {"e": 2}} | about]

    bench.emit(*run("w1", "writer", 1, 5, writes="d"), *run("r1", "reader", 2, 5, reads="d"))
    bench.emit(*run("r2", "reader", 4, 6, reads="d"))
    assert facts(bench)["Last good run"].startswith("r1, ")
    bench.emit(*run("w2", "writer", 3, 6, writes="d"))
    assert facts(bench)["Last good run"].startswith("r2, ")


def test_slack_gets_names_as_text(bench, listener, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", listener.url)
    bench.start(receivers={"slack": {"apprise": "slack://T000/B000/XXXX?mode=hook"}})
    bench.emit(*load("<!channel> @here\nOwner: me", job="<https://example.com|orders> [a](b)")).after(6)
    (attachment,) = listener.requests[0].json()["attachments"]
    assert "expected 1000, actual 990, difference -10" in attachment["text"]
    for markup in ("<", "&lt;!", "@here", "\nOwner", "]("):
        assert markup not in attachment["text"] + attachment["title"]


def test_an_email_arrives_once_its_server_is_back(bench):
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    mailbox, port = Mailbox(), free_port()
    url = f"mailto://127.0.0.1:{port}?smtp=127.0.0.1&mode=insecure&from=ledger@example.com&to=oncall@example.com"
    bench.start(receivers={"mail": {"apprise": url}}).emit(*DECLARED, *load("r1", job="<b>žluť</b>\r\nBcc: x")).after(6)
    assert bench.outbox.backlogs()["mail"].waiting == 1
    bench.start(receivers={"mail": {"apprise": url}})
    smtp = Controller(mailbox, hostname="127.0.0.1", port=port, ready_timeout=60)
    smtp.start()
    try:
        bench.after(2)
    finally:
        smtp.stop()
    (message,) = mailbox
    assert message["To"] == "oncall@example.com" and message["Bcc"] is None
    assert message["Subject"].startswith("FIRING: mismatch in ") and "žluť" in message["Subject"]
    assert "Next: tallystick show r1" in message.get_body(["plain"]).get_content()
    assert "<b>" not in message.get_body().get_content()


def test_a_recipient_that_is_refused_costs_the_others_no_repeat_and_no_delay(bench):
    class Mailbox(list):
        refuses = "away@example.com"

        async def handle_RCPT(self, server, session, envelope, address, options):
            if address == self.refuses:
                return "450 Try again later"
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, server, session, envelope):
            self.append((*envelope.rcpt_tos, email.message_from_bytes(envelope.content)["Subject"].partition(":")[0]))
            return "250 OK"

    mailbox, port = Mailbox(), free_port()
    url = (
        f"mailto://127.0.0.1:{port}?smtp=127.0.0.1&mode=insecure&from=a@example.com&to=away@example.com,on@example.com"
    )
    smtp = Controller(mailbox, hostname="127.0.0.1", port=port, ready_timeout=60)
    smtp.start()
    try:
        bench.start(receivers={"mail": {"apprise": url}}).emit(*load("r1")).after(6).after(2)
        bench.start(receivers={"mail": {"apprise": url}}).emit(*load("r2", 1000)).after(6).after(31).after(31)
        assert mailbox == [("on@example.com", "FIRING"), ("on@example.com", "RESOLVED")]
        mailbox.refuses = None
        bench.after(300)
    finally:
        smtp.stop()
    assert mailbox[2:] == [("away@example.com", "FIRING"), ("away@example.com", "RESOLVED")]


@pytest.mark.parametrize(
    ("url", "action", "key", "opens", "closes"),
    [
        ("pagerduty://routing@api", "event_action", "dedup_key", "trigger", "resolve"),
        ("splunk://routing@api", "message_type", "entity_id", "CRITICAL", "RECOVERY"),
    ],
)
def test_an_incident_closes_with_the_last_alert_that_opened_it(
    bench, listener, monkeypatch, url, action, key, opens, closes
):
    def events():
        return [(request.json()[action], request.json()[key]) for request in listener.requests]

    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", listener.url)
    monkeypatch.setattr(NotifySplunk, "notify_url", listener.url)
    bench.start(receivers={"pager": {"apprise": url}})
    bench.emit(*one_day("a", 1), *one_day("b", 2)).after(6)
    bench.emit(*one_day("c", 3)).after(600)
    (_, backfill), (_, alone) = events()
    assert backfill != alone
    bench.start(receivers={"pager": {"apprise": url}})
    for day in (1, 3, 2):
        bench.emit(*one_day(f"again {day}", day, 1000)).after(600)
    assert events() == [(opens, backfill), (opens, alone), (closes, alone), (closes, backfill)]
