import json
import shutil

import pytest

from tests.support.receivers import load

pytestmark = pytest.mark.integration


def test_a_new_folder_and_a_restored_one_send_only_what_nobody_has_sent(unstarted_stack, listener, tmp_path):
    stack, told = unstarted_stack, []
    settings = tmp_path / "settings.json"
    settings.write_text(json.dumps({"receivers": {"hook": {"webhook": listener.url}}, "timing": {"wait": 1}}))

    def serve():
        stack.start_server("--notifications", settings).wait()

    def fail(name):
        stack.produce(load(name, job=name, writes=name))
        stack.await_entries("alerts", run=name)

    def expect(*news):
        """Once the ledger has every alert, one more is raised, which would come after any message that is not due."""
        runs = {entry["run"] for entry in stack.entries("alerts")}
        stack.wait_for(lambda: {run for (run,) in stack.sql("select run from alerts")} == runs, "the replay")
        fail(last := f"last {len(told)}")
        told.extend([*news, ("alert.firing", last)])
        stack.wait_for(lambda: set(told) <= set(listener.news()), told)
        assert stack.server.stop() == 0
        assert sorted(listener.news()) == sorted(told)

    stack.start_worker().wait()
    fail("before any server")
    serve()
    expect()
    shutil.copytree(stack.ledger, tmp_path / "backup")

    fail("while down")
    serve()
    expect(("alert.firing", "while down"))

    shutil.rmtree(stack.ledger)
    fail("while the disk was lost")
    serve()
    expect(("alert.firing", "while the disk was lost"))

    shutil.rmtree(stack.ledger)
    shutil.copytree(tmp_path / "backup", stack.ledger)
    stack.produce(load("repair", 1000, job="while down", writes="while down"))
    serve()
    expect(("alert.resolved", "while down"))
