"""`tallystick checkpoint`"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import click

from tallystick_ledger.cli import options, stream_options
from tallystick_ledger.cli.file_options import (
    file_options,
    group_options,
    key_options,
    named_groups,
    named_key,
    named_table,
    note,
    reading_options,
    table_options,
    trailer_options,
)
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import printable

if TYPE_CHECKING:
    from tallystick.measuring.reading import Reading

_FOLD_SECONDS = 30
_COMPARISONS = ("after", "plus", "expect", "keeps", "renames", "tolerance", "reads")


class _Checkpoint(NamedTuple):
    name: str
    frame: str
    reading: "Reading"
    step: Any


@click.command()
@click.argument("name")
@click.argument("figures", metavar="[MEASURE=VALUE]...", nargs=-1)
@click.option("--file", "names", multiple=True, metavar="LOCATION", help="Measure these files, or this table.")
@click.option(
    "--from-csv",
    type=click.File("rb"),
    metavar="FILE",
    help="A header of measures and one row, or with --by a row for each group. - is standard input.",
)
@click.option("--run", envvar="TALLYSTICK_RUN", show_envvar=True, help="The run to join.  [default: a run of its own]")
@click.option("--job", help="The job, where no `tallystick exec` has named it.")
@click.option("--frame", default="main", show_default=True)
@click.option("--after", multiple=True, metavar="NAME", help="It must equal the sum of these.  [default: the last one]")
@click.option("--plus", multiple=True, metavar="NAME", help="Rows that were split off.")
@click.option("--expect", type=click.Choice(["same", "subset", "any"]))
@click.option("--keeps", multiple=True, metavar="MEASURE", help="The only measures that the step keeps.")
@click.option("--renames", "--rename", multiple=True, metavar="OLD=NEW", help="Of a measure, or of a column of --by.")
@click.option("--tolerance", multiple=True, metavar="[MEASURE=]AMOUNT", help="Such as 0.01 or 0.1%.")
@click.option("--reads", metavar="DATASET")
@click.option("--writes", metavar="DATASET")
@click.option("--appends", metavar="DATASET")
@click.option("--deletes", metavar="DATASET", help="These rows were taken out of it.")
@click.option("--partition")
@click.option("--version")
@click.option("--shard", type=int)
@click.option("--shards", type=int)
@click.option("--span", callback=stream_options.span, metavar="LANE:FROM-TO", help="These offsets of a stream.")
@click.option("--info", multiple=True, metavar="KEY=VALUE")
@click.option(
    "--on-mismatch",
    type=click.Choice(["alert", "warn", "fail"]),
    default="alert",
    show_default=True,
    help="The ledger always alerts. warn also prints what failed, and fail then exits 1.",
)
@file_options
@trailer_options
@group_options
@key_options
@table_options
@options.url
def command(name: str, run: str | None, job: str | None, frame: str, url: str | None, **given: Any) -> int:
    """Send one checkpoint, from figures such as count=10, from --file, or from --from-csv.

    Like the SDK, it succeeds with the ledger down, and its event waits for `tallystick flush`.
    With --on-mismatch fail it asks the ledger, and exits 1 if a check failed, or 3 if no answer comes.
    """
    import tallystick
    from tallystick import runs, wire
    from tallystick.recording import steps

    try:
        step = _step(given)
        steps.fields_of(step)  # A mistake must not leave a failed run behind.
        wire.name("name", name), wire.name("frame", frame)
        reading, trailer = _reading(given["figures"], given["names"], given["from_csv"], given)
        with tallystick.join(run, url=url, job=job) if run else tallystick.run(job or name, url=url) as joined:
            both = _with_trailer(_Checkpoint(name, frame, reading, step), trailer)
            sent = [runs.send_reading(joined, *one) for one in both]
    except ValueError as error:
        raise LedgerError(str(error)) from None
    if given["on_mismatch"] == "alert":
        return 0
    status = max(_report_checks(url, joined.id, one.id) for one in sent)
    return status if given["on_mismatch"] == "fail" else 0


def _report_checks(url: str | None, run: str, event_id: str) -> int:
    """Only the ledger has the figures that other commands sent."""
    from tallystick_ledger.cli.connect import opened
    from tallystick_ledger.queries import runs
    from tallystick_schemas.figures.groups import subject

    checks = None
    try:
        with opened(url) as ledger:
            if (trouble := ledger.await_fold(_FOLD_SECONDS)) is None:
                checks = runs.checks_of_checkpoint(ledger, run, event_id)
    except LedgerError as error:
        trouble = str(error)
    if checks is None:
        click.echo(printable(f"Not known: {trouble or 'the checkpoint has not reached the ledger.'}"), err=True)
        return 3
    for check in checks:
        where = f"{subject(check['measure'], check['group'])} at {check['checkpoint']}"
        if check["ok"] is False:
            figures = f"{check['actual']}, against {check['expected']} ({check['against']})"
            click.echo(printable(f"Mismatch: {where} is {figures}"), err=True)
        elif check["ok"] is None:
            note(f"{where} is unchecked: {check['reason']}")
    return int(any(check["ok"] is False for check in checks))


def _with_trailer(rows: _Checkpoint, stated: "Reading | None") -> list[_Checkpoint]:
    """The trailer comes just before the rows. If the step says what those follow, it comes after them, aside."""
    if stated is None:
        return [rows]
    trailer = _Checkpoint(f"{rows.name}.trailer", rows.frame, stated, {})
    if not any(map(rows.step.get, _COMPARISONS)):
        return [trailer, rows._replace(step=rows.step | {"after": [trailer.name]})]
    return [rows, trailer._replace(frame=trailer.name, step={"after": [rows.name], "keeps": list(stated.values)})]


def _reading(
    pairs: Sequence[str], names: Sequence[str], table: BinaryIO | None, given: dict[str, Any]
) -> "tuple[Reading, Reading | None]":
    """The checkpoint's figures, and those of its file's trailer."""
    from tallystick.measuring.catalog import known
    from tallystick.measuring.reading import Reading
    from tallystick.sources.files import figures
    from tallystick.sources.sql import answers

    measures = list(given["measures"])
    if names and measures:  # In `-m count 'sum(x)'`, the second measure arrives among the figures.
        measures += [pair for pair in pairs if pair == "count" or pair.endswith(")")]
        pairs = [pair for pair in pairs if pair not in measures]
    if not (pairs or names or table) or (measures and not names):
        raise click.UsageError("Give figures such as count=10, or --file FILE -m MEASURE, or --from-csv -.")
    if given["key"] and not names:
        raise click.UsageError("--key sketches a --file. For figures from SQL, give --key to `tallystick pushdown`.")
    how = reading_options(given)
    if how.has_trailer and (not names or given["shard"] is not None):
        raise click.UsageError("--trailer checks a --file that is no shard. For a shard, use `tallystick measure`.")
    trailer, by, stated_here = None, named_groups(given), figures.from_pairs(pairs)
    if by and table and not names:
        added, groups = figures.groups_from_csv(table.read(), by)
        return Reading.given(added | stated_here).with_groups(by, groups), None
    if by and not names:
        raise click.UsageError("Groups come from --file, or from --from-csv with a row for each group.")
    parts = [Reading.given(stated_here)]
    if table:
        parts.append(answers.reading(figures.from_csv(table.read())))
    if located := names and named_table(names, given):
        parts.append(located.measure(known(measures or ["count"]), named_key(given), by))
    elif names:
        from tallystick.sources.files import measuring

        with measuring.opened(names, how, note) as files:
            wanted, key = known(measures or ["count"]), named_key(given)
            if how.has_trailer:
                measured, stated = files.with_trailer(wanted, given["trailer_fields"], key, by)
                trailer = Reading.given(stated.measures)
            else:
                measured = files.measure(wanted, key, by)
        parts.append(measured)
    values = [pair for part in parts for pair in part.values.items()]
    if len(dict(values)) < len(values):
        raise LedgerError("A measure is given twice, from different sources. Give it once.")
    sketch = next((part.sketch for part in parts if part.sketch), None)
    totals = {measure: total for part in parts for measure, total in part.totals.items()}
    return Reading(dict(values), totals, sketch, by, parts[-1].groups), trailer


def _step(given: dict[str, Any]) -> Any:
    from tallystick.recording.steps import ROLES, whole_measures

    of_data = (*ROLES, "partition", "partition_by", "version", "shard", "shards", "span")
    plain = ("after", "plus", "expect", "keeps", "by", *of_data)
    step = {field: given[field] for field in plain if given[field] not in (None, ())}
    for field in ("renames", "info"):
        step[field] = _pairs(field, given[field])
    whole = whole_measures(step["renames"])
    if not all(old in whole or new in named_groups(given) for old, new in step["renames"].items()):
        raise click.BadParameter("name whole measures, as in 'sum(amt)=sum(amount)'.", param_hint="--renames")
    if len(given["tolerance"]) == 1 and "=" not in given["tolerance"][0]:
        step["tolerance"] = given["tolerance"][0]
    elif given["tolerance"]:
        step["tolerance"] = _pairs("tolerance", given["tolerance"])
    return step


def _pairs(option: str, texts: Sequence[str]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise click.BadParameter("each must be two parts joined by =.", param_hint=f"--{option}")
    return dict(text.split("=", 1) for text in texts)
