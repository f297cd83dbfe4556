import json

import pytest

from tests.support.topics import Table, Topic


@pytest.fixture
def topic(broker):
    return Topic(broker)


@pytest.fixture(params=["key", "position"])
def table(request, tmp_path):
    return Table(tmp_path / "shop.db", placed=request.param == "position")


@pytest.fixture
def audit(cli):
    """Runs `reconcile` once, and gives its status and its records. `audit.said` is the summary."""

    def run(topic, target, *more):
        placed = ["--position", "p,o"] if getattr(target, "placed", False) else []
        location = getattr(target, "url", target)
        options = ["--group", topic.group, "--key", "id", "--job", "copy", "--format", "json", *placed, *more]
        status, out, run.said = cli("reconcile", topic.url, location, *options)
        return status, [(row["key"], row["change"], *row["columns"]) for row in json.loads(out or "[]")]

    return run
