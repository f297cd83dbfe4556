"""Reading declarations. The events' own models judge the values, so a file may say just what an event may."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from tallystick_ledger import settings
from tallystick_ledger.settings import Document, Seconds, Strict
from tallystick_ledger.settings.values import Place, suggest
from tallystick_schemas import canonical, events, formats

Kind = Literal["job", "dataset"]
Problem = tuple[Place, str]

_NOT_DECLARED = {"type", *events.BaseEvent.model_fields}
_LISTS = ("inputs", "outputs", "requires", "aliases")


class Declaration(NamedTuple):
    kind: Kind
    name: str
    fields: dict[str, Any]
    source: str = ""
    """The name that its file gives itself."""


class _File(Strict):
    version: Annotated[int, Field(ge=1)] = 1
    source: str = ""
    jobs: dict[str, dict[str, Any] | None] | None = None
    datasets: dict[str, dict[str, Any] | None] | None = None


class Declared(NamedTuple):
    declarations: list[Declaration]
    sources: set[str]


def fields_of(kind: Kind) -> list[str]:
    return [name for name in events.MODELS[kind].model_fields if name not in _NOT_DECLARED and name != kind]


def read(paths: Sequence[Path]) -> Declared:
    """Raises SettingsError."""
    declared = Declared([], set())
    seen: dict[tuple[Kind, str], str] = {}
    for document in map(settings.read, dict.fromkeys(paths)):
        file = _outline(document)
        problems: list[Problem] = []
        declared.sources.add(file.source)
        for declaration in _declarations(file):
            kind, name = declaration.kind, declaration.name
            place = (f"{kind}s", name)
            if (kind, name) in seen:
                problems.append((place, f"it is already declared in {seen[kind, name]}"))
            seen[kind, name] = document.where(place)
            problems += [*_check_keys(declaration, place), *_check_values(document, declaration, place)]
            declared.declarations.append(declaration)
        if problems:
            raise document.error(*problems)
    return declared


def _outline(document: Document) -> _File:
    if isinstance(document.data, dict):  # Keys that start with x_ are the user's own, such as a home for YAML anchors.
        document.data = {key: value for key, value in document.data.items() if not key.startswith("x_")}
    file = document.validate(_File)
    try:
        formats.DECLARATIONS.check(file.version, "the file")
    except formats.NewerFormat as error:
        raise document.error((("version",), str(error).rstrip("."))) from None
    if not (file.jobs or file.datasets or file.source):
        raise document.error(((), "it declares nothing. Start with `jobs:` or `datasets:`"))
    return file


def _declarations(file: _File) -> Iterator[Declaration]:
    sections: dict[Kind, Any] = {"job": file.jobs, "dataset": file.datasets}
    for kind, section in sections.items():
        for name, given in (section or {}).items():
            fields = {key: _spelt_out(key, value) for key, value in (given or {}).items() if value is not None}
            yield Declaration(kind, name, fields, file.source)


def _spelt_out(key: str, value: Any) -> Any:
    """A file may give one name for a list, a cron expression for a schedule, and a time with its unit."""
    if key == "max_lag":
        return _in_seconds(value)
    if isinstance(value, str):
        return [value] if key in _LISTS else {"cron": value} if key == "schedule" else value
    if key == "schedule" and isinstance(value, dict) and isinstance(value.get("grace"), str):
        return value | {"grace": _in_seconds(value["grace"])}
    return value


def _in_seconds(value: Any) -> Any:
    try:
        seconds = TypeAdapter(Seconds).validate_python(value)
    except ValidationError:
        return value
    return int(seconds) if seconds.is_integer() else seconds


def _check_keys(declaration: Declaration, place: Place) -> Iterator[Problem]:
    """Events keep the keys that they do not know. In a file, such a key would never be judged."""
    fields = declaration.fields
    yield from _unknown(fields, fields_of(declaration.kind), place)
    schedule = fields.get("schedule")
    yield from _unknown(schedule, list(events.Schedule.model_fields), (*place, "schedule"))
    if isinstance(schedule, dict) and isinstance(schedule.get("grace"), str):
        yield (*place, "schedule", "grace"), "expected seconds, or a length of time such as 90s, 15m, 1h30m or 2d"
    for checkpoint, measures in _pairs(fields.get("bounds")):
        for measure, limits in _pairs(measures):
            here = (*place, "bounds", checkpoint, measure)
            yield from _unknown(limits, list(events.Bounds.model_fields), here)
            if all(limit is None for _, limit in _pairs(limits)):
                yield here, "expected bounds such as CHECKPOINT: {MEASURE: {min: 1, max: 9, max_change: 50%}}"


def _check_values(document: Document, declaration: Declaration, place: Place) -> Iterator[Problem]:
    try:
        canonical.dumps(declaration.fields)
        events.MODELS[declaration.kind].model_validate(declaration.fields | {declaration.kind: declaration.name})
    except ValidationError as error:
        for problem in error.errors():
            if "is not one of min" not in problem["msg"]:  # _check_keys has named its line.
                yield document.explain(problem, place)
    except (TypeError, ValueError) as error:
        yield place, str(error)


def _unknown(given: Any, known: list[str], place: Place) -> Iterator[Problem]:
    for key, _ in _pairs(given):
        if key not in known:
            yield (*place, key), f"this key is not known. {suggest(key, known)}"


def _pairs(value: Any) -> list[tuple[str, Any]]:
    return list(value.items()) if isinstance(value, dict) else []
