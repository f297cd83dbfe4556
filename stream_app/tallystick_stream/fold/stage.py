"""The shape of a stage that keeps state, as a host sees it."""

from collections.abc import Iterable
from typing import Generic, NamedTuple, Protocol, TypeVar

from tallystick_schemas.entries import Entry
from tallystick_stream.fold.state import Changes

In = TypeVar("In", contravariant=True)
Out = TypeVar("Out")


class Effects(NamedTuple, Generic[Out]):
    """The result of one batch. A host commits all three with its input position, or none."""

    entries: list[Entry]
    messages: list[Out]
    changes: Changes


class Stage(Protocol[In, Out]):
    def fold(self, messages: Iterable[In]) -> Effects[Out]:
        """Apply `changes` to the backing store before the next call, or make a new stage."""
