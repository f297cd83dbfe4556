"""What checking a dbt project costs: `python -m benchmarks.dbt [PROJECT]`, with dbt-duckdb's `dbt` on PATH.

The project, which is our example unless one is named, must build from its seeds into a DuckDB file. The peer is its
own build. It is built and checked on the seeds and again on many copies of them, and the difference in CPU time is the
warehouse's, since all else that dbt and Tallystick do is the same at any size.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import click
import duckdb
import msgspec
import psutil

from tallystick_ledger.dbt import cache, lawfile, process
from tallystick_ledger.dbt.checking import Check
from tallystick_ledger.dbt.laws.inquiry import Occasion
from tallystick_ledger.dbt.laws.law import Model
from tallystick_ledger.dbt.movement import Movement

EXAMPLE = Path(__file__).parents[1] / "examples" / "dbt"
TALLYSTICK = str(Path(sys.executable).with_name("tallystick"))
MODELS, MOST_SECONDS, MOST_RATIO = 500, 10, 0.5

_KEY = re.compile(r"(?:^|_)(?:id|sku)$")


def cpu_of(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise click.ClickException(f"{' '.join(command)} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")


def seeds_of(file: Path) -> list[str]:
    with duckdb.connect(file) as database:
        return [
            name for (name,) in database.sql("select schema_name || '.' || table_name from duckdb_tables").fetchall()
        ]


def multiply(file: Path, seeds: list[str], copies: int) -> int:
    """Each copy has keys of its own, so every join matches as it did. Gives the number of rows."""
    with duckdb.connect(file) as database:
        columns = {
            seed: {name: kind for name, kind, *_ in database.sql(f"describe {seed}").fetchall()} for seed in seeds
        }
        keys = [f'select "{name}"::text from {seed}' for seed in seeds for name in columns[seed] if _KEY.search(name)]
        listed = f"({' union '.join(keys)}) listed(key)"
        database.execute(f"create temp table keys as from {listed} where try_cast(key as timestamp) is null")
        for seed in seeds:
            values = [_copied(name, kind) for name, kind in columns[seed].items()]
            database.execute(f"insert into {seed} select {', '.join(values)} from {seed}, range(1, {copies}) r(nth)")
        return sum(database.sql(f"select count(*) from {seed}").fetchall()[0][0] for seed in seeds)


def _copied(name: str, kind: str) -> str:
    if kind == "VARCHAR":
        return f'case when "{name}" in (from keys) then "{name}" || \'-\' || nth else "{name}" end'
    return f'"{name}" + nth * 1000' if _KEY.search(name) and "INT" in kind else f'"{name}"'


def build_and_check() -> tuple[float, float, list[Model]]:
    """The CPU time that dbt's process, and so DuckDB, spends on building and on our queries, and the models."""
    with process.started("run", ["--quiet"], keeps_stdout=False) as dbt:
        pauses = dbt.pauses()
        _, project = next(pauses)
        moments = [cpu_of(dbt.pid)]
        movement = Movement(project, dbt)
        moments.append(cpu_of(dbt.pid))
        _, project = next(pauses)
        moments.append(cpu_of(dbt.pid))
        check = Check(project, dbt, lawfile.load(Path(lawfile.NAME)), Occasion(is_fresh=True), movement)
        if broken := [checked.name for checked in check.run() if checked.status == "broken"]:
            click.echo(f"The check includes explaining what broke: {', '.join(broken)}")
        moments.append(cpu_of(dbt.pid))
    marking, building, checking = (end - start for start, end in pairwise(moments))
    return building, marking + checking, [model for model in check.models.values() if model.sql]


def derivation(models: list[Model], file: Path) -> tuple[float, float]:
    """CPU time for 500 models, each with a text of its own: at first, and from the cache."""
    many = {
        str(n): msgspec.structs.replace(model := models[n % len(models)], sql=f"-- {n}\n{model.sql}")
        for n in range(MODELS)
    }
    times = [time.process_time()]
    for _ in range(2):
        cache.derived(many, file)
        times.append(time.process_time())
    return times[1] - times[0], times[2] - times[1]


@click.command()
@click.argument("project", type=click.Path(exists=True, file_okay=False, path_type=Path), default=EXAMPLE)
@click.option("--rows", default=10_000_000, show_default=True, help="About how many rows the seeds grow to.")
def main(project: Path, rows: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(project, Path(scratch, "project"), copy_function=shutil.copyfile))
        for path in (folder, *folder.rglob("*/")):
            path.chmod(0o755)
        os.chdir(folder)
        os.environ.update(TALLYSTICK_URL=f"{scratch}/ledger", XDG_CACHE_HOME=scratch, DO_NOT_TRACK="1")
        run("dbt", "seed")
        (file,) = folder.glob("*.duckdb")
        seeds = seeds_of(file)
        run("dbt", "run")
        run(TALLYSTICK, "dbt", "accept")
        small_build, small_check, models = build_and_check()
        cold, cached = derivation(models, Path(scratch, "laws"))
        click.echo(f"Deriving {MODELS} models: {cold:.1f} s (target {MOST_SECONDS}), and {cached:.2f} s from the cache")
        grown = multiply(file, seeds, rows // multiply(file, seeds, 1))
        large_build, large_check, _ = build_and_check()
    build, check = large_build - small_build, large_check - small_check
    click.echo(f"On the seeds, in dbt's process: build {small_build:.1f} s, check {small_check:.1f} s")
    click.echo(f"More on {grown:,} rows: build {build:.1f} s, check {check:.1f} s")
    click.echo(f"Warehouse CPU, check over build: {check / build:.2f} (target {MOST_RATIO})")


if __name__ == "__main__":
    main()
