"""What tracking needs to know about an engine."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from tallystick.measuring.names import Measure, spell
from tallystick.measuring.reading import Results, take
from tallystick.measuring.scan import Scan

_NAME = r'(?:\w+|"[^"]+"|`[^`]+`)'
_SQL_ALIAS = re.compile(rf"(?i)\s*(?:sum\(({_NAME})\)|({_NAME}))\s+as\s+({_NAME})\s*")


class Call(NamedTuple):
    """A method called on the engine's own object, with plain arguments."""

    name: str
    target: Any
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = {}

    def flat_args(self) -> Iterator[Any]:
        for value in self.args:
            yield from value if isinstance(value, list | tuple) else [value]


class DeferredMeasure(Protocol):
    """A checkpoint of a lazy frame that waits for the job's own action."""

    def force(self) -> None:
        """Measure now, with a scan of its own."""

    def catch_up(self) -> None:
        """Take the figures of actions that have already finished."""

    def abandon(self) -> str:
        """Stop waiting, and say why there are no figures."""


class Engine(ABC):
    relabelling: frozenset[str] = frozenset()
    """Methods that change the columns' names and nothing else. `name=` is assignment to an attribute."""
    stacking: frozenset[str] = frozenset()
    """Methods and functions that put one frame's rows after another's."""
    piping: frozenset[str] = frozenset({"pipe"})
    takes_wrappers = False
    """A tracked frame passes `isinstance`, because this engine would not refuse it but read it as something else."""
    defers_groups = True
    """A lazy frame's groups can be measured by the job's own action."""

    @abstractmethod
    def is_frame(self, value: Any) -> bool: ...

    @abstractmethod
    def scan(self, frame: Any) -> Scan: ...

    @abstractmethod
    def concat(self, frames: Sequence[Any], **options: Any) -> Any: ...

    def can_measure(self, value: Any) -> bool:
        return self.is_frame(value)

    def leads_to_frame(self, value: Any, call: Call) -> bool:
        """Whether the call's result is a step on the way to a frame or an action, as a group-by is."""
        return False

    def is_lazy(self, frame: Any) -> bool:
        return False

    def ride(
        self, frame: Any, measures: Sequence[Measure], arrive: Callable[[Results], None]
    ) -> tuple[Any, DeferredMeasure]:
        """For a lazy frame: the frame to go on with, and its checkpoint's ride."""
        raise NotImplementedError

    def take(self, frame: Any, measures: Sequence[Measure], rides: Sequence[DeferredMeasure]) -> Results:
        """Measure now. Earlier checkpoints ride on this scan if they can."""
        return take(self.scan(frame), measures)

    def act(self, function: Callable[..., Any], call: Call, rides: Sequence[DeferredMeasure]) -> Any:
        return function(*call.args, **call.kwargs)

    def stacks(self, call: Call) -> bool:
        return call.name in self.stacking

    def columns(self, frame: Any) -> list[str]:
        return self.scan(frame).fields(None)

    def aliases(self, call: Call) -> Iterable[tuple[str, str]]:
        """Columns that the call passes on, or sums, under another name."""
        return ()

    def renames(self, call: Call, before: list[str] | None, result: Any) -> dict[str, str]:
        """The columns that the call renamed, old name to new."""
        if before is not None:
            after = self.columns(result)
            pairs = list(zip(before, after, strict=True)) if len(before) == len(after) else []
        elif pairs := list(self.aliases(call)):
            after, overwritten = self.columns(result), {new for old, new in pairs if old != new}
            pairs = [(old, new) for old, new in pairs if new in after and (old not in after or old in overwritten)]
        return {spell([old]): spell([new]) for old, new in reversed(pairs) if old != new}


def sql_aliases(expressions: Iterable[str]) -> Iterator[tuple[str, str]]:
    """From `old AS new` and `sum(old) AS new`."""
    for expression in expressions:
        if match := _SQL_ALIAS.fullmatch(expression):
            yield (match[1] or match[2]).strip('"`'), match[3].strip('"`')
