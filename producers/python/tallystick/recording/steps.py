"""What a checkpoint says of the step that led to it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypedDict, get_args

from tallystick import wire
from tallystick.measuring.catalog import FUNCTIONS
from tallystick.measuring.groups import By, columns_in, key_of
from tallystick.measuring.names import parse
from tallystick.wire import Amount, Event, Label, Partition
from tallystick_schemas import partitions, spans
from tallystick_schemas.figures.balance import Expect, Rule
from tallystick_schemas.figures.measures import Figures, Groups
from tallystick_schemas.run_checks import records
from tallystick_schemas.suggestions import did_you_mean


class Recorded(Protocol):
    """A checkpoint, or what stands for some: a tracked frame, or chunks."""

    def _as_reference(self) -> Sequence[Any]: ...


Reference: TypeAlias = Recorded | str
ROLES: tuple[records.Role, ...] = get_args(records.Role)


class Step(TypedDict, total=False):
    after: "Reference | Iterable[Reference] | None"
    """The checkpoints whose sum this one must equal. Default: the one that the frame came from."""
    plus: "Reference | Iterable[Reference] | None"
    """Checkpoints of rows that were split off, which are added to this one."""
    expect: Expect | None
    """`same` (default), `subset` after a filter, or `any` for something new."""
    keeps: str | Iterable[str] | None
    """The only measures that the step keeps, as in an aggregation."""
    renames: Mapping[str, str] | None
    """Columns or measures, old name to new."""
    tolerance: Amount | Mapping[str, Amount] | None
    """An amount or a percentage, for all measures or by measure."""
    reads: str | None
    writes: str | None
    appends: str | None
    deletes: str | None
    partition: Partition | None
    by: By
    """Columns. The measures are taken and judged for each group of rows too."""
    partition_by: By
    """Columns whose groups are the partitions read or written."""
    version: Label | None
    shard: int | None
    shards: int | None
    info: Mapping[str, Any] | None
    span: Mapping[str, Any] | None
    """With `reads` or `appends`: {"lane": …, "from": …, "to": …}. `tallystick.stream` sends these for a consumer."""


def fields_of(step: Step) -> Event:
    """The step's part of the event, apart from `after`, `plus` and `renames`, which depend on the run."""
    _refuse_unknown(step)
    options: dict[str, Any] = wire.given(**step)
    fields: Event = {role: wire.name(role, options[role]) for role in ROLES if role in options}
    if len(fields) > 1:
        raise ValueError(f"A checkpoint takes only one of {' and '.join(fields)}. Take a checkpoint for each.")
    if options.get("expect", "same") not in get_args(Expect):
        raise ValueError(f"expect must be 'same', 'subset' or 'any', not {options['expect']!r}")
    keeps, tolerance = options.get("keeps"), options.get("tolerance")
    labels = {field: wire.label(field, options[field]) for field in ("partition", "version") if field in options}
    partition_by = list(columns_in(options.get("partition_by"))) or None
    partitions.refuse_shared_keys(labels.get("partition"), partition_by)
    return (
        fields
        | labels
        | _shard(options.get("shard"), options.get("shards"))
        | wire.given(
            span=_span(options) if "span" in options else None,
            expect=options.get("expect"),
            partition_by=partition_by,
            keeps=None if keeps is None else [wire.name("keeps", name) for name in listed(keeps)],
            tolerance=None if tolerance is None else _tolerance(tolerance),
            info=wire.as_json(dict(options["info"])) if options.get("info") else None,
        )
    )


def grouping(step: Step) -> tuple[str, ...]:
    return columns_in(step.get("partition_by"), step.get("by"))


def group_fields(groups: Groups | None) -> Event:
    if groups is None:
        return {}
    rows = (groups.rows or {}).items()
    spelled = [wire.given(key=key, measures=row.measures, rounding=row.rounding) for key, row in rows]
    return {"by": groups.by, "groups": spelled}


def rule_of(event: Event) -> Rule:
    return Rule(event.get("expect") or "same", event.get("keeps"), event.get("renames"), event.get("tolerance"))


def step_of(event: Event) -> records.Step:
    """A checkpoint event, as the ledger reads it."""
    groups = None
    if by := event.get("by") or event.get("partition_by"):
        groups = Groups(by, {key_of(group["key"]): _figures_in(group) for group in event["groups"]})
    role = next((role for role in ROLES if role in event), None)
    return records.Step(
        event["name"],
        event.get("frame", "main"),
        _figures_in(event, groups),
        rule_of(event),
        event.get("after"),
        event.get("plus"),
        role,
        event[role] if role else None,
        event.get("partition"),
        event.get("version"),
        event.get("shard"),
        event.get("shards"),
        event.get("partition_by"),
    )


def _figures_in(part: Event, groups: Groups | None = None) -> Figures:
    measures = {name: str(value) for name, value in part["measures"].items()}
    return Figures(measures, part.get("rounding"), None, part.get("unread"), groups)


def whole_measures(renames: Mapping[str, str]) -> dict[str, str]:
    """Those that name a measure on both sides, such as `count` to `sum(n)` after a GROUP BY."""
    return {old: new for old, new in renames.items() if all(name == "count" or "(" in name for name in (old, new))}


def listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def renamed_measures(measures: Iterable[str], renames: Mapping[str, str]) -> dict[str, str]:
    """Old name to new, for renames of whole measures and of the columns in them."""
    found = {}
    for name in measures:
        if name in renames and name != "count":
            found[name] = wire.name("renames", renames[name])
        elif name.endswith(")") and name.partition("(")[0] in FUNCTIONS:
            found[name] = parse(name).renamed(renames).name
    return {old: new for old, new in found.items() if old != new}


def _tolerance(tolerance: Amount | Mapping[str, Amount]) -> dict[str, str] | str:
    if isinstance(tolerance, Mapping):
        return {wire.name("tolerance", name): wire.allowance(amount) for name, amount in tolerance.items()}
    return wire.allowance(tolerance)


def _span(options: Mapping[str, Any]) -> Event:
    span: Event = wire.as_json(dict(options["span"]))
    start, end = span.get("from"), span.get("to")
    if (
        type(start) is not int
        or type(end) is not int
        or not 0 <= start <= end <= (start // spans.GRID + 1) * spans.GRID
    ):
        raise ValueError(
            f"A span needs offsets from and to, cut at every multiple of {spans.GRID}; got {start!r}, {end!r}"
        )
    if options.keys().isdisjoint(("reads", "appends")) or any(map(options.get, spans.NOT_WITH_A_SPAN)):
        raise ValueError(f"A span goes with reads or appends, and with none of: {', '.join(spans.NOT_WITH_A_SPAN)}")
    return span | {"lane": wire.name("span.lane", span.get("lane"))}


def _shard(shard: object, shards: object) -> dict[str, Any]:
    if shard is None and shards is None:
        return {}
    if type(shard) is not int or type(shards) is not int or not 1 <= shard <= shards:
        raise ValueError(f"shard and shards go together, and shard counts from 1; got {shard!r} of {shards!r}")
    return {"shard": shard, "shards": shards}


def _refuse_unknown(step: Step) -> None:
    for option in step.keys() - Step.__optional_keys__:
        raise TypeError(f"A checkpoint has no option {option!r}.{did_you_mean(option, Step.__optional_keys__)}")
