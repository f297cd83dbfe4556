"""`tallystick schedule`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.cli.output import print_rows
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import printable
from tallystick_ledger.workflows.schedule import engines

if TYPE_CHECKING:
    from tallystick_ledger.workflows.overrides import Overrides
    from tallystick_ledger.workflows.schedule.model import JobGraph, Note
    from tallystick_ledger.workflows.schedule.workflow import Workflow

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_NOTES_SHOWN = 30
_DIFF_LINES_SHOWN = 400


@click.command()
@click.argument("engine", type=click.Choice(engines.NAMES))
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="Where the file goes.")
@click.option("--overrides", "overrides_file", type=_FILE, metavar="FILE", help="YAML or TOML. It wins over lineage.")
@click.option("--edges", type=_FILE, multiple=True, metavar="FILE", help="Lines of `input -> output`, or CSV.")
@click.option(
    "--sql",
    "folders",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    metavar="DIR",
    help="A folder of SQL files, each a job.",
)
@click.option("--by", type=click.Choice(["time", "assets", "triggers"]), help="What starts a job.  [default: time]")
@click.option("--name", help="The workflow's name.  [default: tallystick]")
@click.option("--job-name", metavar="RULE", help="For a dataset with no known job.  [default: build_{dataset}]")
@click.option("--event-commands", is_flag=True, default=None, help="Trust the commands that came in events.")
@click.option("--check", is_flag=True, help="Write nothing. Exit 1, and show the difference, if the file has drifted.")
@click.option("--strict", is_flag=True, help="Write nothing, and exit 1, if there is a warning.")
@click.option("--explain", is_flag=True, help="Write nothing. List each edge, and why it exists.")
@click.option("--deploy", is_flag=True, help="Also upload it, to the server in the overrides file (Azkaban).")
@options.output_format
@options.url
def command(
    engine: str,
    out: Path | None,
    overrides_file: Path | None,
    edges: tuple[Path, ...],
    folders: tuple[Path, ...],
    check: bool,
    strict: bool,
    explain: bool,
    deploy: bool,
    output_format: str,
    url: str | None,
    **settings: Any,
) -> int:
    """Generate a workflow from lineage, in which writers run before their readers.

    With --edges or --sql, the ledger is read only if --url or TALLYSTICK_URL names one.
    """
    from tallystick_ledger.workflows.overrides import Overrides
    from tallystick_ledger.workflows.schedule import output
    from tallystick_ledger.workflows.schedule.workflow import arrange

    if check + explain + deploy > 1 or (out is None and not explain):
        raise click.UsageError("Give --out DIR, with at most one of --check and --deploy; or give --explain.")
    chosen, overrides = engines.engine(engine), Overrides.load(overrides_file, **settings)
    if overrides.settings.by not in chosen.modes:
        raise click.UsageError(f"{engine} cannot run jobs by {overrides.settings.by}. Use: {', '.join(chosen.modes)}.")
    if deploy and chosen.deploy is None:
        raise click.UsageError(f"{engine} takes no upload. Point --out at the folder that it reads.")
    server = _server(engine, overrides) if deploy else None
    if engine == "airflow" and overrides.settings.workdir is None and overrides_file and out:
        overrides.settings = overrides.settings.model_copy(update={"workdir": _way_up(out, overrides_file.parent)})
    workflow = arrange(_graph(url, edges, folders, overrides), overrides.settings)
    if explain or out is None:
        _explain(workflow, output_format)
        return 0
    generated = chosen.render(workflow)
    if _tell([*workflow.notes, *generated.notes]) and strict:
        click.echo("Nothing was written, because of --strict.", err=True)
        return 1
    if check:
        return _check(output.drift(generated, out), out / generated.name)
    is_new, graph = output.write(generated, out), workflow.graph
    size = (
        f"{_counted(len(graph.jobs), 'job')}, {_counted(sum(len(graph.upstream(job)) for job in graph.jobs), 'edge')}"
    )
    click.echo(printable(f"{'Wrote' if is_new else 'Unchanged:'} {out / generated.name} ({size})"))
    if server and chosen.deploy:
        click.echo("\n".join(map(printable, chosen.deploy(overrides.server(server), workflow, generated))))
    return 0


def _way_up(folder: Path, project: Path) -> str | None:
    """From a folder to the project that holds it. Such a path exists wherever the folder is copied to."""
    folder, project = folder.resolve(), project.resolve()
    return "/".join(".." for _ in folder.relative_to(project).parts) if project in folder.parents else None


def _graph(url: str | None, edges: tuple[Path, ...], folders: tuple[Path, ...], overrides: "Overrides") -> "JobGraph":
    from tallystick_ledger.workflows.schedule.graph import build
    from tallystick_ledger.workflows.schedule.sources import edges_file, ledger
    from tallystick_ledger.workflows.schedule.sources.facts import Facts

    facts = Facts()
    if url or not (edges or folders):
        with opened(url) as source:
            facts = ledger.facts_of(source, overrides.settings.recent)
    for path in edges:
        edges_file.add_edges(path, facts)
    for folder in folders:
        from tallystick_ledger.workflows.schedule.sources.scripts import add_scripts

        add_scripts(folder, overrides.settings.sql, facts)
    graph = build(facts, overrides)
    if not graph.jobs:
        raise LedgerError(
            "There is no job to schedule, so nothing was written. Check --url; send `job` or `dataset` events; "
            "or give --edges FILE or --sql DIR."
        )
    return graph


def _server(engine: str, overrides: "Overrides") -> str:
    from tallystick_ledger.notify.outbox.http import checked_url

    names = [name for name, server in overrides.settings.servers.items() if (server.kind or name) == engine]
    if len(names) != 1:
        raise click.UsageError(f"--deploy needs exactly one {engine} among the `servers` of the overrides file.")
    try:
        checked_url(overrides.server(names[0]).url)
    except ValueError as error:
        raise overrides.error(("servers", names[0], "url"), str(error)) from None
    return names[0]


def _explain(workflow: "Workflow", output_format: str) -> None:
    graph = workflow.graph
    _tell(graph.notes)
    links = [link for job in graph.jobs for link in graph.links[job]]
    rows = [[*link, *(source.value for source in graph.evidence(link))] for link in links]
    print_rows(["before", "after", "dataset", "write_known_from", "read_known_from"], rows, output_format)


def _tell(notes: list["Note"]) -> bool:
    """Return whether there was a warning. Every warning is shown."""
    others = [note.text for note in notes if not note.is_warning]
    more = [f"and {len(others) - _NOTES_SHOWN:,} more notes"] if len(others) > _NOTES_SHOWN else []
    warnings = [f"Warning: {note.text}" for note in notes if note.is_warning]
    for line in [*(f"Note: {text}" for text in others[:_NOTES_SHOWN]), *more, *warnings]:
        click.echo(printable(line), err=True)
    return bool(warnings)


def _check(difference: list[str], path: Path) -> int:
    if not difference:
        click.echo(printable(f"{path} agrees with the lineage."))
        return 0
    click.echo("\n".join(map(printable, difference[:_DIFF_LINES_SHOWN])))
    if len(difference) > _DIFF_LINES_SHOWN:
        click.echo(f"and {len(difference) - _DIFF_LINES_SHOWN:,} more lines")
    click.echo(printable(f"{path} has drifted from the lineage. Run this again without --check."), err=True)
    return 1


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
