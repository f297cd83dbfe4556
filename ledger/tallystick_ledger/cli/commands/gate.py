"""`tallystick gate`"""

import time

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.formatting import printable
from tallystick_ledger.queries import gate

_POLL_SECONDS = 0.5
_FOLD_SECONDS = 10
_REASONS_SHOWN = 10
_HEADLINES = {0: ("Pass", "green"), 1: ("Stop", "red"), 3: ("Not known", "yellow")}


@click.command()
@click.argument("run", required=False)
@click.option("--dataset", help="Judge this dataset's current content in place of a run.")
@click.option("--partition", help="Only this partition of it.  [default: all]")
@click.option("--wait", type=click.FloatRange(0), default=0, metavar="SECONDS", help="Wait this long for the seal.")
@click.option(
    "--allow-unchecked", is_flag=True, help="Pass what is sealed and has no failure, though not all was checked."
)
@options.url
def command(
    run: str | None, dataset: str | None, partition: str | None, wait: float, allow_unchecked: bool, url: str | None
) -> int:
    """Say by the exit status whether it is safe to go on.

    \b
    0  sealed, succeeded and balanced
    1  a bad outcome, a gap, a suspect version or a failed check
    2  the question could not be asked
    3  not sealed yet, unchecked, or the ledger is behind
    """
    if (run is None) == (dataset is None) or (partition and not dataset):
        raise click.UsageError("Give either RUN, or --dataset with an optional --partition.")
    deadline = time.monotonic() + wait
    while True:
        with opened(url) as ledger:
            if behind := ledger.await_fold(max(deadline - time.monotonic(), _FOLD_SECONDS)):
                objections = [gate.Objection(gate.Kind.OPEN, f"some events may not have been checked yet. {behind}")]
            else:
                objections = gate.of_dataset(ledger, dataset, partition) if dataset else gate.of_run(ledger, run or "")
        status = gate.exit_status(objections, allow_unchecked=allow_unchecked)
        left = deadline - time.monotonic()
        if status != 3 or left <= 0 or all(objection.kind is not gate.Kind.OPEN for objection in objections):
            break
        time.sleep(min(_POLL_SECONDS, left))
    headline, colour = _HEADLINES[status]
    click.echo(click.style(headline, fg=colour, bold=True) + printable(f": {dataset or run}"))
    for objection in sorted(objections, key=lambda o: list(gate.Kind).index(o.kind))[:_REASONS_SHOWN]:
        click.echo(f"  {printable(objection.text)}")
    return status
