"""Generating each engine's workflow from a ledger of many jobs, against the floor of listing the same edges in SQL."""

import tempfile
import time
from pathlib import Path

import click

from benchmarks import lineage, openlineage_workload
from benchmarks.embedded import TALLYSTICK, cpu_seconds
from tallystick_ledger.workflows.schedule import engines

_OVERRIDES = """
schedule: 0 2 * * *
jobs:
  "*": {command: "bin/{name}", gate: true, retries: 2}
"""


@click.command()
@click.option("--jobs", "count", default=10_000, show_default=True)
def main(count: int) -> None:
    jobs = openlineage_workload.jobs(count)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        lineage.fill(scratch / "ledger", jobs)
        (scratch / "overrides.yaml").write_text(_OVERRIDES)
        (scratch / "edges").write_text("".join(f"{', '.join(job.inputs)} -> {job.output}\n" for job in jobs))
        (scratch / "sql").mkdir()
        for job in jobs:
            tables = " join ".join(f'"{table}"' for table in job.inputs)
            (scratch / f"sql/{job.name}.sql").write_text(f'insert into "{job.output}" select * from {tables}')
        ledger = ("--url", str(scratch / "ledger"))
        floor = cpu_seconds(TALLYSTICK, "sql", "from lineage", "--format=csv", "--max-rows=1000000", *ledger)
        click.echo(f"{count:,} jobs; floor: {floor:.1f} s of CPU")
        cases: dict[str, tuple[str, ...]] = {
            f"{engine} by {by}": (engine, "--by", by, *ledger)
            for engine in engines.NAMES
            for by in engines.engine(engine).modes
        }
        cases["airflow, --check"] = ("airflow", "--by", engines.engine("airflow").modes[-1], "--check", *ledger)
        for source in ("edges", "sql"):
            cases[f"airflow, --{source}"] = ("airflow", f"--{source}", str(scratch / source), "--url", "")
        for label, arguments in cases.items():
            began = time.monotonic()
            cpu = cpu_seconds(TALLYSTICK, "schedule", *arguments, f"--out={name}", f"--overrides={name}/overrides.yaml")
            click.echo(
                f"{label}: {cpu:.1f} s of CPU, {cpu / floor:.1f} floors; {time.monotonic() - began:.1f} s in all"
            )


if __name__ == "__main__":
    main()
