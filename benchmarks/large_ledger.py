"""A ledger of a million runs without folding them: `python -m benchmarks.large_ledger FOLDER --runs 1000000`.

A small real ledger is copied over and over in SQL, each copy with its own ids and later times. The result is for
timing queries: its seals do not verify, and it has no fold state to go on from.
"""

import json
import tempfile
from pathlib import Path

import click
import duckdb

from benchmarks import workload
from tallystick_ledger.client.connection import connect
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.folder import Folder

_SEED_RUNS = 5_000
_JOBS = 200
_SECONDS_BETWEEN_RUNS = 60
_IDS = {"run": "md5({0} || {1})", "parent": "md5({0} || {1})", "root": "sha256({0} || {1})"}
_IDS |= {"culprits": "list_transform({0}, lambda id: md5(id || {1}))", "partition": "printf('%03d', {1}) || {0}"}
_IDS |= {"version": "left(md5({0} || {1}), 16)"}


def build(folder: Path, runs: int, *, is_partitioned: bool = False) -> None:
    """Rounds `runs` up to a whole number of copies."""
    if folder.exists():
        raise click.UsageError(f"{folder} exists already. Name a new folder.")
    seed_runs = min(runs, _SEED_RUNS)
    with tempfile.TemporaryDirectory() as seed:
        with connect(seed) as ledger:
            events = list(workload.events(seed_runs, _JOBS))
            ledger.submit([_in_a_partition(*one) for one in enumerate(events)] if is_partitioned else events)
        folder.mkdir(parents=True)
        Store(Folder(folder).database).close()
        with duckdb.connect(Folder(folder).database) as db:
            db.execute(f"attach '{Folder(Path(seed)).database}' as seed (read_only)")
            _multiply(db, -(-runs // seed_runs), seed_runs * _SECONDS_BETWEEN_RUNS)
    store = Store(Folder(folder).database)
    store.rebuild()
    store.close()


def _in_a_partition(place: int, text: bytes) -> bytes:
    """Each round of the jobs has one of its own."""
    event, name = json.loads(text), f"{place // (workload.EVENTS_IN_A_RUN * _JOBS):02d}"
    has_one = event["type"] == "start" or "reads" in event or "writes" in event
    return json.dumps(event | {"partition": name}).encode() if has_one else text


def _multiply(db: duckdb.DuckDBPyConnection, copies: int, seconds_apart: int) -> None:
    ((entries,),) = db.execute("select position from seed.kept.positions where name = 'entries'").fetchall()
    tables = db.execute(
        "select table_name, list([column_name, data_type] order by column_index) from duckdb_columns() "
        "where database_name = 'seed' and schema_name = 'entry' and table_name != 'progress' group by 1"
    ).fetchall()
    for table, columns in tables:
        for copy in range(copies):
            shifted = (_shifted(name, kind, copy, entries, seconds_apart) for name, kind in columns)
            db.execute(f'insert into entry."{table}" select {", ".join(shifted)} from seed.entry."{table}"')
    db.execute("insert into kept.positions values ('entries', ?)", [entries * copies])


def _shifted(name: str, kind: str, copy: int, entries: int, seconds_apart: int) -> str:
    column = f'"{name}"'
    if name in ("n", "serial"):
        return f"{column} + {copy * entries}"
    if kind == "TIMESTAMP":
        return f"{column} + to_seconds({copy * seconds_apart})"
    if name in ("body", "hash"):
        return "'{}'" if name == "body" else "''"  # Most of the bytes, and no listing reads them.
    return _IDS.get(name, "{0}").format(column, copy)


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--runs", default=1_000_000, show_default=True)
@click.option("--partitioned", is_flag=True, help="Each run writes a new partition, and not its whole dataset again.")
def main(folder: Path, runs: int, partitioned: bool) -> None:
    build(folder, runs, is_partitioned=partitioned)


if __name__ == "__main__":
    main()
