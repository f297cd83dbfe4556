"""The pipeline. Each job is one SQL file in FOLDER/sql: `python -m tallystick_examples.month.jobs FOLDER JOB [DAY]`."""

import sys
from hashlib import sha256
from pathlib import Path

import duckdb

import tallystick

EVERYTHING = ["count", "fingerprint(*)"]
SALE = tallystick.Key("id", mode="int")
SQL = {
    "build_stores": "select store, upper(region) as region from stores",
    "build_sales": "select distinct id, region, cents from sales join stores using (store)",
    "build_report": "select region, count(*) as sales, sum(cents)::bigint as cents from sales group by region",
}
# Each job's inputs and its output. A star is the job's own day.
WIRING = {
    "build_stores": (["landing.stores"], "warehouse.stores"),
    "build_sales": (["landing.sales/*", "warehouse.stores"], "warehouse.sales/*"),
    "build_report": (["warehouse.sales"], "warehouse.report"),
}


def code_of(folder: Path, job: str) -> str:
    return sha256((folder / "sql" / f"{job}.sql").read_bytes()).hexdigest()[:12]


def receive(folder: Path, dataset: str, day: str | None = None) -> None:
    """Tell the ledger what is in a file that has arrived."""
    with tallystick.run("receive_" + dataset.partition(".")[2], partition=day, code="1") as run:
        rows = duckdb.read_parquet(str(file_of(folder, dataset, day)))
        measures, key = ([*EVERYTHING, "distinct(id)"], SALE) if day else (EVERYTHING, None)
        run.checkpoint("received", rows, measures, key=key, writes=dataset, partition=day)


def build(folder: Path, job: str, day: str | None = None) -> None:
    inputs, output = WIRING[job]
    with tallystick.run(job, partition=day, code=code_of(folder, job)) as run, duckdb.connect() as db:
        for dataset, partition in (_place(name, day) for name in inputs):
            table = dataset.partition(".")[2]
            rows = db.read_parquet(str(file_of(folder, dataset, partition or "*")))
            run.checkpoint(f"read {table}", rows, EVERYTHING, frame=table, reads=dataset, partition=partition)
            rows.create_view(table)
        dataset, partition = _place(output, day)
        db.sql((folder / "sql" / f"{job}.sql").read_text()).write_parquet(path := str(file_of(folder, dataset, day)))
        run.checkpoint("built", db.read_parquet(path), EVERYTHING, frame="result", writes=dataset, partition=partition)


def file_of(folder: Path, dataset: str, day: str | None) -> Path:
    (folder / dataset).mkdir(parents=True, exist_ok=True)
    return folder / dataset / f"{day or 'all'}.parquet"


def _place(name: str, day: str | None) -> tuple[str, str | None]:
    return name.removesuffix("/*"), day if name.endswith("/*") else None


if __name__ == "__main__":
    build(Path(sys.argv[1]), *sys.argv[2:])
