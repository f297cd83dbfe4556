import msgspec
import pytest

from tallystick_schemas import formats
from tallystick_schemas.formats import Format, NewerFormat, Upgrade
from tallystick_stream.fold import messages
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.to_runs import Died
from tallystick_stream.fold.state import State
from tests.support.fold import Memory

THIRD = Format(
    "toy", [Upgrade("b", ["to 2"], lambda text: text + "b"), Upgrade("c", ["to 3"], lambda text: text + "c")]
)


@pytest.mark.parametrize(("found", "sql", "text"), [(1, ["to 2", "to 3"], "abc"), (2, ["to 3"], "ac"), (3, [], "a")])
def test_only_the_missing_upgrades_run_and_in_order(found, sql, text):
    assert (THIRD.statements(found), THIRD.upgraded("a", found)) == (sql, text)


def test_a_newer_format_is_refused_by_name():
    THIRD.check(3, "The file")
    with pytest.raises(NewerFormat, match="The file has toy format 4, and this release reads up to 3"):
        THIRD.check(4, "The file")


def test_an_older_message_is_upgraded_as_it_is_read(monkeypatch):
    before = formats.MESSAGE.current
    swapped = Upgrade("the run comes first", record=lambda old: ["died", old[2], old[1]])
    monkeypatch.setattr(formats, "MESSAGE", Format("message", [*formats.MESSAGE.upgrades, swapped]))
    assert messages.decode_for_runs(msgspec.msgpack.encode([["died", 5, "r"]]), before) == [Died("r", 5)]
    assert messages.decode_for_runs(messages.encode([Died("r", 5)]), before + 1) == [Died("r", 5)]


class Old(Record, tag="count"):
    count: int


class New(Record, tag="counts"):
    counts: list[int]


@pytest.mark.parametrize("inline", [0, 16])
def test_an_older_state_value_is_upgraded_as_it_is_read(monkeypatch, inline):
    store = Memory()
    before = State(store, b"x", Old | bytes)
    for name, value in (("a", Old(7)), ("b", b"\xff")):
        before.group("g", inline).put(name, value)
    store.apply(before.take_changes())
    listed = Upgrade("counts are lists", record=lambda old: ["counts", [old[1]]] if old[0] == "count" else old)
    monkeypatch.setattr(formats, "STATE", Format("state", [listed]))
    group = State(store, b"x", New | bytes).group("g", inline)
    assert (group.get("a"), group.get("b")) == (New([7]), b"\xff")
