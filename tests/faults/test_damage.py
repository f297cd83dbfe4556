"""A damaged file is called damaged, and a lost state is made again from the entries."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import stories
from tests.support.fold import end, point


def overwrite(path, at):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(b"damage" * 2000)


DAMAGE = {
    "emptied": lambda path: os.truncate(path, 0),
    "cut short": lambda path: os.truncate(path, 20_000),
    "overwritten": lambda path: overwrite(path, 4096),
}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_ledger_is_called_damaged(cli, how):
    cli.emit(point("a", 5), point("b", 4), end())
    DAMAGE[how](cli.folder / "ledger.duckdb")
    status, _, said = cli("runs")
    assert (status, "is damaged" in said, "backup" in said, "Nothing that was accepted" in said) == (
        2,
        True,
        True,
        False,
    )


@pytest.mark.parametrize("how", ["deleted", "overwritten"])
def test_without_its_state_a_ledger_is_read_but_passes_no_gate_until_it_is_rebuilt(cli, tmp_path, how):
    cli.emit(point("a", 5), point("b", 5, writes="d"), end())
    DAMAGE.get(how, os.unlink)(cli.folder / "state.sqlite")
    for command in (["sql", "from runs"], ["export", tmp_path / "out"], ["verify"]):
        status, _, said = cli(*command)
        assert (status, "tallystick rebuild" in said) == (0, True)
    assert (cli("gate", "r").status, cli("emit", tmp_path / "events.jsonl").status) == (3, 2)
    assert "Made state.sqlite again" in cli("rebuild").out
    assert (cli("gate", "r").status, cli("verify").status, "state.sqlite" in cli("rebuild").out) == (0, 0, False)


def test_a_rebuilt_state_goes_on_as_the_lost_one_would_have(cli, tmp_path):
    events = stories.story(3, runs=24, loss_rate=0.3).events
    first, rest = events[: len(events) * 2 // 3], events[len(events) * 2 // 3 :]
    silent = [point("a", 1, run="silent", job="silent"), {"type": "start", "run": "silent", "lost_after": 0.000001}]
    cli.emit(*first, *silent, {"type": "end", "run": "patient", "grace": 0.000001})
    assert cli.rows("select outcome from seals where run in ('silent', 'patient') order by run") == [
        ("succeeded",),
        ("lost",),
    ]
    control = shutil.copytree(cli.folder, tmp_path / "control")
    (cli.folder / "state.sqlite").unlink()
    assert cli("rebuild").status == 0
    (tmp_path / "rest").write_text("\n".join(map(json.dumps, [*silent, *first[::3], *rest])))
    found = []
    for folder in (cli.folder, control):
        assert cli("emit", tmp_path / "rest", "--url", folder).status == 0
        found.append(
            stories.snapshot(lambda sql, url=folder: [list(row.values()) for row in cli.json("sql", sql, "--url", url)])
        )
    assert found[0] == found[1]
    assert cli("verify").status == 0


_PEAK = """
import resource, sys
from pathlib import Path
from tallystick_ledger.errors import QueryError
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.ledger import Limits
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
store = Store(Path(sys.argv[1]))
for _ in range(2):
    try:
        store.query("select repeat('x', 1_000_000) from range(5000)", limits=Limits(seconds=100))
    except QueryError as error:
        assert "memory limit" in str(error), error
assert store.rows("select 1") == [[1]] and resource.getrlimit(resource.RLIMIT_DATA)[0] == 3 << 30
# Not ru_maxrss, which starts at the size of the process that forked this one.
print(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10)
"""


@pytest.mark.integration
def test_a_query_of_huge_values_is_stopped_before_it_takes_gigabytes(tmp_path):
    """It is stopped at 1.5 to 1.7 GB. Left alone, DuckDB's first batch of 2,048 values takes it past 2,000 MB."""
    assert int(subprocess.check_output([sys.executable, "-c", _PEAK, tmp_path / "ledger.duckdb"])) < 2000
