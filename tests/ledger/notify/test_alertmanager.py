import json
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.support.kafka import free_port, wait_for
from tests.support.kafka_stack import http
from tests.support.parts import CACHE, missing
from tests.support.receivers import load

pytestmark = pytest.mark.integration

PACKAGE = "prometheus-alertmanager"


@pytest.fixture(scope="module")
def program():
    """One on the PATH, or else Debian's, unpacked and not installed, so that no service starts."""
    if found := shutil.which(PACKAGE) or shutil.which("alertmanager"):
        return Path(found)
    folder = CACHE / PACKAGE
    if not folder.exists():
        if not shutil.which("apt-get"):
            missing("Put Alertmanager on the PATH.")
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            unpack(Path(scratch)).rename(folder)
    return folder / "usr/bin" / PACKAGE


def unpack(scratch):
    def run(*command):
        return subprocess.run(command, cwd=scratch, capture_output=True, text=True, timeout=120)

    if run("apt-get", "download", PACKAGE).returncode:
        # A new machine may have no package lists. Lists of our own need no root, and change nothing else.
        (scratch / "lists/partial").mkdir(parents=True)
        own = ["-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
        run("apt-get", *own, "update")
        if (result := run("apt-get", *own, "download", PACKAGE)).returncode:
            missing(f"Put Alertmanager on the PATH. apt-get could not fetch it: {result.stderr}")
    run("dpkg-deb", "--extract", next(scratch.glob("*.deb")), "unpacked").check_returncode()
    # Debian builds in the place of its templates. A relative path of the same length finds the unpacked ones.
    binary = scratch / "unpacked/usr/bin" / PACKAGE
    binary.write_bytes(binary.read_bytes().replace(b"/usr/share/prometheus/", b"usr//share/prometheus/"))
    return scratch / "unpacked"


@contextmanager
def alertmanager(program, folder, port, pager):
    folder.mkdir()
    root = program.parent.parent.parent
    route = {"receiver": "pager", "group_by": ["alert"], "group_wait": "0s", "group_interval": "1s"}
    config = {"route": route, "receivers": [{"name": "pager", "webhook_configs": [{"url": pager.url}]}]}
    (folder / "config.yml").write_text(json.dumps(config))
    options = [f"--config.file={folder}/config.yml", f"--storage.path={folder}", "--cluster.listen-address="]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([program, *options, f"--web.listen-address=127.0.0.1:{port}"], stderr=log, cwd=root)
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
