"""Starting jobs when their inputs are ready."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from tallystick_ledger.server.services import Services

OPTIONS = [
    click.option(
        "--triggers",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        metavar="FILE",
        help="An overrides file. Start each job that has a `trigger` there, when its inputs are ready and balanced.",
    )
]


def running(services: "Services", options: dict[str, Any]) -> AbstractContextManager[None]:
    if options.get("triggers") is None:
        return nullcontext()
    from tallystick_ledger.workflows.triggers import service

    return service.running(services, options["triggers"])
