"""What checking a dbt project costs: `python -m benchmarks.dbt [PROJECT]`, with dbt-duckdb's `dbt` on PATH.

The project, which is our example unless one is named, must build from its seeds into a DuckDB file. The peer is its
own build. Each command runs on the seeds and again on many copies of them, and the difference in CPU time is the
warehouse's, since all else that dbt and Tallystick do is the same at any size.
"""

import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import duckdb
import msgspec

from tallystick_ledger.dbt import cache, process
from tallystick_ledger.dbt.checking import Check
from tallystick_ledger.dbt.lawfile import LawFile
from tallystick_ledger.dbt.laws.inquiry import Occasion
from tallystick_ledger.dbt.laws.law import Model

EXAMPLE = Path(__file__).parents[1] / "examples" / "dbt"
TALLYSTICK = str(Path(sys.executable).with_name("tallystick"))
MODELS, MOST_SECONDS, MOST_RATIO = 500, 10, 0.5

_KEY = re.compile(r"(?:^|_)(?:id|sku)$")


def cpu_of(*command: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise click.ClickException(f"{' '.join(command)} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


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
        database.execute(f"create temp table keys as {' union '.join(keys)}")
        for seed in seeds:
            values = [_copied(name, kind) for name, kind in columns[seed].items()]
            database.execute(f"insert into {seed} select {', '.join(values)} from {seed}, range(1, {copies}) r(nth)")
        return sum(database.sql(f"select count(*) from {seed}").fetchall()[0][0] for seed in seeds)


def _copied(name: str, kind: str) -> str:
    if kind == "VARCHAR":
        return f'case when "{name}" in (from keys) then "{name}" || \'-\' || nth else "{name}" end'
    return f'"{name}" + nth * 1000' if _KEY.search(name) and "INT" in kind else f'"{name}"'


def build_and_check(repeats: int) -> tuple[float, float]:
    """The least CPU time of a bare build, and of one that is checked."""
    bare, checked = zip(
        *((cpu_of("dbt", "run"), cpu_of(TALLYSTICK, "dbt", "run")) for _ in range(repeats)), strict=True
    )
    return min(bare), min(checked)


def models_of_project() -> list[Model]:
    with process.started("compile", [], keeps_stdout=False) as dbt:
        for _, project in dbt.pauses():
            check = Check(project, dbt, LawFile(), Occasion())
            check.run()
    return [model for model in check.models.values() if model.sql]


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
@click.option("--repeats", default=2, show_default=True)
def main(project: Path, rows: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(project, Path(scratch, "project"), copy_function=shutil.copyfile))
        for path in (folder, *folder.rglob("*/")):
            path.chmod(0o755)
        os.chdir(folder)
        os.environ.update(TALLYSTICK_URL=f"{scratch}/ledger", XDG_CACHE_HOME=scratch, DO_NOT_TRACK="1")
        cpu_of("dbt", "seed")
        (file,) = folder.glob("*.duckdb")
        seeds = seeds_of(file)
        cpu_of("dbt", "run")
        cpu_of(TALLYSTICK, "dbt", "accept")
        cold, cached = derivation(models_of_project(), Path(scratch, "laws"))
        click.echo(f"Deriving {MODELS} models: {cold:.1f} s (target {MOST_SECONDS}), and {cached:.2f} s from the cache")

        small = build_and_check(repeats)
        grown = multiply(file, seeds, rows // multiply(file, seeds, 1))
        large = build_and_check(repeats)
    build = large[0] - small[0]
    check = large[1] - small[1] - build
    click.echo(f"On the seeds: dbt run {small[0]:.1f} s, and {small[1]:.1f} s with the check")
    click.echo(f"Warehouse CPU on {grown:,} rows: build {build:.1f} s, check {check:.1f} s")
    click.echo(f"Check over build: {check / build:.2f} (target {MOST_RATIO})")


if __name__ == "__main__":
    main()
