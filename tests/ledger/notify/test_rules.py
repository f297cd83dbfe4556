import random

import pytest

from tallystick_ledger.notify import rules
from tallystick_ledger.notify.rules import Notice, Pace
from tallystick_ledger.notify.settings import Settings, Timing

STATES = {"F": "firing", "A": "acknowledged", "R": "resolved"}


def messages(story, **options):
    """A letter is a change of the alert, and at a dot whatever is news goes out."""
    notice, sent = None, []
    for now, letter in enumerate(story):
        if letter != ".":
            row = {"state": STATES[letter]}
            notice = rules.hear(notice or Notice("to", "id", "", row), row, now, **options)
        elif notice and notice.news:
            sent.append(notice.news[0].upper())
            notice = rules.settle(notice)
    return "".join(sent)


@pytest.mark.parametrize(
    ("story", "sent", "to_alertmanager"),
    [
        ("F.F.F.", "F", "F"),
        ("F.R.R.", "FR", "FR"),
        ("FR.", "", ""),
        ("R.", "", ""),
        ("F.RF.", "F", "F"),
        ("F.R.F.", "FRF", "FRF"),
        ("FA.R.", "", ""),
        ("F.A.A.R.", "FR", "FR"),
        ("F.A.", "F", "FR"),
        ("F.A.F.", "FF", "FRF"),
        ("F.A.FR.", "FR", "FR"),
        ("F.A.RF.", "FF", "FRF"),
    ],
)
def test_what_a_receiver_hears(story, sent, to_alertmanager):
    assert (messages(story), messages(story, ends_on_acknowledge=True)) == (sent, to_alertmanager)


def test_a_receiver_ends_up_knowing_the_truth_and_hears_no_end_without_a_beginning():
    chance = random.Random(7)
    for _ in range(2000):
        story = "".join(chance.choices("FFRRA...", k=12)) + chance.choice("FR") + "."
        sent = messages(story)
        assert (sent[-1:] or "R") == story[-2], story
        assert "RR" not in "R" + sent, story


@pytest.mark.parametrize(
    ("first", "latest", "pace", "is_all_clear", "due"),
    [
        (100, 100, Pace(), False, 105),
        (100, 120, Pace(), False, 125),
        (100, 159, Pace(), False, 160),
        (100, 100, Pace(99, 1), False, 114),
        (100, 100, Pace(99, 3), False, 159),
        (100, 100, Pace(99, 5000), False, 399),
        (100, 100, Pace(99, 5000), True, 105),
    ],
)
def test_when_a_group_is_due(first, latest, pace, is_all_clear, due):
    assert rules.due(first, latest, pace, Timing(), is_all_clear=is_all_clear) == due


def test_a_calm_spell_ends_a_streak():
    assert [rules.paced(Pace(0, 4), now, Timing()).streak for now in (599, 601)] == [5, 1]


@pytest.mark.parametrize(
    ("alert", "receivers"),
    [
        ({"job": "scratch_1", "owner": "finance"}, []),
        ({"owner": "finance"}, ["a"]),
        ({"dataset_owner": "finance"}, ["a"]),
        ({"owner": "finance", "rule": "run_lost", "job": "load[eu]"}, ["a", "b"]),
        ({"rule": "run_lost", "job": "loade"}, None),
        ({"rule": "mismatch", "job": "load[eu]"}, None),
        ({"dataset": "s3://lake/orders"}, ["a", "c"]),
        ({"dataset": "s3://lake/orders", "rule": "run_lost", "job": "load[eu]"}, ["b"]),
    ],
)
def test_routes(alert, receivers):
    routes = [
        {"job": "scratch_*", "to": []},
        {"owner": "finance", "to": "a", "continue": True},
        {"rule": "run_*", "job": ["other", "load[eu]"], "to": "b"},
        {"dataset": "s3://lake/*", "to": ["a", "c"]},
    ]
    settings = Settings(receivers={name: {"webhook": "http://127.0.0.1"} for name in "abc"}, routes=routes)
    blank = dict.fromkeys(("owner", "dataset_owner", "job", "dataset", "rule"))
    assert settings.receivers_of(blank | alert) == receivers
