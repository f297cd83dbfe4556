"""What a checkpoint follows by default in a line of checkpoints, which may be a loop.

It follows the one before it. Only the step that starts a new round goes back, to what its last use followed.
"""

from msgspec import Struct

from tallystick_schemas.run_checks.records import NameUse

_STRETCHES_KEPT = 16


class Turn(Struct, frozen=True, gc=False):
    number: int
    finished: tuple[tuple[int, int], ...]
    goes_back_to: NameUse | None = None
    """Set if the checkpoint starts a round."""

    def use(self, last: int, follows: list[str], dataset: str | None) -> NameUse:
        return NameUse(last, follows, self.number, self.finished, dataset)


def next_turn(previous: NameUse | None, same_name: NameUse | None) -> Turn:
    """`previous` is the line's last checkpoint, and `same_name` its last one with the new checkpoint's name."""
    if previous is None:
        return Turn(1, ())
    turn, finished = previous.turn + 1, previous.finished
    if same_name is None:
        return Turn(turn, finished)
    if any(first <= same_name.turn <= last for first, last in finished):
        return Turn(turn, finished, None if same_name.follows else same_name)
    if same_name.follows and _opens_a_round(previous, same_name):
        return Turn(turn, _with(finished, same_name.turn, previous.turn - 1))
    return Turn(turn, _with(finished, same_name.turn, previous.turn), same_name)


def _opens_a_round(previous: NameUse, same_name: NameUse) -> bool:
    """Each round may name its input anew, as in `read a.csv`. Reading back the last round's output is no input."""
    return not previous.follows and (previous.dataset is None or previous.dataset != same_name.dataset)


def _with(finished: tuple[tuple[int, int], ...], first: int, last: int) -> tuple[tuple[int, int], ...]:
    earlier = [stretch for stretch in finished if stretch[1] < first]
    if earlier and earlier[-1][1] + 1 == first:
        first = earlier.pop()[0]
    return (*earlier[-_STRETCHES_KEPT:], (first, last))
