"""`tallystick reconcile`"""

import re
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.file_options import file_options, group_options, note, reading_options
from tallystick_ledger.cli.stream_options import is_an_audit, stream_options

if TYPE_CHECKING:
    from tallystick.reconciling.terms import Terms

_STATUS = {"equal": 0, "different": 1, "unchecked": 3}
_RECORDS_IN_A_TABLE = 100


@click.command()
@click.argument("locations", metavar="SOURCE TARGET", nargs=-1)
@click.option("--key", multiple=True, metavar="COLUMN", help="What tells records apart.  [default: compare totals]")
@click.option("--columns", multiple=True, metavar="COLUMNS", help="Compare only these, and the key.")
@click.option("--ignore", multiple=True, metavar="COLUMNS", help="Leave these out.")
@click.option("--rename", multiple=True, metavar="OLD=NEW", help="A source's column, and its name in the target.")
@click.option("--where", metavar="SQL", help="A condition for both sides, in their own SQL.")
@click.option("--target-where", metavar="SQL", help="Another condition for the target.")
@group_options
@click.option("--round", multiple=True, metavar="COLUMN=PLACES", help="Compare it to this many decimal places.")
@click.option(
    "--time-precision",
    type=click.Choice(["s", "ms", "us"]),
    default="us",
    help="Compare times to this unit.  [default: us]",
)
@click.option("--trim", is_flag=True, help="Leave out blanks at the ends of text.")
@click.option("--empty-as-null", is_flag=True, help="Take empty text for null.")
@click.option(
    "--settle", callback=options.seconds, metavar="TIME", help="For a live source: wait this long, and look again."
)
@click.option("--in-database", is_flag=True, help="Keep the rows where they are. Only hashes and keys leave.")
@click.option("--values", is_flag=True, help="Show the values that differ. They are never stored.")
@click.option("--limit", type=click.IntRange(0), help="List at most this many.  [default: 100 in a table, else all]")
@click.option("--job", help="The name of the run's job.  [default: SOURCE -> TARGET]")
@click.option("--partition", help="Of the run and its datasets.  [default: the condition, if there is one]")
@click.option("--reads", metavar="DATASET", help="The source is a read of this dataset.")
@click.option("--writes", metavar="DATASET", help="The target is a version of this dataset.")
@click.option(
    "--key-mode",
    type=click.Choice(["hash", "int", "text"]),
    help="How the ledger keeps keys.  [default: int for one whole number, else hash]",
)
@click.option("--capacity", type=int, default=300, show_default=True, help="How many rows the ledger can name.")
@stream_options
@file_options
@click.option("--target-decimal", type=click.Choice([".", ","]), help="Another decimal mark for the target.")
@options.output_format
@options.url
def command(locations: Sequence[str], output_format: str, limit: int | None, **given: Any) -> int:
    """Compare a table with its copy, and name every record that differs.

    Each is a file, a folder, a Delta or Iceberg table, or a URL such as postgresql://host/db#schema.table.
    A topic is kafka://host:9092#payments, and with --group its consumer is audited.
    With no -m, it takes the count and a fingerprint of every column.

    Exit 0 if they are equal, 1 if not, and 3 if something could not be checked.
    """
    from tallystick.reconciling.run import Filing, reconciled
    from tallystick.sources import table
    from tallystick.sources.locations import location_of
    from tallystick_ledger.cli import reconcile_view
    from tallystick_ledger.cli.ticker import Ticker

    # In `-m count 'sum(x)'`, the second measure arrives among the locations.
    trailing = [text for text in locations[2:] if re.fullmatch(r"count|\w+\(.*\)", text)]
    if len(locations) - len(trailing) != 2:  # Click's own message would repeat a password.
        raise click.UsageError("Give two locations, the source and the target. Put a glob or a URL in quotes.")
    terms = _terms(given, [*given["measures"], *trailing])
    filing = Filing(given["url"], given["job"], given["partition"], given["reads"], given["writes"])
    marks = given["decimal"], given["target_decimal"] or given["decimal"]
    sides = [
        table.Table(location_of(text), options=reading_options(given)._replace(decimal=mark))
        for text, mark in zip(locations, marks, strict=False)
    ]
    limit = _RECORDS_IN_A_TABLE if limit is None and output_format == "table" else limit
    before = signal.signal(
        signal.SIGTERM, lambda number, frame: sys.exit(128 + number)
    )  # So that the rows are removed.
    try:
        if is_an_audit(locations[0], given):
            from tallystick_ledger.cli.stream_audit import audit

            return _STATUS[audit(locations, terms, given, limit, output_format)]
        with Ticker() as ticker, table.opened(sides, ticker.around(note), ticker.show) as sources:
            found = reconciled(sources, terms, filing, limit)
            ticker.stop()
            reconcile_view.show(found, terms, limit, output_format)
    finally:
        signal.signal(signal.SIGTERM, before)
    return _STATUS[found.verdict]


def _terms(given: dict[str, Any], measures: Sequence[str]) -> "Terms":
    from tallystick.measuring.catalog import known
    from tallystick.reconciling.terms import Leeway, Terms

    places = _pairs("--round", "amount=2", given["round"])
    if not all(map(str.isdecimal, places.values())):
        raise click.BadParameter("write it like amount=2.", param_hint="--round")
    leeway = Leeway(
        {name: int(count) for name, count in places.items()},
        given["time_precision"],
        given["trim"],
        given["empty_as_null"],
    )
    plain = "key key_mode capacity columns ignore by partition_by where target_where settle in_database values"
    return Terms(
        **{name: given[name] for name in plain.split() if given[name] != ()},
        measures=known(measures),
        rename=_pairs("--rename", "amt=amount", given["rename"]),
        leeway=leeway,
    )


def _pairs(option: str, example: str, texts: Sequence[str]) -> dict[str, str]:
    pairs = [text.rpartition("=") for text in texts]
    if not all(all(pair) for pair in pairs):
        raise click.BadParameter(f"write it like {example}.", param_hint=option)
    return {name: value for name, _, value in pairs}
