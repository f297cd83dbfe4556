"""`tallystick atum`"""

import json
from pathlib import Path
from typing import Any

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.cli.file_options import note
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.queries import lookup
from tallystick_ledger.queries.atum.info_file import document
from tallystick_ledger.store.files import write_atomically

_EVENTS = "select id, time, body from events where run = ? and type = 'checkpoint' order by time, seq"


@click.command()
@click.argument("name", metavar="RUN")
@click.option(
    "--out", type=click.Path(path_type=Path), help="A file, or the folder to put _INFO in.  [default: standard output]"
)
@click.option("--frame", help="Needed when the run has several.")
@click.option(
    "--checkpoint",
    metavar="NAME",
    help="The one that describes the data.  [default: the frame's last write, or its last]",
)
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Metadata, such as country=ZA.")
@options.url
def command(
    name: str, out: Path | None, frame: str | None, checkpoint: str | None, settings: tuple[str, ...], url: str | None
) -> None:
    """Write a run as an Atum _INFO file, for the programs that read one.

    The start of an id is enough, and a job's name means its latest run.
    """
    from tallystick_ledger.queries.atum import chain
    from tallystick_schemas import canonical

    if not all("=" in setting for setting in settings):
        raise click.BadParameter("each must be KEY=VALUE.", param_hint="--set")
    with opened(url) as ledger:
        run = lookup.run_named(ledger, name) or lookup.run_meant(ledger, name)
        if run is None:
            raise LedgerError(f"The ledger has no run or job {name!r}. `tallystick runs` lists them.")
        rows = ledger.rows(_EVENTS, [run["run"]])
    if run["outcome"] not in (None, "succeeded") or run["verdict"] == "unbalanced":
        note(f"the run is {run['outcome'] or run['status']} and {run['verdict']}, which an _INFO file cannot say.")
    events = [canonical.loads(body.encode())[0] | {"id": id, "time": time} for id, time, body in rows]
    facts: dict[str, Any] = canonical.loads((run["info"] or "{}").encode())[0]
    overrides = dict(setting.split("=", 1) for setting in settings)
    content = document(run, facts, overrides, chain.leading_to(events, frame, checkpoint), note)
    text = json.dumps(content, indent=2, ensure_ascii=False, default=str)
    if out is None:
        click.echo(text)
        return
    write_atomically(out / "_INFO" if out.is_dir() else out, f"{text}\n".encode())
