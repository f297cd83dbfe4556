import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.queries.export import reading, writing
from tallystick_ledger.store.database import Store
from tallystick_schemas import entries
from tests.ledger.audit.exports import assert_same
from tests.support.fold import Fold, at, end, point

DAY = 86_400


@pytest.fixture
def days(tmp_path):
    """A ledger whose clock the test moves."""
    fold, folder, stored = Fold(), tmp_path / "out [1]*", 0
    with closing(Store(tmp_path / "ledger.duckdb")) as store:

        def export():
            nonlocal stored
            store.append([entries.encode(entry) for entry in fold.entries[stored:]], {})
            stored, before = len(fold.entries), {path: path.stat().st_ino for path in folder.rglob("*.parquet")}
            writing.export(reading.Reader(store), folder)
            assert_same(folder, lambda sql: store.query(sql).rows)
            changed = (path for path in folder.rglob("*.parquet") if before.get(path) != path.stat().st_ino)
            return {f"{path.parent.name}/{path.stem}" for path in changed}

        yield SimpleNamespace(fold=fold, export=export, folder=folder, store=store)


def test_only_the_days_that_changed_are_written_again(days, monkeypatch):
    monkeypatch.setattr(reading, "_ROWS_AT_ONCE", 2)
    fold = days.fold
    fold.send({"type": "start", "run": "unnamed", "lost_after": 30 * DAY}, point("a", 1, "unnamed", info={"k": 1.10}))
    fold.wait(DAY).send(point("out", 5, "w", writes="d", time=at(0)), end("w", time=at(1)))
    fold.send(point("in", 6, "r", reads="d", time=at(20)), end("r"), b"not\x00json")
    assert {"events/2026-06-01", "events/2026-06-02", "checks/2026-06-02"} <= days.export()

    fold.wait(DAY).send(point("a", 1, "other", measures={"sum(x)": "9" * 100}), end("other"))
    assert [name for name in days.export() if name.endswith(("06-01", "06-02"))] == []

    fold.wait(DAY).send(point("out", 6, "late", writes="d", time=at(10)), end("late", time=at(11)))
    assert {"checks/2026-06-02", "reads/2026-06-02"} <= (changed := days.export())
    assert "events/2026-06-02" not in changed

    fold.send(end("unnamed", job="named at last"))
    (days.folder / "seals" / "2026-06-02.parquet").unlink()
    assert {"measures/2026-06-01", "runs/2026-06-01", "seals/2026-06-02"} <= days.export()


def test_an_export_follows_its_ledger_and_is_replaced_by_another_s(ledger, tmp_path):
    out = tmp_path / "out"
    assert ledger("export", out).status == 0
    assert ": 0 files written" in ledger("export", out).out
    ledger("sql", "select 1", "--url", tmp_path / "empty")
    assert ledger("export", out, "--url", tmp_path / "empty").status == 0
    assert [path.name for path in (out / "events").iterdir()] == ["all.parquet"]


def test_other_people_s_files_and_a_newer_export_are_left_alone(days):
    (days.folder / "runs").mkdir(parents=True)
    (days.folder / "runs" / "all.parquet").write_text("theirs")
    with pytest.raises(LedgerError, match="not an export's"):
        days.export()
    (days.folder / "_export.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(LedgerError, match="Upgrade"):
        days.export()
    assert (days.folder / "runs" / "all.parquet").read_text() == "theirs"
