"""Judging each checkpoint once all that it needs is in, and at the seal, saying what was never compared."""

from operator import attrgetter
from typing import Generic, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tallystick_schemas.figures import balance
from tallystick_schemas.figures.balance import Comparison
from tallystick_schemas.figures.measures import keys_alone
from tallystick_schemas.run_checks.index import CheckpointIndex, P

_FIGURES = attrgetter("step.figures")
_NAMES_SHOWN = 8
_NOTHING_BEFORE_PLUS = "it has a plus, and there is no earlier checkpoint to compare with"
_KEPT_NOTHING = (
    "the filter kept none of its input's rows; if that can be right, give it a tolerance such as 100%, "
    "or name it in the plus of the rest"
)
_ALONE = (
    "it is compared with nothing; add a checkpoint before it, name it in an after or a plus, "
    "or say that its expect is any"
)


class Judged(Struct, Generic[P], frozen=True, gc=False):
    point: P
    after: list[P]
    plus: list[P]
    results: list[Comparison]

    @property
    def against(self) -> str | None:
        return listed([other.step.name for other in self.after] + self.point.awaits_after)

    @property
    def along(self) -> str | None:
        """What is added to it."""
        return listed([other.step.name for other in self.plus] + self.point.awaits_plus)


class Leftovers(NamedTuple, Generic[P]):
    judged: list[Judged[P]]
    missing: list[str]
    """The checkpoints and shards that never came."""


def when_ready(points: CheckpointIndex[P], point: P, *, is_in_plus: bool = False) -> list[Judged[P]]:
    """A filter that kept nothing waits to be named in a `plus`, which shows that the rows went elsewhere."""
    if point.judged or point.is_repeat or point.shards_out or point.awaits_after or point.awaits_plus:
        return []
    after, plus = points.each(point.after), points.each(point.plus)
    for other in after + plus:
        if other.shards_out:
            points.wait(point, other.number)
            return []
    results = _compare(point, after, plus)
    if not is_in_plus and balance.keeps_nothing(point.step.rule, results):
        return []
    decided = _decide(points, point, after, plus, results)
    if is_in_plus or not plus or point.step.rule.expect == "any":
        return [decided]
    return [*(part for other in plus for part in when_ready(points, other, is_in_plus=True)), decided]


def finish(points: CheckpointIndex[P]) -> Leftovers[P]:
    """Stop waiting. Afterwards, each checkpoint that calls for a comparison has one, or a reason why not."""
    everything, judged, absent = points.all(), [], dict[str, None]()
    comparing = [point for point in everything if point.step.rule.expect != "any"]
    in_plus = {number for point in comparing for number in point.plus}
    compared = in_plus.union(*[point.after for point in comparing])
    for point in everything:
        step = point.step
        if not point.judged:
            after, plus = points.each(point.after), points.each(point.plus)
            if lacks := _lacks(point, after, plus):
                absent.update(dict.fromkeys(lacks))
                results = balance.unchecked(step.figures, f"{listed(lacks, ', ')} never came")
                if point.shards_out:
                    point.step = replace(step, figures=keys_alone(step.figures))  # A part must not pass for the whole.
                elif step.rule.expect == "any":
                    results = []
            else:
                results = _compare(point, after, plus)
                if point.number not in in_plus:
                    results = [replace(c, ok=None, reason=_KEPT_NOTHING) if c.ok else c for c in results]
            judged.append(_decide(points, point, after, plus, results))
        elif point.number not in compared and _is_alone(point):
            said = {result.measure for result in _compare(point, [], [])}
            results = [result for result in balance.unchecked(step.figures, _ALONE) if result.measure not in said]
            judged.append(Judged(point, [], [], results))
    return Leftovers(judged, list(absent)[: 2 * _NAMES_SHOWN])


def listed(names: list[str], separator: str = " + ") -> str | None:
    if len(names) > _NAMES_SHOWN:
        names = [*names[:_NAMES_SHOWN], f"{len(names) - _NAMES_SHOWN} more"]
    return separator.join(names) or None


def _compare(point: P, after: list[P], plus: list[P]) -> list[Comparison]:
    step = point.step
    if step.rule.expect != "any" and point.doubt:
        return balance.unchecked(step.figures, point.doubt)
    if step.rule.expect != "any" and plus and not after:
        return balance.unchecked(step.figures, _NOTHING_BEFORE_PLUS)
    in_parts = step.is_sharded or (len(after) == 1 and after[0].step.is_sharded)
    theirs, added = list(map(_FIGURES, after)), list(map(_FIGURES, plus))
    return balance.judge(step.rule, step.figures, theirs, added, in_parts=in_parts)


def _decide(
    points: CheckpointIndex[P], point: P, after: list[P], plus: list[P], results: list[Comparison]
) -> Judged[P]:
    point.judged = True
    points.counts.undecided -= 1
    points.save(point)
    return Judged(point, after, plus, results)


def _lacks(point: P, after: list[P], plus: list[P]) -> list[str]:
    return [f"checkpoint {name}" for name in (*point.awaits_after, *point.awaits_plus)] + [
        f"{other.shards_out} of the {other.step.shards} shards of {other.step.name}"
        for other in (point, *after, *plus)
        if other.shards_out
    ]


def _is_alone(point: P) -> bool:
    step = point.step
    return not (point.after or point.plus or point.doubt or step.role == "reads" or step.rule.expect == "any")
