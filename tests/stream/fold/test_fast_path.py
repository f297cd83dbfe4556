"""The router gives the same with ordinary events as structs as it does with models alone."""

import json
import random

import pandas as pd
import pytest
from pydantic import BaseModel

import tallystick
from benchmarks import openlineage_workload, workload
from tallystick_schemas import events, fields, intake, limits, ordinary, times
from tallystick_stream.fold.messages import encode
from tallystick_stream.fold.route import Router

LEAST = {
    "start": {},
    "checkpoint": {"name": '"n"', "measures": '{"count":1}'},
    "heartbeat": {},
    "end": {},
    "report": {},
}
"""With each value as JSON text, so that it can be spelled in ways that no encoder would."""

NUMBERS = [
    *[
        "0",
        "1",
        "2",
        "-1",
        "-0",
        "-0.0",
        "0.00",
        "1.0",
        "1.50",
        "-0.5",
        "1e2",
        "1E-2",
        "1e400",
        "1e99999999999999999999",
    ],
    *map(str, [2**63 - 1, 2**63, 2**64, 10**20, 3_162_240_000, 3_162_240_001, 100_000, 100_001]),
    *["9" * 100, "9" * 101, "0." + "1" * 99, "0." + "1" * 100],
]
TIMES = [
    *(f"2026-03-01T02:03:04{rest}" for rest in ["Z", "z", "", "+00:00", "-00:00", "+01:30", "+0100", "+24:00"]),
    *(f"2026-03-01T02:03:04.{digits}Z" for digits in ["", "5", "123", "123456", "9999999", "123456789"]),
    *["2026-03-01 02:03:04Z", "2016-12-31T23:59:60Z", "2026-02-30T00:00:00Z", "2026-03-01T24:00:00Z", "2026-03-01"],
    *["0001-01-01T00:00:00+01:00", "9999-12-31T23:59:59-01:00", "0000-01-01T00:00:00Z"],
]
WORDS = ["", "a", "main", " ", "é", "😀", "\0", "\\u0000", '"', "\n", "1%", "NaN", "+1", "01", "1.", "day=1"]
CHOICES = ["same", "subset", "any", "succeeded", "failed", "aborted", "started", "running", "warn", "error", "end"]
LONG = ["x" * limits.NAME_CHARACTERS, "é" * limits.NAME_CHARACTERS, "x" * (limits.NAME_CHARACTERS + 1), "x" * 4097]
TEXTS = [json.dumps(text, ensure_ascii=False) for text in [*WORDS, *CHOICES, *TIMES, *NUMBERS, *LONG]]
DEEP = ["[" * depth + "]" * depth for depth in (61, 62, 63, 64, 990)]
SCALARS = [*NUMBERS, *TEXTS, *DEEP, "null", "true", "false", "[]", "{}", '"\\u0061"', '"\\ud800"', '"\\/"', "NaN"]
SUMS = ["count", "sum(a)", "fingerprint(a)"]
VALUES = [
    *SCALARS,
    *(f"[{value}]" for value in ['"a"', '""', "1", "null", '"\\u0000"', *TEXTS[-4:]]),
    *("[" + ",".join(['"a"'] * count) + "]" for count in (1_000, 1_001, 10_000, 10_001)),
    *(f'{{"{key}":{value}}}' for key in SUMS[:2] for value in SCALARS),
    *(f'{{{key}:"1"}}' for key in ['""', '"\\u0000"', *TEXTS[-4:]]),
    *['{"a":1,"a":1}', '{"b":1,"a":{"d":1.0,"c":-0}}', '{"😀":1,"\uff5e":2}', '{ "a":1}'],
]


def spelled(given):
    return "{" + ",".join(f'"{name}":{value}' for name, value in given) + "}"


def least(kind):
    return {"type": f'"{kind}"', "run": '"r"'} | LEAST[kind]


def routed(message):
    router = Router()
    receipt = router.route([message], 1_000_000, "http", "someone")
    return receipt, encode(router.messages), router.entries


def assert_same_fields(quick, model):
    """A struct may lack a field only if its model has nothing in it."""
    if isinstance(quick, list):
        for pair in zip(quick, model, strict=True):
            assert_same_fields(*pair)
    elif isinstance(model, BaseModel) and not isinstance(quick, BaseModel):
        assert not model.model_extra
        for name in type(model).model_fields:
            assert_same_fields(getattr(quick, name, None), getattr(model, name))
    else:
        assert repr(quick) == repr(model)


def is_ordinary(result):
    found = [result] if isinstance(result, intake.Parsed) else getattr(result, "events", [])
    return bool(found) and all(isinstance(parsed.event, ordinary.Event) for parsed in found)


@pytest.fixture
def compare(monkeypatch):
    """It returns whether the message took the fast path."""

    def compare(text):
        message = text if isinstance(text, bytes) else text.encode()
        quick, result = routed(message), intake.read_quickly(message)
        with monkeypatch.context() as patch:
            patch.setattr(intake, "read_quickly", intake.read)
            assert quick == routed(message), message[:500]
        if is_ordinary(result):
            found = [result] if isinstance(result, intake.Parsed) else result.events
            assert_same_fields([one.event for one in found], [one.event for one in intake.read(message).events])
        return is_ordinary(result)

    return compare


@pytest.mark.parametrize("kind", ordinary.STRUCTS)
def test_any_value_in_any_field_of_the_model(kind, compare):
    taken = {"type"}
    for name in [*events.MODELS[kind].model_fields, "x_own", "unknown", "specversion"]:
        own = name in ordinary.STRUCTS[kind].__struct_fields__
        for value in VALUES if own else VALUES[::7]:
            if compare(spelled((least(kind) | {name: value}).items())):
                taken.add(name)
    assert taken == {"type", *ordinary.STRUCTS[kind].__struct_fields__}


@pytest.mark.parametrize(
    ("field", "model", "struct", "given"),
    [
        ("inputs", events.Usage, ordinary.Usage, {"dataset": '"d"'}),
        ("assertions", events.Assertion, ordinary.Assertion, {"name": '"n"', "ok": "true"}),
    ],
)
def test_any_value_in_any_part_of_a_report(field, model, struct, given, compare):
    taken = set()
    for name in [*model.model_fields, "unknown"]:
        for value in VALUES:
            if compare(spelled((least("report") | {field: f"[{spelled((given | {name: value}).items())}]"}).items())):
                taken.add(name)
    assert taken == set(struct.__struct_fields__)


def test_fields_together_in_any_order_and_damaged(compare):
    chance, taken = random.Random(1), 0
    likely = ['"a"', '"b"', "1", '"1"', '["a"]', '{"sum(a)":"0.10"}', '"2026-03-01T02:03:04Z"', '"subset"', "null"]
    fitting = {
        (kind, name): [
            v
            for v in likely
            if isinstance(intake.read(spelled((least(kind) | {name: v}).items()).encode()), intake.Accepted)
        ]
        for kind in LEAST
        for name in events.MODELS[kind].model_fields
    }
    for _ in range(3_000):
        kind = chance.choice([*LEAST, "checkpoint", "checkpoint"])
        given = least(kind)
        for name in chance.sample(list(events.MODELS[kind].model_fields), chance.randrange(6)):
            given[name] = chance.choice(fitting[kind, name] or [given.get(name, "1")])
        if kind == "checkpoint" and chance.random() < 0.3:
            given["measures"] = spelled((key, chance.choice(SCALARS)) for key in chance.sample([*SUMS, "min(a)"], 2))
        pairs = chance.sample(list(given.items()), len(given))
        if chance.random() < 0.1:
            pairs = chance.choice([pairs[1:], [*pairs, pairs[0]]])
        message = spelled(pairs).encode()
        if chance.random() < 0.2:
            at, scrap = chance.randrange(len(message) + 1), chance.choice([b"", b" ", b"\xff", b"\0", b"0", b"-", b"}"])
            message = message[:at] + scrap + message[at + chance.randrange(2) :]
        taken += compare(message)
    assert 1_000 < taken < 2_500


def test_what_producers_send_goes_straight_into_structs(tmp_path, compare):
    sent, frame = [], pd.DataFrame({"a": [1, 2], "b": [0.1, -2.5]})
    about = {"partition": {"day": "1"}, "params": {"rate": 1.5}}
    with tallystick.run("job", url=tmp_path, listeners=[sent.append], **about) as run:
        measures = ["count", "sum(a)", "sum(b)", "distinct(a)"]
        run.checkpoint("in", frame, measures=measures, reads="t", version="3")
        run.checkpoint("none", frame[:0], measures=measures, expect="subset", info={"why": "a test"})
        run.checkpoint("out", frame, measures=measures, plus=["none"], appends="u", tolerance=0.1)
    messages = [json.dumps(event, separators=(",", ":")).encode() for event in sent]
    assert len(messages) == 5
    for message in [*messages, *workload.events(3)]:
        assert compare(message)
        assert isinstance(intake.read_quickly(message), intake.Parsed)
    assert all(compare(json.dumps(event)) for event in sent)
    assert all(compare(message) for _, message in openlineage_workload.events(3))


def outcome(function, *arguments):
    try:
        return repr(function(*arguments))
    except ValueError as error:
        return str(error)


def test_the_shortcuts_that_both_paths_share_change_no_value():
    for text in TIMES:
        assert outcome(fields.as_time, text) == outcome(times.parse, text)
    for text in [*NUMBERS[:10], "00", "0.", "10", "10.010", "-10"]:
        signed = text if text.startswith("-") else f"+{text}"  # No shortcut takes a plus.
        for read in (fields.as_bound, *(lambda value, key=key: fields.as_measures({key: value}) for key in SUMS)):
            assert outcome(read, text) == outcome(read, signed).replace("+", "")
