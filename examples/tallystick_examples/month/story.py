"""Build the month, disturb it in four ways, and redo only what that calls for."""

import json
import subprocess
import sys
from pathlib import Path

import duckdb

from tallystick_examples.month import jobs

TALLYSTICK = [sys.executable, "-m", "tallystick_ledger"]

_STORES = "select range as store, ['north', 'south', 'west'][1 + range % 3] as region from range(12)"
_SALES = "select range as id, range * 7 % 12 as store, range * 7919 % 20000 as cents from range({}, {})"


class Month:
    def __init__(self, folder: Path, days: int = 30, rows_a_day: int = 1000) -> None:
        self.folder, self._rows, self._last = folder, rows_a_day, days * rows_a_day
        self.days = [f"2026-06-{day:02d}" for day in range(1, days + 1)]

    def land(self) -> None:
        (self.folder / "sql").mkdir(parents=True, exist_ok=True)
        for job, sql in jobs.SQL.items():
            (self.folder / "sql" / f"{job}.sql").write_text(sql)
        self._drop(_STORES, "landing.stores")
        for day in self.days:
            self._drop(self._sales(day), "landing.sales", day)

    def build_all(self) -> None:
        jobs.build(self.folder, "build_stores")
        for day in self.days:
            jobs.build(self.folder, "build_sales", day)
        jobs.build(self.folder, "build_report")

    def disturb(self) -> None:
        """Three late rows, a duplicate, a file that is dropped again in another order, and a tidier query."""
        late, doubled, same = self.days[1:4]
        self._drop(
            f"{self._sales(late)} union all {_SALES.format(self._last + 1, self._last + 4)}", "landing.sales", late
        )
        self._drop(f"{self._sales(doubled)} union all ({self._sales(doubled)} limit 1)", "landing.sales", doubled)
        self._drop(f"{self._sales(same)} order by cents", "landing.sales", same)
        (self.folder / "sql" / "build_stores.sql").write_text("from stores select store, region.upper() as region")
        declaration = {"type": "job", "job": "build_stores", "code": jobs.code_of(self.folder, "build_stores")}
        subprocess.run(
            [*TALLYSTICK, "emit", "-"], input=json.dumps(declaration).encode(), capture_output=True, check=True
        )

    def overrides(self) -> Path:
        """The file from which `plan --run` takes each job's command."""
        program = [sys.executable, "-m", jobs.__name__, str(self.folder), "{job}"]
        given = {"build_*": {"command": program, "partition_command": [*program, "{partition}"]}}
        path = self.folder / "overrides.yaml"
        path.write_text(json.dumps({"jobs": given}, indent=2))
        return path

    def warehouse(self) -> list[list[tuple[object, ...]]]:
        files = sorted(self.folder.glob("warehouse.*/*.parquet"))
        return [duckdb.read_parquet(str(file)).order("all").fetchall() for file in files]

    def _sales(self, day: str) -> str:
        first = self.days.index(day) * self._rows
        return _SALES.format(first, first + self._rows)

    def _drop(self, query: str, dataset: str, day: str | None = None) -> None:
        duckdb.execute(f"copy ({query}) to ?", [str(jobs.file_of(self.folder, dataset, day))])
        jobs.receive(self.folder, dataset, day)


if __name__ == "__main__":  # The short form, for the demo, which plans and runs nothing.
    short = Month(Path(sys.argv[1]), days=4, rows_a_day=100)
    short.land()
    short.build_all()
    short.disturb()
