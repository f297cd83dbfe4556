"""How to read data files, for the commands that measure them."""

import codecs
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click

from tallystick_ledger.formatting import printable

if TYPE_CHECKING:
    from tallystick.measuring.keys import Key
    from tallystick.sources.files.options import Options
    from tallystick.sources.table import Table

Command = TypeVar("Command", bound=Callable[..., Any])


def _separator(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    value = "\t" if value in ("tab", "\\t") else value
    if value is not None and (len(value) != 1 or value in '"\r\n'):
        raise click.BadParameter("give one character, or the word tab.")
    return value


def _encoding(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    try:
        name = value and codecs.lookup(value).name
        "".encode(name or "utf-8")
    except LookupError:
        raise click.BadParameter(f"{value!r} is not a known encoding. Try utf-8, cp1250 or latin-1.") from None
    return "utf-8-sig" if name == "utf-8" else name


def _types(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if not values:
        return {}
    from tallystick.sources.files.untyped import Type

    types = {column: type for column, _, type in (value.rpartition("=") for value in values)}
    if "" in types or not set(types.values()) <= set(get_args(Type)):
        raise click.BadParameter(f"write COLUMN=TYPE, with one of: {', '.join(get_args(Type))}.")
    return types


_OPTIONS = [
    click.option(
        "-m",
        "--measure",
        "measures",
        multiple=True,
        metavar="MEASURE",
        help="Such as 'sum(amount)'. Repeat it for more.  [default: count]",
    ),
    click.option(
        "--separator", callback=_separator, metavar="CHAR", help="Of CSV fields.  [default: found from the file]"
    ),
    click.option("--no-header", is_flag=True, help="The CSV has no header. Its columns are column1, column2…"),
    click.option("--backslashes", is_flag=True, help="A backslash escapes a quote in the CSV, as Spark writes it."),
    click.option("--encoding", callback=_encoding, metavar="NAME", help="Of a CSV file that is not Unicode."),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark. With it, 1.234,50 or ($1,234.50) is a number.",
    ),
    click.option(
        "--null", "nulls", multiple=True, metavar="TEXT", help="Text that means null, besides an empty field."
    ),
    click.option("--text", "texts", multiple=True, metavar="COLUMN", help="It is text, whatever it looks like."),
    click.option(
        "--type",
        "types",
        multiple=True,
        callback=_types,
        metavar="COLUMN=TYPE",
        help="What a column held before it was written as text, such as float32, decimal or timestamp.",
    ),
    click.option(
        "--odd-rows",
        type=click.Choice(["keep", "skip"]),
        help="For CSV rows that are empty, repeat the header, start with 'Total', or are a trailer.",
    ),
]


_KEY_OPTIONS = [
    click.option("--key", multiple=True, metavar="COLUMN", help="Add a sketch, which can name records by this key."),
    click.option(
        "--key-mode",
        type=click.Choice(["hash", "int", "text"]),
        default="hash",
        show_default=True,
        help="With int or text, the ledger can show the keys themselves.",
    ),
    click.option("--capacity", type=int, default=300, show_default=True, help="How many rows the sketch can name."),
]


def trailer_options(command: Command) -> Command:
    command = click.option(
        "--trailer-fields",
        metavar="FIELDS",
        help="What the trailer holds, such as '_,count+2,sum(amount)*100'.  [default: the count, then each sum]",
    )(command)
    return click.option("--trailer", is_flag=True, help="Check a CSV file against its own last line.")(command)


def group_options(command: Command) -> Command:
    command = click.option(
        "--partition-by", multiple=True, metavar="COLUMN", help="The same, where each group is a partition."
    )(command)
    return click.option("--by", multiple=True, metavar="COLUMN", help="Take the measures for each group too.")(command)


def named_groups(given: dict[str, Any]) -> tuple[str, ...]:
    from tallystick.measuring.groups import columns_in

    return columns_in(given["partition_by"], given["by"])


def key_options(command: Command) -> Command:
    for option in reversed(_KEY_OPTIONS):
        command = option(command)
    return command


def named_key(given: dict[str, Any]) -> "Key | None":
    from tallystick.measuring.keys import Key

    return Key(*given["key"], mode=given["key_mode"], capacity=given["capacity"]) if given["key"] else None


def file_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def reading_options(given: dict[str, Any]) -> "Options":
    from tallystick.sources.files.options import CsvOptions, Options

    csv = CsvOptions(given["separator"], not given["no_header"], given["encoding"], given["backslashes"])
    types = dict.fromkeys(given["texts"], "text") | given["types"]
    has_trailer = bool(given.get("trailer") or given.get("trailer_fields"))
    return Options(csv, given["decimal"], given["odd_rows"], given["nulls"], types=types, has_trailer=has_trailer)


def table_options(command: Command) -> Command:
    command = click.option("--in-database", is_flag=True, help="Take fingerprints where the rows lie.")(command)
    return click.option("--where", metavar="SQL", help="Only the rows that meet this condition.")(command)


def named_table(names: Sequence[str], given: dict[str, Any]) -> "Table | None":
    """None for plain files, which are read as they are."""
    from tallystick.sources.locations import location_of
    from tallystick.sources.table import Table

    locations, options = [location_of(name) for name in names], reading_options(given)
    if not given["where"] and all(isinstance(location, str) for location in locations):
        return None
    if len(locations) > 1 or options.has_trailer or given.get("against"):
        raise click.UsageError(
            "A table, or a file with --where, is measured by itself, with no --trailer or --against."
        )
    return Table(locations[0], given["where"], given["in_database"], options, note)


def note(text: str) -> None:
    click.echo(f"Note: {printable(text)}", err=True)
