import shutil

from tallystick_ledger.errors import QueryError
from tallystick_ledger.queries import alerts
from tests.support.receivers import load, one_day


def test_an_alert_is_told_when_it_fires_and_when_it_resolves_and_never_between(bench, listener):
    bench.start().emit(*load("blip"), *load("healed", 1000)).after(600)
    bench.emit(*load("slow blip")).after(2).emit(*load("healed again", 1000)).after(600)
    assert listener.news() == []
    bench.emit(*load("r1")).after(6)
    for hour in range(3):
        bench.emit(*load(f"hourly {hour}", 900 + hour)).after(3600)
    bench.emit(*load("fixed", 1000)).after(6)
    assert listener.news() == [("alert.firing", "r1"), ("alert.resolved", "hourly 2")]


def test_a_backfill_of_300_partitions_is_one_message_and_so_is_its_repair(bench, listener):
    bench.start()
    for name, loaded in (("bad", 990), ("good", 1000)):
        for start in range(0, 300, 100):
            days = range(start, start + 100)
            bench.emit(*(e for day in days for e in one_day(f"{name} {day}", day, loaded))).after(1)
        bench.after(6)
    firing, resolved = (request.json()["data"] for request in listener.requests)
    assert (firing["title"], resolved["count"]) == ("FIRING: 300 alerts (mismatch) in load_orders", 300)
    assert [alert["partition"] for alert in firing["alerts"]] == [f"day={day}" for day in range(300)]
    assert all(alert["figures"][0]["difference"] == "-10" for alert in firing["alerts"])
    assert firing["text"].endswith("All of them: tallystick alerts --job load_orders --limit 300")
    assert "And 299 more:" in firing["text"] and len(firing["text"]) < 1500


def test_a_slow_storm_is_told_ever_less_often_and_none_of_it_is_lost(bench, listener):
    bench.start()
    for day in range(16):
        bench.emit(*one_day(f"r{day}", day)).after(20)
    bench.after(300)
    assert [run for _, *runs in listener.news() for run in runs] == [f"r{day}" for day in range(16)]
    assert len(listener.news()) <= 6


def test_the_end_goes_to_whoever_heard_the_beginning(bench, listener):
    receivers = {name: {"webhook": f"{listener.url}/{name}"} for name in ("finance", "rest")}
    bench.start(receivers=receivers, routes=[{"owner": "finance", "to": "finance"}, {"to": "rest"}])
    bench.emit({"type": "job", "job": "load_orders", "owner": "finance"}, *load("r1")).after(6)
    bench.emit({"type": "job", "job": "load_orders", "owner": "sales"}, *load("r2", 1000)).after(6)
    assert [request.path for request in listener.requests] == ["/finance", "/finance"]


def test_restarts_and_a_rebuild_repeat_nothing_and_lose_nothing(bench, listener):
    bench.emit(
        *load("old", job="a", writes="a"),
        *load("old fix", 1000, job="a", writes="a"),
        *load("before the first start", job="b", writes="b"),
    )
    bench.start().after(6)
    bench.emit(*load("held at the stop", job="c", writes="c")).after(1)
    bench.close()
    bench.open()
    bench.store.rebuild()
    bench.emit(*load("while down", job="d", writes="d")).start().after(6).start().after(600)
    assert listener.news() == [
        ("alert.firing", run) for run in ("before the first start", "held at the stop", "while down")
    ]


def test_a_ledger_restored_without_its_outbox_pages_nobody_and_still_tells_the_end(bench, listener):
    bench.start().emit(*load("r1")).after(6)
    bench.close()
    (bench.folder.path / "notifications.sqlite").unlink()
    bench.open()
    bench.start().after(600).emit(*load("r2")).after(600).emit(*load("r3", 1000)).after(6)
    assert listener.news() == [("alert.firing", "r1"), ("alert.resolved", "r2")]


def test_an_outbox_older_than_its_ledger_repeats_nothing(bench, listener, tmp_path):
    listener.answers = [503]
    bench.start().emit(*load("waiting", job="a", writes="a")).after(6).emit(
        *load("held", job="b", writes="b")
    ).planner.step()
    bench.close()
    shutil.copy(bench.folder.path / "notifications.sqlite", tmp_path / "copy")
    bench.open()
    bench.start().emit(*load("later", job="c", writes="c")).after(6)
    bench.close()
    assert len(listener.requests) == 4
    shutil.copy(tmp_path / "copy", bench.folder.path / "notifications.sqlite")
    bench.open()
    bench.start().after(600)
    assert len(listener.requests) == 4


def test_an_outbox_newer_than_its_ledger_misses_nothing(bench, listener):
    bench.start().emit(*load("r1", job="a", writes="a"), *load("r2", job="a", writes="a")).after(6)
    bench.close()
    for file in (bench.folder.database, bench.folder.state):
        file.unlink()
    bench.open()
    bench.emit(
        *load("r3", job="b", writes="b"), *load("r4", 1000, job="c", writes="c"), *load("r5", 1000, job="c", writes="c")
    ).start().after(6)
    assert listener.news() == [("alert.firing", "r2"), ("alert.firing", "r3")]


def test_a_subscriber_gets_each_seal_from_when_it_subscribed_and_no_alert(bench, listener):
    settings = {"receivers": {"seals": {"webhook": listener.url, "seals": "load_*"}}, "link": "http://127.0.0.1:1/"}
    bench.emit(*load("before", 1000)).start(**settings)
    bench.emit(*load("a/b"), *load("not wanted", job="other", writes="other")).after(6)
    bench.emit(*load("while down", 1000)).start(**settings).after(6)
    assert listener.news() == [("run.sealed", "a/b"), ("run.sealed", "while down")]
    seal = listener.requests[0].json()["data"]
    assert [[seal["root"], seal["verdict"]]] == bench.store.query(
        "select root, verdict from seals where run = 'a/b'"
    ).rows
    assert seal["link"] == "http://127.0.0.1:1/runs/a%2Fb"


def test_an_alert_goes_out_even_if_its_details_cannot_be_looked_up(bench, listener, monkeypatch):
    def time_out(*_):
        raise QueryError("The query was stopped at the time limit.")

    monkeypatch.setattr(alerts, "brief_all", time_out)
    bench.start().emit(*load("r1")).after(6)
    assert "count is 990 at loaded, against 1000 at extracted (-10)" in listener.requests[0].json()["data"]["text"]
