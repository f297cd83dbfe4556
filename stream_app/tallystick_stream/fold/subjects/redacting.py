"""Erasing a run's text from the state: the messages of its findings, what quotes them, and its sketches of keys."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct, structs

from tallystick_schemas.entries import REDACTED
from tallystick_stream.fold import findings
from tallystick_stream.fold.messages.to_subjects import Finding, Use
from tallystick_stream.fold.state import State
from tallystick_stream.fold.subjects.streams.stretches import Stretch


def redact(state: State, run: str) -> None:
    """It looks into every value that names the run, so a new kind of record needs nothing here."""
    messages: set[str] = set()  # Values may share a finding, and then only the first shows what it said.
    for group, name in state.values_holding(run.encode()):
        _redact(value := group.get(name), run, messages)
        group.put(name, value)


def _redact(value: Any, run: str, messages: set[str]) -> None:
    """In place, since a dataset holds on to its records for the length of a batch."""
    parts = list(_parts(value))
    messages |= {part.message for part in parts if isinstance(part, Finding) and part.run == run and part.message}

    def without(text: str) -> str:
        quoted = next((message for message in messages if text.startswith(message)), None)
        return findings.redacted(text, run) if quoted is None else REDACTED + text.removeprefix(quoted)

    for part in parts:
        if isinstance(part, Use) and part.run == run:
            part.figures = structs.replace(part.figures, sketch=None)
        if isinstance(part, Stretch) and part.run == run and part.witness:
            part.reason = REDACTED
        for name, item in structs.asdict(part).items():
            structs.force_setattr(part, name, _with_texts(item, without))


def _parts(value: Any) -> Iterator[Struct]:
    if isinstance(value, Struct):
        yield value
        value = structs.astuple(value)
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parts(item)


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_with_texts(item, change) for item in value)
    if isinstance(value, dict):
        return {key: _with_texts(item, change) for key, item in value.items()}
    return change(value) if isinstance(value, str) else value
