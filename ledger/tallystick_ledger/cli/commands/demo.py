"""`tallystick demo`"""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from tallystick_ledger.cli import output, run_view
from tallystick_ledger.cli.commands import gate
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.client import connection
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.queries import lookup, runs
from tallystick_ledger.workflows.plan import planner

_STORIES = {
    "load_orders": "A run that balances: every order is a refund or is loaded.",
    "load_payments": "Lost rows: payments with no amount fall between two filters.",
    "revenue_report": "A reader that disagrees with its writer: a join drops one country.",
    "export_orders": "A job that is killed, and never sends an end.",
}
_STOCK = ("load_stock", "shelve_stock", "stock_report")
_MONTH = ("receive_stores", "receive_sales", "build_stores", "build_sales", "build_report")
_QUERY = "select job, checkpoint, measure, expected, actual, difference from checks where not ok order by all"
_WAIT_SECONDS = 120
_MARK = "made-by-tallystick-demo"
_OWN_FOLDER = Path("~/.tallystick-demo")


@click.command()
@click.option("--url", metavar="FOLDER", help=f"Where to keep the demo's own ledger.  [default: {_OWN_FOLDER}]")
def command(url: str | None) -> None:
    """Run the example pipelines on made-up data, and show what was caught.

    It ignores TALLYSTICK_URL, so that it never writes to your real ledger.
    """
    folder = _empty_folder(url)
    tell(folder)
    _say_what_is_next(folder)


def tell(folder: Path) -> None:
    """A server may hold the folder, and have its events folded on Kafka."""
    with tempfile.TemporaryDirectory() as data:
        run_example("shop", data, folder)
        for number, (job, story) in enumerate(_STORIES.items(), start=1):
            heading(f"{number}. {story}")
            run_example(job, data, folder)
            with _caught_up(folder) as ledger:
                run = lookup.run_meant(ledger, job)
                if run is None:
                    raise LedgerError(f"The example {job} left no run in {folder}. Is the disk full?")
                lines = list(run_view.run_lines(runs.run_report(ledger, run), everything=False))
            click.echo("\n".join(lines))
        heading(f"{len(_STORIES) + 1}. A loss taints a report two jobs downstream, until it is repaired.")
        _tell_of_taint(data, folder)
        heading(f"{len(_STORIES) + 2}. Late rows, a duplicate, an identical file and new code: what must run again?")
        run_example("month.story", data, folder)
    with _caught_up(folder) as ledger:
        items = planner.plan(ledger, planner.Question(targets=["build_report"]))
    click.echo("$ tallystick plan --job build_report")
    output.print_rows(planner.COLUMNS[:3], [row[:3] for row in planner.rows(items)], "table")
    heading(f"{len(_STORIES) + 3}. All of it is SQL.")
    with opened(str(folder)) as ledger:
        result = ledger.query(_QUERY)
    click.echo(f'$ tallystick sql "{_QUERY}"')
    output.print_rows(result.columns, result.rows, "table")


def _tell_of_taint(data: str, folder: Path) -> None:
    asked = ["--dataset", "reports.stock"]
    for story, arguments in (
        ("The first of three jobs drops the items that have no aisle. The other two balance.", []),
        ("\nIts filter is mended, and all three run again.", ["mended"]),
    ):
        click.echo(story)
        run_example("stock", data, folder, *arguments)
        click.echo(f"$ tallystick gate {' '.join(asked)}")
        gate.command.main([*asked, "--wait", str(_WAIT_SECONDS), "--url", str(folder)], standalone_mode=False)


@contextmanager
def _caught_up(folder: Path) -> Iterator[connection.Connection]:
    with opened(str(folder)) as ledger:
        if behind := ledger.await_fold(_WAIT_SECONDS):
            raise LedgerError(behind)
        yield ledger


def run_example(name: str, data: str, folder: Path, *arguments: str) -> None:
    environment = {key: value for key, value in os.environ.items() if not key.startswith("TALLYSTICK_")}
    command = [sys.executable, "-m", f"tallystick_examples.{name}", data, *arguments]
    status = subprocess.run(command, env=environment | {"TALLYSTICK_URL": str(folder)}, check=False).returncode
    if status not in (0, -signal.SIGKILL):
        raise LedgerError(f"The example {name} failed with status {status}; its error is above.")


def _empty_folder(url: str | None) -> Path:
    """Start afresh, but remove nothing that an earlier demo did not make."""
    target = connection.target_of(url or _OWN_FOLDER.expanduser())
    if target.kind != "folder":
        raise click.UsageError("The demo keeps a ledger of its own. Give --url a folder.")
    folder = Path(target.address)
    if (folder / _MARK).exists():
        with opened(str(folder)) as ledger:
            strangers = ledger.query("select job from jobs where job not in ?", [[*_STORIES, *_STOCK, *_MONTH]]).rows
        if not strangers and not (folder / "server.json").exists():
            shutil.rmtree(folder)
    if not folder.exists():
        folder.mkdir(parents=True)
        (folder / _MARK).touch()
    return folder


def heading(text: str) -> None:
    click.echo("\n" + click.style(text, bold=True, underline=True) + "\n")


def _say_what_is_next(folder: Path) -> None:
    heading("What to type next")
    beside_python = Path(sys.executable).parent
    if shutil.which("tallystick") is None and (beside_python / "activate").exists():
        click.echo(f"  . {_short(beside_python / 'activate')}")
    click.echo(f"  export TALLYSTICK_URL={_short(folder)}")
    for line, meaning in (
        ("tallystick alerts", "what is firing"),
        ("tallystick show load_payments", "a run, as a statement"),
        ("tallystick lineage warehouse.orders", "what feeds it, and what it feeds"),
        ("tallystick serve", "the same in a browser, at http://127.0.0.1:8470"),
    ):
        click.echo(f"  {line:<38}# {meaning}")


def _short(path: Path) -> str:
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))
