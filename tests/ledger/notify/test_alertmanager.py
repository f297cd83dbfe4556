import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.support.environments import output_of
from tests.support.kafka import free_port, wait_for
from tests.support.kafka_stack import http
from tests.support.parts import CACHE, missing
from tests.support.receivers import load

pytestmark = [pytest.mark.integration, pytest.mark.timeout(900)]

VERSION = "v0.28.1"


@pytest.fixture(scope="module")
def program():
    """One on the PATH, or else one that Go builds, once."""
    if found := shutil.which("prometheus-alertmanager") or shutil.which("alertmanager"):
        return Path(found)
    built = CACHE / f"alertmanager-{VERSION}" / "alertmanager"
    if not built.exists():
        go = shutil.which("go") or missing("Put Alertmanager or Go on the PATH.")
        command = [go, "install", f"github.com/prometheus/alertmanager/cmd/alertmanager@{VERSION}"]
        output_of(*command, env=os.environ | {"GOBIN": str(built.parent), "CGO_ENABLED": "0"})
    return built


@contextmanager
def alertmanager(program, folder, port, pager):
    folder.mkdir()
    route = {"receiver": "pager", "group_by": ["alert"], "group_wait": "0s", "group_interval": "1s"}
    config = {"route": route, "receivers": [{"name": "pager", "webhook_configs": [{"url": pager.url}]}]}
    (folder / "config.yml").write_text(json.dumps(config))
    options = [f"--config.file={folder}/config.yml", f"--storage.path={folder}", "--cluster.listen-address="]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([program, *options, f"--web.listen-address=127.0.0.1:{port}"], stderr=log)
    try:
        wait_for(lambda: process.poll() or http(f"http://127.0.0.1:{port}/-/ready")[0] == 200, "Alertmanager")
        assert process.poll() is None, (folder / "log").read_text()
        yield lambda: json.loads(http(f"http://127.0.0.1:{port}/api/v2/alerts")[1])
    finally:
        process.kill()
        process.wait()


def test_a_real_alertmanager_fires_relearns_and_resolves(program, bench, listener, tmp_path, cli):
    port = free_port()
    settings = {"receivers": {"am": {"alertmanager": f"http://127.0.0.1:{port}"}}, "link": "http://127.0.0.1:8470"}
    bench.ahead = 600  # An alert must end though our clock is ahead of Alertmanager's.
    bench.start(**settings).emit({"type": "job", "job": "load_orders", "owner": "finance"})
    with alertmanager(program, tmp_path / "first", port, listener) as active:
        bench.emit(*load("r1", partition="day=1")).after(6)
        (page,) = listener.wait()[0].json()["alerts"]
        name = bench.alert()["alert"]
        labels = {
            "alertname": "mismatch",
            "alert": name,
            "job": "load_orders",
            "partition": "day=1",
            "owner": "finance",
        }
        assert labels.items() <= page["labels"].items()
        assert {"run": "r1", "expected": "1000", "difference": "-10"}.items() <= page["annotations"].items()
        assert page["generatorURL"] == f"http://127.0.0.1:8470/alerts/{name}"
        assert datetime.fromisoformat(active()[0]["endsAt"]) > datetime.now(UTC) + timedelta(hours=23)

    with alertmanager(program, tmp_path / "with no memory", port, listener) as active:
        bench.emit({"type": "job", "job": "load_orders", "owner": "sales"}, *load("r2", partition="day=1")).after(61)
        (alert,) = active()
        assert (alert["labels"], alert["annotations"]["run"]) == (page["labels"], "r2")
        listener.wait(2)
        bench.emit(*load("r3", 1000, partition="day=1")).after(6)
        assert listener.wait(3)[2].json()["status"] == "resolved"

        bench.emit(*load("r4", job="other")).after(6)
        assert [alert["labels"]["job"] for alert in active()] == ["other"]
        bench.emit({"type": "acknowledge", "alert": bench.alert(job="other")["alert"], "reason": "known"}).after(61)
        assert active() == []

        (tmp_path / "settings.json").write_text(json.dumps(settings))
        assert cli("notify", "--notifications", tmp_path / "settings.json").out == "am: sent\n"
        assert [alert["labels"]["alertname"] for alert in active()] == ["test"]
