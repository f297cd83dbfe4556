"""Runs whose right answer is known, and the check that Kafka's output gives exactly that."""

from collections import Counter, defaultdict


def start(run, job=None, **fields):
    return {"type": "start", "run": run, "job": job or run, "emitter": "e", "seq": 1, **fields}


def rest(run, lost=0):
    """What follows `start`. The run is sealed as soon as all of it is in."""
    common = {"run": run, "emitter": "e"}
    loaded = {"name": "loaded", "appends": "orders", "partition": run[-1], "measures": {"count": 100 - lost}}
    return [
        {"type": "checkpoint", **common, "seq": 2, "name": "extracted", "measures": {"count": 100}},
        {"type": "checkpoint", **common, "seq": 3, **loaded},
        {"type": "end", **common, "seq": 4, "emitters": {"e": 4}},
    ]


def whole(run, lost=0):
    return [start(run), *rest(run, lost)]


def assert_exact(stack, losses):
    """`losses` gives the rows lost by each `whole` run that was sent: nothing is lost or twice, every seal is last."""
    stack.await_entries("runs", len(losses), seconds=240, entry="seal")
    stack.await_entries("datasets", len(losses), entry="version")
    unbalanced = {run for run in losses if losses[run]}
    stack.wait_for(lambda: {a["run"] for a in stack.entries("alerts", entry="alert")} >= unbalanced, "every alert")
    by_key = defaultdict(list)
    for entry in stack.entries("runs"):
        by_key[entry["key"]].append(entry)
    assert by_key.keys() == losses.keys()
    for run, found in by_key.items():
        assert Counter(entry["entry"] for entry in found) == {"event": 4, "check": 1, "seal": 1}, found
        seal = found[-1]
        assert (seal["entry"], seal["outcome"], seal["complete"], seal["events"]) == ("seal", "succeeded", True, 4)
        assert seal["verdict"] == ("unbalanced" if losses[run] else "balanced")
    alerts = stack.entries("alerts", entry="alert")
    assert {(alert["rule"], alert["run"]) for alert in alerts} == {("mismatch", run) for run in unbalanced}
    assert {alert["failures"] for alert in alerts} <= {1}
    serials = {
        (version["partition"], version["serial"], version["run"])
        for version in stack.entries("datasets", entry="version")
    }
    assert Counter(run for _, _, run in serials) == Counter(losses.keys())
    assert len({(partition, serial) for partition, serial, _ in serials}) == len(losses)
    assert stack.entries("strays") == []
