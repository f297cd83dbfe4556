"""One Polars job on public data, unchanged on a folder, a server and a broker."""

import pytest

from tallystick_ledger.client.connection import connect
from tests.support.kafka import wait_for
from tests.support.sdk import job

LEAKS = """
import polars as pl

with tallystick.run(os.environ["JOB"]) as run:
    pages = run.track(pl.read_csv(os.environ["PAGES"]), "pages").checkpoint("read")
    pages.filter(pl.col("total_response_size") > 1000).checkpoint("large")
    sys.stdin.readline()
"""
DIES = """
with tallystick.run(os.environ["JOB"], overdue_after=2, lost_after=4) as run:
    run.checkpoint("read", measures={"count": 1})
    sys.stdin.readline()
"""


@pytest.fixture(params=["folder", "server", "broker"])
def rows(request, monkeypatch, tmp_path):
    """Points jobs at one kind of URL, and gives a query on the job's rows that waits until it has some."""
    sends = asks = str(tmp_path / "ledger")
    if request.param != "folder":
        stack = request.getfixturevalue("stack")
        asks = stack.url
        sends = stack.url if request.param == "server" else f"kafka://{stack.broker}"
        monkeypatch.setenv("TALLYSTICK_PREFIX", stack.prefix)
    monkeypatch.setenv("TALLYSTICK_URL", sends)
    monkeypatch.setenv("JOB", request.node.name)

    def ask(columns, view, where="true"):
        with connect(asks) as ledger:
            return ledger.query(f"select {columns} from {view} where job = '{request.node.name}' and {where}").rows

    return lambda *query: wait_for(lambda: ask(*query), lambda: f"rows for {query}")


def test_dropped_rows_alert_while_the_job_runs_and_it_is_sealed_once(rows, samples, monkeypatch):
    monkeypatch.setenv("PAGES", str(samples / "atum/wikidata/wikidata.csv"))
    with job(LEAKS) as process:
        assert rows("rule, state, checkpoint", "alerts") == [["mismatch", "firing", "large"]]
        assert rows("expected, actual", "checks", "not ok") == [["5000", "4964"]]
        assert rows("status", "runs") == [["running"]]
        assert process.poll() is None
        assert process.communicate("\n", timeout=60) == ("", "")
    assert rows("outcome, verdict, complete", "seals") == [["succeeded", "unbalanced", True]]


def test_a_killed_job_is_sealed_lost(rows):
    with job(DIES) as process:
        assert rows("checkpoint", "checkpoints") == [["read"]]
        process.kill()
    assert rows("outcome", "seals") == [["lost"]]
    assert rows("state", "alerts", "rule = 'run_lost'") == [["firing"]]
