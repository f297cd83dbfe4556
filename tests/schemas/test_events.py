import base64
import json
from decimal import Decimal

import jsonschema
import msgspec
import pydantic
import pytest

from tallystick_schemas import canonical, entries, events, framing, intake, json_schema
from tests.support import stories
from tests.support.fold import Fold, point
from tests.support.parts import ROOT


def read(document):
    return intake.read(document if isinstance(document, bytes) else json.dumps(document).encode())


def with_sum(number):
    return b'{"type":"checkpoint","run":"r","name":"a","measures":{"sum(x)":%s}}' % number


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ({"run": "r"}, "type: is required"),
        ({"type": "chekpoint"}, "type: 'chekpoint' is not one of start, checkpoint"),
        ({"type": "end"}, "run: is required"),
        ({"type": "end", "run": ""}, "run: "),
        ({"type": "end", "run": "a\0b"}, "run: holds a NUL"),
        ({"type": "end", "run": "r", "outcome": "ok"}, "outcome: should be 'succeeded', 'failed' or 'aborted'"),
        ({"type": "end", "run": "r", "seq": 0}, "seq: "),
        ({"type": "end", "run": "r", "seq": True}, "seq: "),
        ({"type": "end", "run": "r", "grace": "5"}, "grace: '5' is text"),
        ({"type": "end", "run": "r", "time": "2026-01-01"}, "time: '2026-01-01' is not an RFC 3339 time"),
        ({"type": "end", "run": "r", "time": "2026-01-01T10:00:00"}, "with an offset"),
        ({"type": "end", "run": "r", "schema_version": 2}, "schema_version: 2 is newer"),
        (
            {"type": "checkpoint", "run": "r", "name": "a", "measure": {}},
            "measures: is required (the event has 'measure')",
        ),
        (point("a", -1), "measures: count: '-1' is not a whole number"),
        (point("a", "1,000"), "measures: count: '1,000' is not a number"),
        (point("a", measures={"sum(x)": None}), "measures: sum(x): null is not a value"),
        (point("a", measures={f"m{n}": 1 for n in range(1001)}), "limit of 1,000"),
        (point("a", 1, reads="d", writes="e"), "reads, writes, appends, deletes: give only one"),
        (point("a", 1, shard=3, shards=2), "shard: 3 is more than shards"),
        (point("a", 1, tolerance={"count": "-1"}), "tolerance: "),
        (point("a", 1, x_blob="x" * 2**20), "the limit is 1 MiB"),
        (with_sum(b"1e999999999"), "sum(x): the number needs more than 100 digits"),
        (with_sum(b"9" * 101), "sum(x): the number needs more than 100 digits"),
        (with_sum(b"NaN"), "not valid JSON"),
        (with_sum(b'1,"sum(x)":2'), "the key 'sum(x)' appears twice"),
        (b'{"type":"end","run":"r","x_":' + b"[" * 64 + b"]" * 64 + b"}", "more than 64 levels"),
        (b'{"type":"end","run":"caf\xe9"}', "UTF-8"),
        (b"7", "an event is a JSON object"),
        ({"type": "acknowledge", "alert": "a", "reason": " "}, "reason: is empty"),
        ({"type": "job", "job": "j", "schedule": {"cron": "61 * * * *"}}, "schedule.cron: "),
        ({"type": "job", "job": "j", "schedule": {"cron": "@daily", "zone": "Mars"}}, "schedule.zone: "),
        ({"type": "job", "job": "j", "bounds": {"a": {"count": {"minimum": 1}}}}, "bounds.a.count: minimum is not"),
        ({"specversion": "1.0", "type": "com.example", "data": {"type": "end"}}, "CloudEvents: run: is required"),
        ({"specversion": "1.0", "type": "com.example"}, "CloudEvents: data: "),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_rejection_names_the_field(document, reason):
    assert reason in read(document).reason


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        (b"12345678901234567890.123456789", "12345678901234567890.123456789"),
        (b'"1234.50"', "1234.50"),
        (b"9" * 100, "9" * 100),
        (b"1.0E7", "10000000"),
        (b"-0.0", "0.0"),
        (b'"NaN"', "NaN"),
    ],
)
def test_a_value_keeps_every_digit(written, kept):
    assert read(with_sum(written)).events[0].event.measures == {"sum(x)": kept}
    assert events.Checkpoint.model_validate_json(with_sum(written)).measures == {"sum(x)": kept}


def test_the_canonical_form_sorts_keys_by_utf16_and_keeps_numbers_as_written():
    value, form = canonical.loads('{"b": [1.50, -0, 1E3], "\uffff": 1, "😀": "\\u001f\\u00e9\\/"}'.encode())
    assert form.decode() == '{"b":[1.50,-0,1E3],"😀":"\\u001fé/","\uffff":1}'
    assert value["b"][0] == Decimal("1.5")


def test_a_partition_object_means_its_sorted_pairs():
    assert read(point("a", 1, partition={"h": 7, "d": "x"})).events[0].event.partition == "d=x/h=7"


@pytest.mark.parametrize(
    ("fields", "warning"),
    [({"aftr": []}, "The nearest field is 'after'"), ({"appends": "d"}, "counts as a repeat"), ({"x_own": 1}, None)],
)
def test_warnings(fields, warning):
    result = read(point("a", 1, **fields))
    assert [warning in text for text in result.warnings] == ([True] if warning else [])
    assert json.loads(result.events[0].body).items() >= fields.items()


@pytest.mark.parametrize("carried", ["data", "data_base64"])
def test_a_cloudevent_gives_its_data_and_is_kept_as_it_came(carried):
    event = point("a", 1)
    data = event if carried == "data" else base64.b64encode(json.dumps(event).encode()).decode()
    envelope = {"specversion": "1.0", "type": "checkpoint", "source": "s", "id": "1", carried: data}
    (parsed,) = read(envelope).events
    assert (parsed.hash, parsed.message) == (read(event).events[0].hash, json.dumps(envelope))


A, B = '{"a": 1}', '{"b": "é"}'


@pytest.mark.parametrize(
    "data",
    [
        f"{A}\n{B}\n".encode(),
        f"\ufeff{A}\r\n\r\n{B}\r\n".encode(),
        f"{A}\r{B}".encode(),
        f"{A}\n{B}".encode("utf-16"),
        f"[{A}, {B}]".encode(),
        f"[\n{A},\n{B},\n".encode(),
        '{\n  "a": 1\n}\n{\n  "b": "é"\n}'.encode(),
    ],
)
def test_messages_are_found_however_the_file_was_saved(data):
    assert [json.loads(message) for message in framing.split(data)] == [{"a": 1}, {"b": "é"}]


def test_models_are_frozen():
    assert all(model.model_config["frozen"] for model in events.MODELS.values())
    assert all(model.__struct_config__.frozen for model in entries.MODELS.values())


def test_every_entry_starts_with_its_format_and_kind():
    assert {model.__struct_fields__[:2] for model in entries.MODELS.values()} == {("format", "entry")}
    with pytest.raises(pydantic.ValidationError):
        read(point("a", 1)).events[0].event.name = "b"


def test_the_json_schema_files_are_current():
    found = {path.name: path.read_text() for path in (ROOT / "schemas" / "json").iterdir()}
    assert found == json_schema.files(), "Run `make schemas`."


def test_real_events_and_entries_fit_their_schemas_and_models():
    declared = {"type": "job", "job": "load_orders_1", "requires": ["loaded"]}
    sent = [declared, *stories.story(1, runs=12, loss_rate=0.4).events, point("open", 1)]
    fold = Fold().send(*sent, b"not JSON")
    event_schema, entry_schema = (jsonschema.Draft202012Validator(s) for s in json_schema.schemas().values())
    for event in sent[:20]:
        event_schema.validate(event)
    assert not event_schema.is_valid({"type": "checkpoint", "run": "r"})
    for entry in fold.entries:
        assert msgspec.json.decode(entries.encode(entry), type=type(entry)) == entry
    one_of_each = {entry.entry: entry for entry in fold.entries}
    assert one_of_each.keys() >= {"event", "check", "progress", "seal", "read", "review", "version", "alert", "stray"}
    for entry in one_of_each.values():
        entry_schema.validate(json.loads(entries.encode(entry)))


@pytest.mark.parametrize(("depth", "is_accepted"), [(62, True), (63, False)])
@pytest.mark.parametrize("beside", [b"{},", b'"},{",', b"{},{},"])
def test_the_nesting_limit_is_not_fooled_by_objects_side_by_side(depth, is_accepted, beside):
    nested = (b"[" + beside) * (depth - 1) + b"[]" + b"]" * (depth - 1)
    result = read(b'{"type":"start","run":"r","params":{"a":%s}}' % nested)
    assert isinstance(result, intake.Accepted) == is_accepted
