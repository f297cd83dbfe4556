"""Workflow engines. To add one, write its module and list it here."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tallystick_ledger.notify.outbox import Sender
    from tallystick_ledger.workflows.overrides import Server, Settings
    from tallystick_ledger.workflows.schedule.output import Output
    from tallystick_ledger.workflows.schedule.workflow import Workflow

NAMES = ("airflow", "azkaban", "dagster")


class Engine(NamedTuple):
    modes: tuple[str, ...]
    """The values of `by` that it can write."""
    render: Callable[["Workflow"], "Output"]
    starter: Callable[["Server", "Settings"], "Sender"] | None = None
    """If the server can trigger a job there."""
    deploy: Callable[["Server", "Workflow", "Output"], list[str]] | None = None
    """If the output can be uploaded. It returns what it did."""


def engine(name: str) -> Engine:
    # Loaded late, as `--help` needs only the names.
    from tallystick_ledger.workflows.schedule.engines import airflow, azkaban, dagster

    return {
        "airflow": Engine(airflow.MODES, airflow.render, airflow.starter),
        "azkaban": Engine(azkaban.MODES, azkaban.render, azkaban.starter, azkaban.deploy),
        "dagster": Engine(dagster.MODES, dagster.render),
    }[name]
