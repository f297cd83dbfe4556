"""Atum's `_INFO` file. One file is one finished run, named by its hash."""

import re
from decimal import Decimal
from typing import Any, NamedTuple

from tallystick_schemas.figures import exact
from tallystick_schemas.figures.measures import kind_of
from tallystick_schemas.limits import Invalid, quoted

Document = dict[str, Any]

CONTROL_TYPES = {
    "count": "count",
    "distinct": "distinctCount",
    "sum": "aggregatedTotal",
    "abs_sum": "absAggregatedTotal",
    "trunc_sum": "aggregatedTruncTotal",
    "abs_trunc_sum": "absAggregatedTruncTotal",
    "crc32": "hashCrc32",
}
"""Our name for each of Atum's control types."""

_FUNCTIONS = {theirs.lower(): ours for ours, theirs in CONTROL_TYPES.items()}
_DATE = r"(0[1-9]|[12]\d|3[01])-(0[1-9]|1[0-2])-\d{4}"
_FORMATS = {
    "dd-MM-yyyy": re.compile(_DATE),
    "dd-MM-yyyy HH:mm:ss": re.compile(_DATE + r" \d\d:\d\d:\d\d( [+-]\d{4})?"),
}
# Atum sums float columns as doubles, in whatever order the rows come, and prints all 15 to 17 digits.
_PRINTED_DOUBLE = re.compile(r"-?(?=[\d.]{16,20}(E|$))\d+\.\d{7,}(E-?\d+)?")
_DOUBLE_ROUNDING = Decimal("1e-13")


class Control(NamedTuple):
    name: str
    measure: str
    value: str


class Stage(NamedTuple):
    order: int
    name: str
    controls: list[Control]
    info: Document


def has_shape(document: Document) -> bool:
    return "metadata" in document or "checkpoints" in document


def translate(document: Document, digest: bytes, warnings: list[str]) -> list[Document]:
    metadata = _metadata(document, warnings)
    job = "/".join(filter(None, (metadata["sourceApplication"], metadata["dataFilename"]))) or "atum"
    start = {"type": "start", "parent": document.get("runUniqueId"), "partition": metadata["informationDate"]}
    events = [{key: value for key, value in start.items() if value}, {"type": "info", "values": metadata}]
    previous: Stage | None = None
    for position, stage in enumerate(stages(document, warnings), start=1):
        events.append(_checkpoint(stage, previous, position))
        previous = stage
    events.append({"type": "end", "emitters": {"atum": len(events) + 1}})
    common = {"run": digest.hex(), "job": job, "emitter": "atum"}
    return [event | common | {"seq": seq} for seq, event in enumerate(events, start=1)]


def stages(document: Document, warnings: list[str]) -> list[Stage]:
    """The file's checkpoints by their `order`. Their times are not reliable enough to sort by."""
    found = [
        _stage(item, f"checkpoints.{index}", warnings)
        for index, item in enumerate(_objects(document, "checkpoints", "checkpoints"))
    ]
    found.sort(key=lambda stage: stage.order)
    names = {stage.name for stage in found}
    if "Raw" in names and "Source" not in names:
        warnings.append("checkpoints: there is a Raw stage and no Source stage, so nothing checks the extract")
    elif found and found[-1].order > len(found):
        warnings.append("checkpoints: the order numbers have a gap, so a stage seems to be missing")
    return found


def _metadata(document: Document, warnings: list[str]) -> Document:
    metadata = _field(document, "metadata", dict, "")
    for name in ("sourceApplication", "dataFilename", "informationDate"):
        _field(metadata, name, str, "metadata.")
    _field(metadata, "version", int, "metadata.")
    _check_format(metadata["informationDate"], "dd-MM-yyyy", "metadata.informationDate", warnings)
    extra = metadata.get("additionalInfo") or {}
    if isinstance(extra, list):
        warnings.append("metadata.additionalInfo: is a list, as in Atum's Kafka message and not in an _INFO file")
        pairs = _objects(metadata, "additionalInfo", "metadata.additionalInfo")
        extra = {str(pair.get("key")): pair.get("value") for pair in pairs}
    if not isinstance(extra, dict):
        raise Invalid("metadata.additionalInfo: must be an object")
    return extra | {key: value for key, value in metadata.items() if key != "additionalInfo"}


def _stage(item: Document, path: str, warnings: list[str]) -> Stage:
    for name in ("processStartTime", "processEndTime"):
        _check_format(item.get(name), "dd-MM-yyyy HH:mm:ss", f"{path}.{name}", warnings)
    controls = [
        control
        for index, raw in enumerate(_objects(item, "controls", f"{path}.controls"))
        if (control := _control(raw, f"{path}.controls.{index}.", warnings))
    ]
    values: dict[str, str] = {}
    for control in controls:
        first = values.setdefault(control.measure, control.value)
        if (exact.number(first) or first) != (exact.number(control.value) or control.value):
            raise Invalid(f"{path}.controls: {control.measure} is given twice, as {first} and {control.value}")
    info = {key: value for key, value in item.items() if key not in ("name", "controls")}
    return Stage(_field(item, "order", int, f"{path}."), _field(item, "name", str, f"{path}."), controls, info)


def _control(raw: Document, path: str, warnings: list[str]) -> Control | None:
    kind = _field(raw, "controlType", str, path).rpartition(".")[2]
    function = _FUNCTIONS.get(kind.lower(), kind)
    measure = "count" if function == "count" else f"{function}({_field(raw, 'controlCol', str, path)})"
    value = raw.get("controlValue")
    if function == "crc32" and value == "":
        value = 0  # Atum's hash of no rows.
    if isinstance(value, bool) or not isinstance(value, str | int | Decimal) or value == "N/A":
        warnings.append(f"{path}controlValue: holds no value, so {measure} is not checked here")
        return None
    return Control(str(raw.get("controlName")), measure, value.strip() if isinstance(value, str) else repr(value))


def _checkpoint(stage: Stage, previous: Stage | None, position: int) -> Document:
    event: Document = {
        "type": "checkpoint",
        "id": f"stage-{position}",
        "name": stage.name,
        "measures": {control.measure: control.value for control in stage.controls},
        "after": [f"stage-{position - 1}"] if previous else [],
        "info": stage.info,
    }
    if previous and (renames := _renames(previous.controls, stage.controls)):
        event["renames"] = renames
    if rounding := rounding_bounds(stage.controls):
        event["rounding"] = rounding
    return event


def rounding_bounds(controls: list[Control]) -> dict[str, str]:
    return {
        control.measure: exact.plain(value.copy_abs() * _DOUBLE_ROUNDING)
        for control in controls
        if kind_of(control.measure).adds
        and _PRINTED_DOUBLE.fullmatch(control.value)
        and (value := exact.number(control.value))
    }


def _renames(before: list[Control], now: list[Control]) -> dict[str, str]:
    """A renamed column keeps its control's name and type."""

    def by_identity(controls: list[Control]) -> dict[tuple[str, str], str]:
        found: dict[tuple[str, str], list[str]] = {}
        for control in controls:
            found.setdefault((control.name, control.measure.partition("(")[0]), []).append(control.measure)
        return {identity: measures[0] for identity, measures in found.items() if len(measures) == 1}

    new = by_identity(now)
    return {old: new[key] for key, old in by_identity(before).items() if new.get(key, old) != old}


def _field(parent: Document, name: str, kind: type, path: str) -> Any:
    value = parent.get(name)
    if type(value) is not kind:
        wanted = {str: "text", int: "a whole number", dict: "an object"}[kind]
        raise Invalid(
            f"{path}{name}: " + ("is required" if value is None else f"must be {wanted}, not {quoted(value)}")
        )
    return value


def _objects(parent: Document, name: str, path: str) -> list[Document]:
    items = parent.get(name) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise Invalid(f"{path}: must be a list of objects")
    return items


def _check_format(value: object, form: str, path: str, warnings: list[str]) -> None:
    if not isinstance(value, str) or not _FORMATS[form].fullmatch(value):
        warnings.append(f"{path}: {quoted(value)} is not written as {form}; it is kept as text")
