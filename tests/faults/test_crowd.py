"""The embedded host under 20 writers and 5 readers, with kills, torn lines and backups."""

import random
import time
from contextlib import ExitStack
from itertools import count

import pytest

from tests.faults import crowd
from tests.faults.crowd import noted
from tests.support.parts import repeats
from tests.support.served import serving

WRITERS, READERS = 20, 5
_LONG = [pytest.mark.long, pytest.mark.timeout(1800)]
_SHORT = pytest.mark.integration


def holds_each_once(cli, folder, acknowledged):
    whole = "select run from seals where outcome = 'succeeded' and complete and verdict = 'balanced' and events = 4"
    assert set(acknowledged) - {row["run"] for row in cli.json("sql", whole, "--url", folder)} == set()
    twice = """
        select run from events group by run, id having count(*) > 1
        union all select run from seals group by run having count(*) > 1
    """
    assert cli.json("sql", twice, "--url", folder) == []
    assert cli("verify", "--url", folder).status == 0


@pytest.mark.parametrize("is_served", [True, *repeats(False)], ids=["server", "commands"])
@pytest.mark.parametrize("kills", [pytest.param(40, marks=_SHORT), pytest.param(600, marks=_LONG)])
def test_every_acknowledged_run_counts_once(cli, tmp_path, kills, is_served):
    rng, numbers, backups = random.Random(kills), count(), {}

    def start(slot):
        work, name = crowd.write if slot < WRITERS else crowd.read, f"job-{next(numbers)}"
        process = crowd.PROCESSES.Process(target=work, args=(cli.folder, tmp_path, name), daemon=True)
        process.start()
        return process

    def stop(process):
        process.kill()
        process.join()

    with ExitStack() as servers, ExitStack() as stack:
        server = is_served and servers.enter_context(serving(cli.folder))
        processes = [start(slot) for slot in range(WRITERS + READERS)]
        stack.callback(lambda: list(map(stop, processes)))
        for kill in count(1):
            time.sleep(rng.uniform(0, 0.4))
            victim = rng.randrange(WRITERS) if rng.random() < 0.5 else WRITERS + rng.randrange(READERS)
            for slot, process in enumerate(processes):
                if slot == victim or not process.is_alive():
                    assert slot < WRITERS or process.is_alive(), "a reader failed"
                    stop(process)
                    processes[slot] = start(slot)
            if kill % 15 == 0 and server:
                server.process.kill()
                servers.close()
                (cli.folder / "server.json").unlink(missing_ok=True)
                server = servers.enter_context(serving(cli.folder))
            if kill % (kills // 3) == 0:
                backups[tmp_path / f"backup-{kill}"] = noted(tmp_path / "acknowledged")
                assert (outcome := cli("backup", tmp_path / f"backup-{kill}")).status == 0, outcome
            if kill >= kills and noted(tmp_path / "torn") and len(noted(tmp_path / "read")) > 10:
                break
    assert noted(tmp_path / "wrong") == []
    for folder, acknowledged in {cli.folder: noted(tmp_path / "acknowledged"), **backups}.items():
        holds_each_once(cli, folder, acknowledged)
    assert cli.rows("select distinct status from runs") == [("sealed",)]
    assert cli.rows("select distinct rule from alerts") == [("run_lost",)]
    ((torn, others),) = cli.rows(
        "select count_if(reason like '%cut short%'), count_if(reason not like '%cut short%') from strays"
    )
    assert (torn >= len(noted(tmp_path / "torn")), others) == (True, 0)
    print(f"{len(noted(tmp_path / 'acknowledged'))} runs, {kill} kills, {torn} torn")
