"""The same seeded, shuffled, duplicated stories give the same views on both hosts."""

import json
import subprocess

from tests.support import stories
from tests.support.kafka import free_port, wait_for
from tests.support.kafka_stack import Service, as_bytes, sql
from tests.support.parts import TALLYSTICK

BAD = [b"not json", {"type": "checkpoint", "run": "nameless"}]


def test_both_hosts_give_the_same_views(stack, tmp_path):
    told = [stories.story(seed) for seed in range(4)]
    folder, events = tmp_path / "embedded", [event for story in told for event in story.events] + BAD
    lines = b"\n".join(map(as_bytes, stories.disordered(events, seed=1)))
    subprocess.run([TALLYSTICK, "emit", "--url", folder, "-"], input=lines, capture_output=True, timeout=90)
    embedded = Service(["serve", "--url", folder], free_port(), tmp_path / "embedded.log", {})
    try:
        # Another order, and both ways in: the stories' results depend on neither.
        sent = stories.disordered(events, seed=2)
        for at in range(0, len(sent), 100):
            assert stack.post(sent[at : at + 50] or sent[:1])[0] == 202
            stack.produce(sent[at + 50 : at + 100])
        embedded.wait()
        views = {}

        def agree():
            for host, url in (("embedded", embedded.url), ("kafka", stack.url)):
                views[host] = stories.snapshot(lambda query, url=url: sql(url, query))
            failed = {row[0] for row in views["kafka"]["checks"] if row[-1] is False}
            return views["kafka"] == views["embedded"] and failed == {run for story in told for run in story.leaky}

        wait_for(agree, lambda: f"the views to agree: {differences(**views)}", seconds=60, every=1)
    finally:
        embedded.process.kill()
    assert {row[0] for row in views["kafka"]["seals"]} == {run for story in told for run in story.runs}
    assert all(views["kafka"].values())


def differences(embedded, kafka):
    only = {
        f"only in the {name} {view}": [row for row in ours[view] if row not in theirs[view]][:3]
        for name, ours, theirs in (("embedded", embedded, kafka), ("Kafka", kafka, embedded))
        for view in ours
    }
    return json.dumps({where: rows for where, rows in only.items() if rows}, indent=1)
