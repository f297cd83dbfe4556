from contextlib import nullcontext

import pytest

from tallystick.delivery import spool
from tests.support import stories
from tests.support.fold import end, point
from tests.support.served import TOKENS, bearer, serving


@pytest.mark.parametrize("is_served", [False, True], ids=["folder", "server"])
def test_a_backup_holds_the_entries_the_inbox_the_open_runs_and_the_key(cli, tmp_path, is_served):
    cli.emit(*stories.story(3, runs=8).events, point("a", 2, "open"))
    (tmp_path / "heads").write_text(cli("head").out)
    copy = tmp_path / "backups" / "today"
    with serving(cli.folder) if is_served else nullcontext(), spool.Writer(cli.folder / "inbox") as job:
        job.append(b'{"type":"checkpoint","run":"open","name":"b","measures":{"count":1}}')
        assert cli("backup", copy).status == 0
        expected = stories.snapshot(cli.rows)
    assert stories.snapshot(lambda sql: [row.values() for row in cli.json("sql", sql, "--url", copy)]) == expected
    assert [(path.stat().st_mode & 0o077) for path in (copy, copy / "signing.key")] == [0, 0]
    cli.folder.rename(tmp_path / "lost")
    copy.rename(cli.folder)
    assert cli.emit(end("open")).rows("select events, verdict from seals where run = 'open'") == [(3, "unbalanced")]
    assert cli("head").status == cli("verify", "--since", tmp_path / "heads").status == 0


def test_a_backup_overwrites_nothing(cli, tmp_path):
    assert "There is no ledger" in cli("backup", tmp_path / "new").err
    cli.emit(end())
    assert "inside the ledger's folder" in cli("backup", cli.folder / "new").err
    assert "already there" in cli("backup", tmp_path).err
    assert not (tmp_path / "new").exists()


def test_no_token_can_make_a_server_write_files(tmp_path):
    with serving(tmp_path / "ledger", TALLYSTICK_TOKENS=TOKENS) as server:
        answer = server.http.post("/api/v1/backup", json={"into": str(tmp_path / "new")}, headers=bearer("operator"))
    assert (answer.status_code, (tmp_path / "new").exists()) == (403, False)
