"""`tallystick dbt`"""

import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any

import click

from tallystick_ledger.cli import options, sending
from tallystick_ledger.cli.output import print_rows
from tallystick_ledger.client.connection import target_of
from tallystick_ledger.dbt import accepting, lawfile, process, recording, report
from tallystick_ledger.dbt.checking import Check, Checked
from tallystick_ledger.dbt.laws.inquiry import Occasion
from tallystick_ledger.dbt.movement import Movement
from tallystick_ledger.dbt.project import Project
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import counted, printable
from tallystick_schemas import canonical

_PASSING_ON = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
_NO_PLUGIN = (
    "dbt did not load Tallystick's plugin, so nothing was checked. That needs dbt-core 1.8 or later, "
    "run on this machine and not in a container of its own."
)
_PARTIAL = "A build from --empty or --sample shows nothing about the real data."
_EVENTS_AT_ONCE = 50

_arguments = click.argument("arguments", metavar="[DBT'S ARGUMENTS]...", nargs=-1, type=click.UNPROCESSED)
_no_keys = click.option("--no-keys", is_flag=True, help="Leave example keys out of messages.")


@click.group()
def command() -> None:
    """Check that each dbt model conserves what its SQL says it must.

    The dbt on PATH does the work, with your arguments, target and credentials. The project needs no change.
    """


def _checking(name: str) -> Callable[[Callable[..., int]], click.Command]:
    def decorate(function: Callable[..., int]) -> click.Command:
        formats = click.Choice(["table", "json", "csv", "markdown"])
        for add in (
            options.url,
            click.option("--format", "output_format", type=formats, default="table", show_default=True),
            click.option("--thorough", is_flag=True, help="Probe every join, even if a total vouches for it."),
            _no_keys,
            _arguments,
        ):
            function = add(function)
        return command.command(name, context_settings=_PASSING_ON)(function)

    return decorate


@_checking("build")
def build(**given: Any) -> int:
    """Run `dbt build`, then check what it built.

    The exit status is dbt's if that failed, else 1 for a broken law, else 0.
    """
    return _check("build", **given)


@_checking("run")
def run(**given: Any) -> int:
    """Run `dbt run`, then check what it built.

    The exit status is dbt's if that failed, else 1 for a broken law, else 0.
    """
    return _check("run", **given)


@_checking("check")
def check(**given: Any) -> int:
    """Check what is in the warehouse now. Exit 1 for a broken law.

    It takes the arguments of `dbt compile`. Give the target and vars that the build had.
    """
    return _check("check", **given)


@command.command(context_settings=_PASSING_ON)
@click.argument("arguments", metavar="[MODEL]... [DBT'S ARGUMENTS]...", nargs=-1, type=click.UNPROCESSED)
@click.option("--url", hidden=True, expose_value=False)
def accept(arguments: tuple[str, ...]) -> int:
    """Write the laws that hold now to tallystick-laws.yml. From then on, they alert when they break.

    Review the file and commit it. Exit 1 if a model breaks a law that its SQL proves, which cannot be accepted.
    """
    models = list(takewhile(lambda argument: not argument.startswith("-"), arguments))
    passed = [*arguments[len(models) :], *(["--select", *models] if models else [])]
    path = process.project_folder(passed) / lawfile.NAME
    file = lawfile.load(path)
    _, project, found = _examine("compile", passed, file, Occasion(is_thorough=True, shows_keys=False), learning=True)
    if project is None:
        return 2
    if accepting.was_partial(process.target_folder(passed), project.target):
        raise LedgerError(f"{_PARTIAL} Nothing was accepted. Build in full first.")
    baselines, lines = accepting.baselines(project, file, found)
    lawfile.save(path, file.accepted | {project.target: baselines})
    taken = [baselines[checked.name] for checked in found if checked.name in baselines and checked.status != "broken"]
    laws = counted(sum(len(baseline.holds) for baseline in taken), "law")
    lines.append(
        f"Accepted {laws} of {counted(len(taken), 'model')} for the target {project.target}. Commit {lawfile.NAME}."
    )
    click.echo("\n".join(map(printable, lines)))
    return int(any(checked.status == "broken" for checked in found))


def _check(
    name: str, arguments: tuple[str, ...], no_keys: bool, thorough: bool, output_format: str, url: str | None
) -> int:
    # What can be refused is refused before a long build.
    target_of(url)
    file = lawfile.load(process.project_folder(arguments) / lawfile.NAME)
    occasion = Occasion(name != "check", thorough, file.example_keys and not no_keys)
    dbt_command = name if occasion.is_fresh else "compile"
    status, project, found = _examine(dbt_command, arguments, file, occasion, keeps_stdout=output_format == "table")
    if project is None:
        return status if occasion.is_fresh else 2
    if output_format in ("json", "csv"):
        print_rows(report.COLUMNS, list(report.rows(found)), output_format)
    else:
        click.echo("\n".join(report.markdown(found) if output_format == "markdown" else report.text(found)))
    if not file.records(project.target):
        click.echo(
            printable(f"Not recorded in the ledger, as the target {project.target} is not production."), err=True
        )
    elif found:
        try:
            _record(url, project, found, name, status)
        except LedgerError as error:
            if not status:
                raise
            click.echo(f"Error: {error}", err=True)
    return status or int(any(checked.status == "broken" for checked in found))


def _examine(
    dbt_command: str,
    arguments: Sequence[str],
    file: lawfile.LawFile,
    occasion: Occasion,
    *,
    keeps_stdout: bool = False,
    learning: bool = False,
) -> tuple[int, Project | None, list[Checked]]:
    """dbt's exit status and, if there was anything to check, what was found."""
    project, movement, found, warnings = None, None, [], []
    with process.started(dbt_command, arguments, keeps_stdout=keeps_stdout and occasion.is_fresh) as dbt:
        for moment, project in dbt.pauses():
            if project.is_partial:
                continue
            if moment == "before":
                movement = Movement(project, dbt)
            else:
                checking = Check(project, dbt, file, occasion, movement, learning=learning)
                found, warnings = checking.run(), checking.warnings
        status = dbt.finish()
    for warning in warnings:
        click.echo(printable(f"Warning: {warning}"), err=True)
    if project is None and not status:
        raise LedgerError(_NO_PLUGIN)
    if project and project.is_partial:
        click.echo(f"{_PARTIAL} Nothing was checked.", err=True)
        return status, None, []
    if project and not found and not occasion.is_fresh:
        raise LedgerError("No model was selected, so nothing was checked. `dbt ls` shows what a selector matches.")
    return status, project if found or not status else None, found


def _record(url: str | None, project: Project, found: list[Checked], name: str, status: int) -> None:
    now = datetime.now(UTC)
    run_id = f"dbt-{now:%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}"
    messages = [canonical.dumps(event) for event in recording.events(project, found, run_id, name, status, now)]
    with sending.sender(url) as submit:
        for start in range(0, len(messages), _EVENTS_AT_ONCE):
            for _, reason in submit(messages[start : start + _EVENTS_AT_ONCE]).rejected:
                raise LedgerError(f"The ledger refused a part of this check: {reason}")
