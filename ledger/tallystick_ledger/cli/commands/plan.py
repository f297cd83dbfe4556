"""`tallystick plan`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.cli.output import print_rows
from tallystick_ledger.client.connection import target_of
from tallystick_ledger.formatting import printable

if TYPE_CHECKING:
    from tallystick_ledger.workflows.plan.running import Runner

_LEFT_SHOWN = 20


@click.command()
@click.option("--if-changed", "changed", multiple=True, metavar="NAME", help="Take this job or dataset as changed.")
@click.option("--partition", help="With --if-changed: only this partition of it.")
@click.option("--job", "targets", multiple=True, help="Only this job, and what it waits for.")
@click.option("--new", is_flag=True, help="Also list partitions that have arrived and were never built.")
@click.option("--run", "carry_out", is_flag=True, help="Run it here, and plan again as results arrive.")
@click.option(
    "--overrides",
    "overrides_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Each job's command, and the jobs to skip.",
)
@click.option("--parallel", type=click.IntRange(1, 256), default=1, show_default=True, help="Runs at a time.")
@options.output_format
@options.url
def command(
    changed: tuple[str, ...],
    partition: str | None,
    targets: tuple[str, ...],
    new: bool,
    carry_out: bool,
    overrides_file: Path | None,
    parallel: int,
    output_format: str,
    url: str | None,
) -> int:
    """List each job and partition that must run again, in order, with the reason.

    With --run, exit 1 if anything is still to run afterwards.
    """
    from tallystick_ledger.workflows.plan import planner

    if partition is not None and not changed:
        raise click.UsageError("--partition says which partition of --if-changed is meant. Give both.")
    question = planner.Question(changed, partition, targets, new)
    if overrides_file is not None:
        from tallystick_ledger.workflows.overrides import Overrides
        from tallystick_ledger.workflows.plan.running import Runner

        overrides = Overrides.load(overrides_file)
        question = question._replace(is_skipped=lambda job: overrides.of(job).skip)
        url = url or overrides.settings.url
        if carry_out:
            return _carry_out(Runner(str(target_of(url)), overrides, question, parallel, _say))
    if carry_out:
        raise click.UsageError("--run takes each job's command from a file of yours. Give --overrides FILE.")
    with opened(url) as ledger:
        rows = planner.rows(planner.plan(ledger, question))
    if output_format != "table":
        print_rows(planner.COLUMNS, rows, output_format)
    elif rows:
        print_rows(("step", *planner.COLUMNS[:3]), [[row[4], *row[:3]] for row in rows], output_format)
    else:
        click.echo("Nothing must run again.")
    return 0


def _carry_out(runner: "Runner") -> int:
    from tallystick_ledger.workflows.plan.planner import why

    left = runner.run()
    spared = len(runner.planned - runner.ran.keys() - {item.unit for item in left})
    _say(f"Ran {runner.ran.total():,}" + (f", and {spared:,} more turned out to be current." if spared else "."))
    if left:
        _say(f"Still to run: {len(left):,}")
    for item in left[:_LEFT_SHOWN]:
        _say(f"  {item.unit}: {'; '.join(filter(None, [runner.stuck.get(item.unit), why(item)]))}")
    return 1 if left else 0


def _say(text: str) -> None:
    click.echo(printable(text))
