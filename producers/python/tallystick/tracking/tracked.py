"""A wrapper that passes everything through to an engine's frame, and wraps the frames that come back."""

import copy
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeVar, Unpack, overload

from tallystick import wire
from tallystick.engines import engine_of, engine_of_frame
from tallystick.engines.base import Call
from tallystick.measuring.catalog import known
from tallystick.measuring.reading import ask
from tallystick.recording.checkpoints import Checkpoint
from tallystick.recording.steps import Step, listed
from tallystick.tracking.hints import FrameMethods
from tallystick.tracking.history import History

F = TypeVar("F")

# Arguments can be long lists of plain values, so only the start of each is searched for frames.
_CONTAINERS = (list, tuple, dict)
_LONGEST_SEARCHED = 1_000


class Tracked(FrameMethods, Generic[F]):
    """Use it as the frame itself. Make one with `run.track`."""

    __slots__ = ("__weakref__", "_tally_data", "_tally_taken", "_tally_trail")
    _tally_data: F
    _tally_trail: History
    _tally_taken: History | None
    """Set once this very wrapper has taken a checkpoint, so that its result need not be assigned."""

    def __init__(self, data: F, trail: History) -> None:
        object.__setattr__(self, "_tally_data", data)
        _move(self, trail)

    def checkpoint(self, name: str, *, eager: bool = False, **step: Unpack[Step]) -> "Tracked[F]":
        """Measure the frame here, and return it with the checkpoint added.

        A lazy frame is measured by the job's own action on what this returns. `eager=True` scans it now.
        """
        data, trail = _trail(self).checkpoint(self._tally_data, name, step, eager=eager)
        object.__setattr__(self, "_tally_taken", trail)
        return Tracked(data, trail)

    def with_info(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> "Tracked[F]":
        """Add facts that this frame's later checkpoints carry. For each key the last value wins."""
        trail = _trail(self)
        return Tracked(
            self._tally_data, replace(trail, info={**trail.info, **wire.as_json({**(values or {}), **more})})
        )

    def with_measures(self, *measures: str | Iterable[str]) -> "Tracked[F]":
        """Take these measures too, from the next checkpoint on."""
        trail, added = _trail(self), known(name for group in measures for name in listed(group))
        ask(engine_of_frame(self._tally_data).scan(self._tally_data), added)
        let_go = trail.let_go - {measure.name for measure in added}
        together = tuple(dict.fromkeys((*trail.measures, *added)))
        return Tracked(self._tally_data, replace(trail, measures=together, let_go=let_go))

    def without_measures(self, *measures: str | Iterable[str]) -> "Tracked[F]":
        """Stop taking these measures, on purpose, so that they do not count as unchecked."""
        trail = _trail(self)
        names = {measure.name for measure in known(name for group in measures for name in listed(group))}
        if unknown := names - {measure.name for measure in trail.measures} - trail.let_go:
            raise ValueError(f"The frame does not take {', '.join(sorted(unknown))}. It takes {self.tracked_measures}.")
        kept = tuple(measure for measure in trail.measures if measure.name not in names)
        return Tracked(self._tally_data, replace(trail, measures=kept, let_go=trail.let_go | names))

    def untrack(self) -> F:
        """The engine's own frame, not a copy."""
        return self._tally_data

    @property
    def checkpoints(self) -> tuple[Checkpoint, ...]:
        """Those that this frame has come through, oldest first."""
        return self._tally_trail.checkpoints

    @property
    def tracked_measures(self) -> tuple[str, ...]:
        return tuple(measure.name for measure in self._tally_trail.measures)

    def _as_reference(self) -> Sequence[Checkpoint]:
        trail = _trail(self)
        if not trail.after:
            raise ValueError(f"The frame {trail.frame!r} has no checkpoint yet, so after and plus cannot name it.")
        return trail.after

    if not TYPE_CHECKING:

        @property
        def __class__(self):
            engine = engine_of(self._tally_data)
            return type(self._tally_data) if engine and engine.takes_wrappers else Tracked

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return apply(getattr(ufunc, method), *inputs, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_tally_"):
            raise AttributeError(name)
        value = getattr(self._tally_data, name)
        engine = engine_of(self._tally_data)
        if engine and name in engine.piping:
            return functools.partial(_pipe, self, value)
        if not inspect.isroutine(value):
            return _wrapped(value, Call(name, self._tally_data), _trail(self))

        @functools.wraps(value)
        def method(*args: Any, **kwargs: Any) -> Any:
            return _invoke(value, name, self, args, kwargs)

        return method

    def __setattr__(self, name: str, value: Any) -> None:
        _invoke(functools.partial(setattr, self._tally_data, name), f"{name}=", self, (value,), {})

    def __getitem__(self, key: Any) -> Any:
        return _invoke(functools.partial(operator.getitem, self._tally_data), "__getitem__", self, (key,), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        _invoke(functools.partial(operator.setitem, self._tally_data), "__setitem__", self, (key, value), {})

    def __delitem__(self, key: Any) -> None:
        del self._tally_data[key]  # type: ignore[attr-defined]

    def __iter__(self) -> Iterator[Any]:
        call, trail = Call("__iter__", self._tally_data), _trail(self)
        return (_wrapped(item, call, trail) for item in iter(self._tally_data))  # type: ignore[call-overload]

    def __len__(self) -> int:
        return len(self._tally_data)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return bool(self._tally_data)

    def __contains__(self, item: object) -> bool:
        return item in self._tally_data  # type: ignore[operator]

    def __dir__(self) -> list[str]:
        return sorted({*dir(self._tally_data), *(name for name in vars(Tracked) if not name.startswith("_"))})

    def __repr__(self) -> str:
        return repr(self._tally_data)

    def __str__(self) -> str:
        return str(self._tally_data)

    def __copy__(self) -> "Tracked[F]":
        return Tracked(copy.copy(self._tally_data), _trail(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Tracked[F]":
        return Tracked(copy.deepcopy(self._tally_data, memo), _trail(self))

    def __reduce__(self) -> NoReturn:
        raise TypeError("A tracked frame cannot be pickled, because its run stays here. Pickle frame.untrack().")

    if TYPE_CHECKING:

        def __eq__(self, other: object) -> Any: ...
        def __add__(self, other: Any) -> Self: ...
        def __sub__(self, other: Any) -> Self: ...
        def __mul__(self, other: Any) -> Self: ...
        def __truediv__(self, other: Any) -> Self: ...


def _forward(name: str) -> Callable[..., Any]:
    def method(self: Tracked[Any], *args: Any) -> Any:
        bound = getattr(self._tally_data, name, None)
        if bound is None and not args:
            raise TypeError(f"{type(self._tally_data).__name__} does not support {name}")
        return NotImplemented if bound is None else _invoke(bound, name, self, args, {})

    return method


# Python looks operators up on the class, so `__getattr__` never sees them.
_BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"]
_OTHERS = ["eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "round"]
for _name in (*(side + name for name in _BINARY for side in ("", "r", "i")), *_OTHERS):
    setattr(Tracked, f"__{_name}__", _forward(f"__{_name}__"))


@overload
def untrack(frame: Tracked[F]) -> F: ...
@overload
def untrack(frame: F) -> F: ...
def untrack(frame: Any) -> Any:
    """The engine's own frame, whether or not it was tracked."""
    return frame._tally_data if isinstance(frame, Tracked) else frame


def apply(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that needs the engine's own frames, such as `pd.merge`, and keep tracking its result.

    The result goes on from the first tracked argument.
    """
    return _invoke(function, getattr(function, "__name__", ""), None, args, kwargs)


def concat(frames: Iterable[Tracked[F] | F], **options: Any) -> Tracked[F]:
    """The engine's own concat. The next checkpoint must equal the sum of the frames' last ones."""
    parts = list(frames)
    if not any(isinstance(part, Tracked) for part in parts):
        raise ValueError("concat needs at least one tracked frame.")
    stacked: Tracked[F] = _invoke(engine_of_frame(untrack(parts[0])).concat, "concat", None, (parts,), options)
    return stacked


def _trail(tracked: Tracked[Any]) -> History:
    return tracked._tally_taken or tracked._tally_trail


def _move(tracked: Tracked[Any], trail: History) -> None:
    object.__setattr__(tracked, "_tally_trail", trail)
    object.__setattr__(tracked, "_tally_taken", None)


def _invoke(
    function: Callable[..., Any], name: str, owner: Tracked[Any] | None, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    found = [] if owner is None else [owner]
    plain_args = [_unwrapped(value, found) for value in args]
    plain_kwargs = {key: _unwrapped(value, found) for key, value in kwargs.items()}
    engine = engine_of(found[0]._tally_data) if found else None
    if engine is None:
        return function(*plain_args, **plain_kwargs)
    call = Call(name, found[0]._tally_data, plain_args, plain_kwargs)
    before = engine.columns(call.target) if name in engine.relabelling and engine.is_frame(call.target) else None
    first, *others = (_trail(tracked) for tracked in found)
    if name == "__finalize__":
        first, others, stacks = _finalized(first, call)
    else:
        stacks = engine.stacks(call)
    trail = first.stacked(others) if stacks else first.joined(others)
    result = engine.act(function, call, trail.rides())
    in_place = owner is not None and (result is None or result is call.target)
    changed = call.target if in_place else result
    if engine_of(changed) is engine and engine.can_measure(changed):
        trail = trail.renamed(engine.renames(call, before, changed))
    if owner is not None and in_place and trail is not _trail(owner):
        _move(owner, trail)
    return owner if in_place and result is not None else _wrapped(result, call, trail)


def _finalized(trail: History, call: Call) -> tuple[History, list[History], bool]:
    """`pd.concat` builds its result through its first frame, and then shows it all the parts."""
    parts = getattr(call.args[0], "input_objs", None) or getattr(call.args[0], "objs", ())
    trails = [_trail(part) for part in parts if isinstance(part, Tracked)]
    if call.kwargs.get("method") != "concat" or not trails or len(call.target) != sum(map(len, parts)):
        return trail, [], False
    return trails[0], trails[1:], True


def _pipe(tracked: Tracked[Any], method: Callable[..., Any], function: Any, *args: Any, **kwargs: Any) -> Any:
    """`frame.pipe(f)` means `f(frame)`, so the function gets the tracked frame and can take checkpoints."""
    if not callable(function) or not (engine := engine_of(untrack(tracked))) or not engine.is_frame(untrack(tracked)):
        return _invoke(method, "pipe", tracked, (function, *args), kwargs)
    return _wrapped(function(tracked, *args, **kwargs), Call("pipe", tracked._tally_data), _trail(tracked))


def _unwrapped(value: Any, found: list[Tracked[Any]]) -> Any:
    if isinstance(value, Tracked):
        found.append(value)
        return value._tally_data
    if type(value) not in _CONTAINERS:
        return value
    items = value.values() if isinstance(value, dict) else value
    if not any(isinstance(item, Tracked) for item in itertools.islice(items, _LONGEST_SEARCHED)):
        return value
    if isinstance(value, dict):
        return {key: _unwrapped(item, found) for key, item in value.items()}
    return type(value)(_unwrapped(item, found) for item in value)


def _wrapped(value: Any, call: Call, trail: History) -> Any:
    if type(value) in _CONTAINERS and value:
        last = next(reversed(value.values())) if isinstance(value, dict) else value[-1]
        if not (engine := engine_of(last)) or not engine.is_frame(last):
            return value
        if isinstance(value, dict):
            return {key: _wrapped(item, call, trail) for key, item in value.items()}
        return type(value)(_wrapped(item, call, trail) for item in value)
    engine = engine_of(value)
    if engine and (engine.is_frame(value) or engine.leads_to_frame(value, call)):
        return Tracked(value, trail)
    return value
