"""A log of real records, a consumer that lags, crashes and loses some, and late, lost or repeated tallies."""

import random

import pytest

from tallystick_schemas import spans
from tests.support.fold import Fold
from tests.support.spans import lanes, ranges, read, sent

LENGTH = 6000


def tallies(make, cuts, amounts, copies=()):
    for start, end in cuts:
        ours = [amounts[at] for at in range(start, end) if at in amounts]
        info = {"duplicates": sum(start <= at < end for at in copies)}
        yield make(start, end, len(ours), measures={"sum(amount)": sum(ours)}, info=info)


def story(rng, *, is_correct, loses_tallies):
    """The events, and the offsets that did not arrive as they were sent."""
    log = {at: rng.randrange(1, 10**9) for at in range(LENGTH) if rng.random() > 0.05}  # The rest are aborted.
    table, spoiled = dict(log), set() if is_correct else set(rng.sample(sorted(log), rng.randrange(1, 6)))
    for at in spoiled:
        table[at] = rng.randrange(10**9, 10**10)
        if rng.random() < 0.7:
            del table[at]
    copies = [*rng.sample(sorted(table), 5), *(at + 1 for at in spoiled if at + 1 in table)]
    shared = rng.sample(range(LENGTH), 5)

    def cuts(start=0, end=LENGTH):
        return spans.cut(start, end, shared + rng.sample(range(LENGTH), rng.randrange(20)))

    source, reader = list(tallies(sent, cuts(), log)), list(tallies(read, cuts(), table, copies))
    for side, make, rows in ((source, sent, log), (reader, read, table)):
        for _ in range(rng.randrange(3)):  # A restart goes back to a commit, and cuts elsewhere.
            place = rng.randrange(len(side))
            start = side[place]["span"]["from"]
            again = tallies(make, cuts(start, min(start + rng.randrange(1500), LENGTH)), rows)
            side[place:place] = [event | {"run": f"{event['run']} {place}"} for event in again]
    lag = rng.choice([0, 0, 5, 100])
    timed = [
        (place / len(side) * 30 + rng.expovariate(0.5) + delay, event)
        for side, delay in ((source, 0), (reader, lag))
        for place, event in enumerate(side)
        for _ in range(rng.choice([1] * 8 + [2, int(not loses_tallies)]))
    ]
    return [event for _, event in sorted(timed, key=lambda pair: pair[0])], spoiled


def check(seed):
    rng = random.Random(seed)
    loses_tallies, fold = rng.random() < 0.4, Fold(forgetful=seed % 5 == 0)
    events, spoiled = story(rng, is_correct=rng.random() < 0.3, loses_tallies=loses_tallies)
    while events:
        size = rng.randrange(1, 12)
        fold.send(*events[:size]).wait(rng.randrange(100))
        events = events[size:]
    found = ranges(fold.wait(4000))
    state = {at: word for start, end, word in found for at in range(start, end)}
    assert fold.strays() == []
    assert all(any(first <= at <= last for at in spoiled) for first, last in failed(fold)), "a false alarm"
    assert all(state.get(at) not in ("audited", "duplicated") for at in spoiled), "a green light over a loss"
    if not loses_tallies:
        assert all(state.get(at) == "lost" for at in spoiled), "a miss"
        assert len(state) == LENGTH and "unchecked" not in state.values()
    firing = [alert for alert in fold.alerts() if alert.rule == "dataset_mismatch" and alert.state == "firing"]
    assert bool(firing) == ("lost" in state.values()) == (lanes(fold)["copy"].trust == "broken")
    assert spoiled or not any(alert.rule == "dataset_mismatch" for alert in fold.alerts()), "a false alarm"


def failed(fold):
    """The first and last offset of each range that ever failed."""
    judged = [entry.against.rpartition(", ")[2].split()[1::2] for entry in fold.all("check", ok=False)]
    return [(int(ends[0]), int(ends[-1])) for ends in judged]


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 2000), marks=pytest.mark.long)])
def test_no_false_alarm_and_no_green_light_over_a_loss(seeds):
    for seed in seeds:
        try:
            check(seed)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error
