"""Spans in the fold: lag is never loss, a copy hides nothing, and a hole is never zero."""

import pytest

from tallystick_stream.fold.subjects.streams import lane, stretches
from tests.support.fold import Fold, at, end, point
from tests.support.spans import lanes, ranges, read, sent

BAD = [("dataset_mismatch", "firing")]
MENDED = [("dataset_mismatch", "resolved")]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([sent(0, 1000), sent(1000, 2000)], []),
        ([sent(0, 1000), read(0, 400)], []),
        ([sent(0, 1000), read(400, 1000), read(0, 400)], [(0, 1000, "audited")]),
        ([read(0, 1000), sent(0, 300), sent(300, 1000)], [(0, 1000, "audited")]),
        (
            [sent(0, 300), sent(300, 1000), read(0, 300), read(300, 1000, 699)],
            [(0, 300, "audited"), (300, 1000, "lost")],
        ),
        ([sent(0, 1000), read(0, 600), read(0, 400), read(400, 1000)], [(0, 1000, "audited")]),
        ([sent(0, 5), sent(0, 9), read(5, 9), read(0, 5)], [(0, 9, "audited")]),
        ([sent(0, 1000), read(0, 600), read(400, 1000, 400)], []),
        ([sent(0, 10), read(0, 10, 9, info={"duplicates": 1})], [(0, 10, "lost")]),
        ([sent(0, 10), read(0, 10, info={"duplicates": 3})], [(0, 10, "duplicated")]),
        ([sent(0, 10, 7), read(0, 10, 7)], [(0, 10, "audited")]),
        ([sent(0, 10), read(0, 10) | {"measures": {"max(id)": 1}}], [(0, 10, "unchecked")]),
        ([read(0, 10, span={"expected": {"count": 10}, "unchecked": "why"})], [(0, 10, "unchecked")]),
        ([sent(0, 10, span={"lane": "old/0"}), read(0, 10, 9)], []),
    ],
)
def test_a_range_is_judged_where_both_sides_end_together(fold, events, expected):
    assert ranges(fold.send(*events)) == expected
    assert fold.states() == BAD * any(state == "lost" for *_, state in expected)
    assert fold.versions() == []


@pytest.mark.parametrize(
    ("event", "words"),
    [
        (read(900, 1100), "cut spans at every multiple of 1000"),
        (read(5, 4, 0), "is less than from"),
        (read(5, 5, 1), "holds no position"),
        (read(0, 1, partition="p"), "partition: a span makes no version"),
        (read(0, 1, reads=None, writes="d"), "name the stream in reads"),
        (read(0, 1, info={"duplicates": "2"}), "info.duplicates"),
    ],
)
def test_a_malformed_span_is_rejected_by_name(fold, event, words):
    assert words in fold.send(event).all("stray")[0].reason


def test_only_a_recount_of_all_of_a_loss_ends_it(fold):
    times = {"first": "2026-01-01T10:01:00Z", "last": "2026-01-01T10:01:59Z"}
    fold.send(sent(0, 1000), read(0, 1000, 990, info=times), sent(1000, 2000), read(1000, 2000))
    assert fold.alerts()[0].message.startswith(
        "d, partition 0, offsets 0 to 999, written 2026-01-01T10:01:00Z to 2026-01-01T10:01:59Z: count is 990"
    )
    fold.send(read(0, 1000, job="other", run="o"), point("all", 5, "p", job="copy", reads="d"), end("p"))
    fold.send(sent(0, 500, run="again", job="copy"), read(0, 500, run="again"))
    assert (fold.states(), lanes(fold)["copy"].trust) == (BAD, "broken")
    fold.send(read(500, 1000, run="again", span={"expected": {"count": 500}}))
    assert (fold.states(), fold.alerts()[0].resolved_by) == (MENDED, "again")
    assert (ranges(fold), lanes(fold)["copy"].trust) == ([(0, 2000, "audited")], "sound")


def test_an_acknowledgement_changes_no_trust_and_an_acceptance_outlasts_a_recount(fold):
    lost = read(0, 10, 9, span={"expected": {"count": 10}})
    ack = {"type": "acknowledge", "alert": fold.send(lost).alerts()[0].alert, "reason": "seen"}
    fold.send(ack, lost | {"run": "again"})
    assert (fold.states(), lanes(fold)["copy"].trust) == ([("dataset_mismatch", "acknowledged")], "broken")
    fold.send(ack | {"accept": True}).send(lost | {"run": "once more"})
    assert (fold.states(), lanes(fold)["copy"].trust) == (MENDED, "accepted")
    assert fold.send(read(10, 20, 9, span={"expected": {"count": 10}})).states() == BAD


def test_a_span_counts_whatever_becomes_of_its_run(fold):
    fold.send(sent(0, 10), sent(10, 20), read(0, 10), end("reader", outcome="failed"), read(10, 20, 3))
    assert ranges(fold) == [(0, 10, "audited"), (10, 20, "lost")]


def test_a_job_can_forbid_copies(fold):
    fold.send({"type": "job", "job": "copy", "duplicates": "forbid"})
    fold.send(sent(0, 10), read(0, 10, info={"duplicates": 2}))
    assert (fold.states(), "2 surplus copies" in fold.alerts()[0].message) == (BAD, True)


def test_a_hole_is_unchecked_an_hour_after_both_sides_have_gone_on(fold):
    slow = {"type": "start", "overdue_after": 10**6, "lost_after": 10**6}
    fold.send(slow | {"run": "reader", "job": "copy"}, slow | {"run": "source", "job": "produce"})
    fold.send(*(sent(at, at + 1000) for at in range(0, 4000, 1000)))
    fold.send(read(700, 1000), read(1000, 2000), read(2000, 2300), read(2600, 3000), read(3000, 3500))
    assert (ranges(fold.wait(3500)), lanes(fold)["copy"].trust) == ([(1000, 2000, "audited")], "unchecked")
    assert ranges(fold.wait(200)) == [(1000, 2000, "audited"), (2000, 3000, "unchecked")]
    assert ranges(fold.wait(10_000).send(read(3500, 4000)))[2:] == [(3000, 4000, "audited")]
    assert fold.states() == []
    fold.send({"type": "acknowledge", "dataset": "d", "accept": True, "reason": "the consumer crashed"})
    assert lanes(fold)["copy"].trust == "accepted"


def test_max_lag_counts_from_the_oldest_span_that_waits(fold):
    fold.send({"type": "job", "job": "copy", "inputs": ["d"], "max_lag": 300}, sent(0, 10))
    assert fold.wait(299).send(sent(10, 20)).states() == []
    assert fold.wait(2).states() == [("missing_checkpoint", "firing")]
    assert fold.send(read(0, 10)).states() == [("missing_checkpoint", "resolved")]
    assert fold.send(read(10, 20)).wait(3000).states() == [("missing_checkpoint", "resolved")]
    assert fold.send(read(20, 20, span={"behind": at(0)})).wait(1).states() == [("missing_checkpoint", "firing")]
    assert fold.send({"type": "job", "job": "copy", "max_lag": 0}).states() == [("missing_checkpoint", "resolved")]


def test_what_is_built_while_rows_are_lacking_stays_tainted_until_it_is_accepted(fold):
    built = []

    def build(run):
        built.append(run)
        fold.send(point("in", 5, run, reads="table"), point("out", 5, run, writes=run), end(run))

    def trusts():
        return [fold.all("trust", dataset=run)[-1].trust for run in built]

    both = {"expected": {"count": 10}, "into": "table"}
    build("before")
    alert = fold.send(read(0, 10, 9, span=both)).alerts()[0].alert
    build("during")
    fold.send(read(0, 10, run="again", span=both))
    build("after")
    assert trusts() == ["sound", "tainted", "sound"]
    assert fold.all("trust", dataset="during")[-1].alerts == [alert]
    fold.send(read(10, 20, 9, span=both))
    build("later")
    assert trusts()[3] == "tainted"
    accept = {"type": "acknowledge", "accept": True, "reason": "a test payment"}
    fold.send(accept | {"alert": alert})
    assert (trusts(), fold.states()) == (["sound", "tainted", "sound", "accepted"], MENDED)
    fold.send(read(20, 30, 9, span=both)).send(accept | {"dataset": "table"})
    assert (lanes(fold)["copy"].trust, fold.states()) == ("accepted", MENDED)


def test_past_the_limit_on_open_cells_the_oldest_are_unchecked_with_an_alert(fold, monkeypatch):
    monkeypatch.setattr(lane, "MOST_OPEN_CELLS", 3)
    fold.send(sent(0, 1000), read(0, 1000), *(sent(at, at + 1000) for at in range(1000, 6000, 1000)))
    assert ranges(fold) == [(0, 1000, "audited"), (1000, 3000, "unchecked")]
    assert fold.states() == [("missing_checkpoint", "firing")]
    assert fold.send(read(3000, 4000)).states() == [("missing_checkpoint", "resolved")]


@pytest.mark.parametrize("lost", [0, 1])
def test_a_lanes_state_is_bounded(monkeypatch, lost):
    monkeypatch.setattr(stretches, "MOST", 10)
    fold, sizes = Fold(), []
    for cells in (range(100, 160), range(160, 700)):
        for n in cells:
            fold.send(sent(n * 1000, n * 1000 + 1000), read(n * 1000, n * 1000 + 1000, 1000 - lost * (n % 2)))
        sizes.append(sum(len(value) for key, value in fold.store.items() if key.startswith((b"sgl", b"sgt"))))
    assert 0 < sizes[1] < 1.1 * sizes[0]
    flagged = [range(start, end) for start, end, state in ranges(fold) if state == "lost"]
    assert all(any(n * 1000 in span for span in flagged) == bool(lost) for n in range(101, 700, 2))
    assert fold.states() == BAD * lost
