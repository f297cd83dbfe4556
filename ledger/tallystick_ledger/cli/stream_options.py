"""The options that make `reconcile` an audit of a stream."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from tallystick_ledger.cli import options

F = TypeVar("F", bound=Callable[..., Any])

_OF_A_SERVICE = ("from_now", "max_lag", "port")
_NAMES = ("group", "position", "latest", "duplicates", "again", "follow", *_OF_A_SERVICE)


def span(context: click.Context, parameter: click.Parameter, text: str | None) -> dict[str, Any] | None:
    """The callback of an option that takes LANE:FROM-TO, with the last offset included."""
    if text is None:
        return None
    match = re.fullmatch(r"(.+):([0-9]{1,18})-([0-9]{1,18})", text)
    if not match or int(match[2]) > int(match[3]):
        raise click.BadParameter("give a lane, and the first and last offset, as in 2:41000-41299.")
    return {"lane": match[1], "from": int(match[2]), "to": int(match[3]) + 1}


def _ranges(context: click.Context, parameter: click.Parameter, texts: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Several of one lane become one."""
    found: dict[str, tuple[int, int]] = {}
    for one in filter(None, (span(context, parameter, text) for text in texts)):
        start, end = found.get(one["lane"], (one["from"], 0))
        found[one["lane"]] = min(start, one["from"]), max(end, one["to"])
    return found


_OPTIONS = [
    click.option("--group", help="Of a topic: judge only what this consumer group has committed past."),
    click.option("--position", metavar="COLUMNS", help="The target's columns for a row's partition and offset."),
    click.option("--latest", is_flag=True, help="The target keeps the last record of each key."),
    click.option("--duplicates", type=click.Choice(["allow", "forbid"]), help="Of a record.  [default: forbid]"),
    click.option("--again", multiple=True, callback=_ranges, metavar="LANE:FROM-TO", help="Recount these offsets."),
    click.option("--follow", is_flag=True, help="Keep auditing the topic, from where the ledger has it."),
    click.option("--from-now", is_flag=True, help="Start a lane that was never audited at the group's commit."),
    click.option(
        "--max-lag", callback=options.seconds, metavar="TIME", help="Alert if the audit falls this far behind."
    ),
    click.option("--port", type=click.IntRange(1, 65535), help="Serve /metrics on this port."),
    click.option("--host", default="127.0.0.1", show_default=True, metavar="ADDRESS", help="The address for --port."),
]


def stream_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def is_an_audit(source: str, given: Mapping[str, Any]) -> bool:
    named = {name: f"--{name.replace('_', '-')}" for name in _NAMES if given[name]}
    if named and not source.startswith("kafka://"):
        raise click.UsageError(f"{next(iter(named.values()))} needs a topic as the source, as in kafka://host:9092#t.")
    if not given["follow"] and (stray := [named[name] for name in _OF_A_SERVICE if name in named]):
        raise click.UsageError(f"{stray[0]} goes with --follow.")
    if given["follow"] and given["again"]:
        raise click.UsageError("--again recounts once. Run it beside the service, without --follow.")
    if given["follow"] and not (given["group"] or given["settle"]):
        raise click.UsageError("To tell lag from loss, --follow needs the copier's --group, or else --settle.")
    if named and given["partition"]:
        raise click.UsageError("A stream has lanes, so it takes no --partition.")
    return bool(named)
