"""The same decision on a server, in triggers and in generated tasks."""

import tallystick
from tallystick_ledger.workflows import commands
from tallystick_ledger.workflows.triggers.deciding import Current, Start, decide
from tests.support.planning import rows
from tests.support.schedules import graph_of, overrides
from tests.support.served import SECRETS, TOKENS, bearer, serving


def test_a_trigger_is_spared_for_an_identical_write_but_not_for_a_change_or_a_new_partition(story):
    def decision(**settings):
        graph = graph_of(story.ledger, overrides(jobs={"*": {"gate": "allow-unchecked", **settings}}))
        return type(decide(story.ledger, graph, "use"))

    story.run("drop", writes={"raw/a": rows(1, 1)}).run("use/a", ["raw/a"]).run("drop", writes={"raw/a": rows(1, 1)})
    assert (decision(), decision(if_stale=False)) == (Current, Start)
    story.run("drop", writes={"raw/a": rows(1, 2)})
    assert decision() == Start
    story.run("use/a", ["raw/a"]).run("drop", writes={"raw/b": rows(1, 1)})
    assert decision() == Start


def test_a_generated_task_skips_only_if_the_ledger_can_see_all_its_inputs(story):
    jobs = {"up": {"inputs": ["source"], "outputs": ["t"]}, "down": {"inputs": ["t"]}}
    given = overrides(jobs={"*": {"command": ["work"], "if_stale": True}, **jobs})
    graph = graph_of(story.ledger, given)
    assert [" ".join(commands.steps(graph, job, given.settings)[-1]) for job in graph.jobs.values()] == [
        "tallystick exec --job up --output t -- work",
        "tallystick exec --job down --if-stale --input t -- work",
    ]


def test_the_sdk_asks_a_server_and_works_if_its_token_may_not_read(tmp_path, monkeypatch):
    def is_skipped(token, rate):
        monkeypatch.setenv("TALLYSTICK_TOKEN", SECRETS[token])
        with tallystick.run("j", url=server.url, params={"rate": rate}) as run:
            return run.skip_if_current()

    with serving(tmp_path / "ledger", TALLYSTICK_TOKENS=TOKENS) as server:
        asked = [("operator", 0.5), ("operator", 0.5), ("job", 0.5), ("operator", 2)]
        assert [is_skipped(*question) for question in asked] == [False, True, False, False]
        planned = server.http.get("/api/v1/plan", params={"if_changed": "j"}, headers=bearer("viewer"))
        assert [(row["job"], row["partition"]) for row in planned.json()] == [("j", None)]
        assert server.http.get("/api/v1/plan?if_changed=nobody", headers=bearer("viewer")).status_code == 400
