"""The pages as HTML, which is all that a browser without scripts gets."""

import csv
import io
import json
import subprocess

import pytest

from tallystick_ledger.queries import strays
from tallystick_ledger.server.pages import shell
from tallystick_ledger.server.pages.views.console import EXAMPLES
from tallystick_schemas import intake
from tallystick_schemas.figures import sketches
from tests.ledger.server.pages.reading import page
from tests.support.kafka import wait_for
from tests.support.shop import leaking, point, run

MARKUP = "\"'><x-own a={{7*7}}>/?#%&\n</textarea></title>"


def test_the_front_page_has_the_open_alerts_and_its_filters_work(shop):
    assert "Totals do not balance in load_orders" in page(shop, "/").text
    filtered = page(shop, "/", owner="finance").text
    assert "Run failed in export_invoices" in filtered
    assert "in load_orders" not in filtered


def test_an_alert_says_what_broke_what_it_affects_and_what_to_type(shop):
    text = page(shop, f"/alerts/{shop.alert_of('load_orders')}").text
    for part in ("-10,956.80", "daily_revenue", "orders-team", "Last good run load_", f"show {shop.leaky_run} --url"):
        assert part in text


def test_a_run_marks_the_step_that_leaked_and_shows_its_seal(shop):
    found = page(shop, f"/runs/{shop.leaky_run}")
    assert [name.split()[-1] for name in found.classes("box step")] == ["plain", "good", "bad", "good"]
    assert found.classes("arrow").count("arrow bad") == 1
    assert "count is off by -214 at valid" in found.text
    assert shop.sql("select root from seals where run = ?", shop.leaky_run)[0][0] in found.text


def test_a_run_that_balances_within_itself_but_misread_is_not_shown_green(shop):
    shop.send(run("wrote", "writer", [point("out", {"count": 10}, writes="misread")]))
    shop.send(run("misread", "misreader", [point("in", {"count": 9}, reads="misread"), point("out", {"count": 9})]))
    assert "misread balanced" not in page(shop, "/runs/misread").text
    assert shop.alert_of("misreader")
    assert "Broken count is off by -1 at in" in page(shop, "/runs/misread").text
    assert "misread broken" in page(shop, "/runs", job="misreader").text


def test_shards_loops_unions_and_empty_checkpoints_are_drawn(shop):
    steps = [point("part", {"count": 5}, frame="eu", shard=n, shards=2) for n in (1, 2)]
    steps += [point("batch", {"count": 1}, frame="us", expect="any") for _ in range(40)]
    steps += [point("both", {"count": 10}, after=["part", "batch"]), point("nothing", {})]
    shop.send(run("shapes", "shapes", steps))
    found = page(shop, "/runs/shapes")
    assert len(found.classes("box step")) == 4
    assert found.classes("arrow").count("arrow bad") == 2
    assert "14 more checkpoints left out" in found.text
    assert "left out" not in page(shop, "/runs/shapes", everything="true").text


def test_the_graph_is_coloured_by_trust_and_can_be_narrowed(shop):
    whole = page(shop, "/lineage", show="all").text
    for node in ("load_orders: job · 1 open alert", "shop.orders: unchecked", "marts.revenue: tainted in 1 of 30"):
        assert node in whole
    trouble = page(shop, "/lineage", show="trouble").text
    assert "marts.revenue" in trouble
    assert "load_customers" not in trouble
    assert len(page(shop, "/lineage", focus="marts.revenue", depth=1).classes("box")) == 3
    assert "marts.churn" in page(shop, "/lineage", focus="CRM", direction="downstream").text
    assert "Which one? marts.churn marts.revenue" in page(shop, "/lineage", focus="marts").text
    assert "No nodes match" in page(shop, "/lineage", as_of="2001-01-01T00:00").text
    assert "Did you mean 'load_orders'" in page(shop, "/lineage", focus="laod_orders").text


def test_a_write_by_a_failed_run_keeps_its_dataset_red_after_the_job_recovers(shop):
    def writing(partition):
        return [point("in", {"count": 1}), point("out", {"count": 1}, writes="doubted", partition=partition)]

    shop.send(run("doubt1", "doubter", writing("a"), outcome="failed") + run("doubt2", "doubter", writing("b")))
    assert "doubted broken 1 of 2" in page(shop, "/datasets", q="doubted").text
    shop.send(run("doubt3", "doubter", writing("a")))
    assert "doubted sound" in page(shop, "/datasets", q="doubted").text


def test_search_finds_jobs_datasets_runs_and_alerts(shop):
    wanted = {"/jobs/load_orders", "/datasets/shop.orders", f"/alerts/{shop.alert_of('load_orders')}"}
    assert wanted <= page(shop, "/search", q="ORDERS").addresses()
    assert f"/runs/{shop.leaky_run}" in page(shop, "/search", q="load_orders-").addresses()
    assert "Nothing found" in page(shop, "/search", q="%_absent").text


@pytest.mark.parametrize("query", EXAMPLES.values(), ids=EXAMPLES)
def test_each_example_query_runs(shop, query):
    assert " ms." in page(shop, "/sql", query=query).text


def test_a_download_holds_no_formula_and_is_never_cut_short_quietly(shop):
    response = shop.http.get("/sql.csv", params={"query": "select '=1+1' as \"@a\", -1.50 as b, 'é,\n' as c"})
    rows = list(csv.reader(io.StringIO(response.content.decode("utf-8-sig"))))
    assert rows == [["'@a", "b", "c"], ["'=1+1", "-1.50", "é,\n"]]
    assert "more than 100,000 rows" in page(shop, "/sql.csv", 400, query="from range(100001)").text


def test_the_console_keeps_a_long_cell_whole_and_promises_only_what_it_gives(shop):
    assert "a" * 5000 + "z" in page(shop, "/sql", query="select repeat('a', 5000) || 'z'").text
    assert "The first 2 rows" in page(shop, "/sql", query="select repeat('a', 1500000) from range(9)").text
    text = page(shop, "/sql", query="from range(100001)").text
    assert "at most 100,000 in all" in text
    assert "tallystick sql 'from range(100001)' --format csv --max-rows 1000000 --url" in text


@pytest.mark.parametrize("word", ["plain", "-dash", "it's $HOME; `x`", "two\nlines", "\x1b[2J\r'\\日本"])
def test_a_command_gives_its_words_back_unchanged(word):
    line = shell.command("http://a", "show", word, job=word, accept=True, partition=None)
    assert "\x1b" not in line
    script = 'tallystick() { printf "%s\\0" "$@"; }; ' + line
    words = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")[:-1]
    options = ["--job", word, "--accept", "--url", "http://a"]
    assert words == (["show", *options, "--", word] if word == "-dash" else ["show", word, *options])


def test_strays_are_grouped_by_cause_with_their_sender_field_and_fix(shop):
    bad = {"type": "checkpoint", "job": "sloppy", "name": "a"}
    shop.send(
        [
            {"type": "heartbeat", "run": "s"},
            *(bad | {"run": f"s{n}", "measures": {"count": f"{n},0"}} for n in range(9)),
        ]
    )
    found = page(shop, "/strays", q="sloppy")
    assert len(found.classes("card alert")) == 1
    for part in ("9 events", "Field measures", 'Fix Write it like "1234.50"', "Job sloppy"):
        assert part in found.text
    (each,) = [link for link in found.addresses() if "cause=" in link]
    assert len(page(shop, each).classes("card alert")) == 9
    assert "Fix Rename measure to measures" in page(shop, "/strays", run="typo").text


@pytest.mark.parametrize(
    ("event", "field", "fix"),
    [
        ({"type": "ned", "run": "r"}, "type", "make type one of start, checkpoint"),
        ({"type": "end"}, "run", "add run"),
        ({"type": "end", "run": 7}, "run", "make run a valid string"),
        ({"type": "end", "run": "r", "outcome": "ok"}, "outcome", "make outcome 'succeeded'"),
        ({"type": "end", "run": "r", "time": "noon"}, "time", "make time an RFC 3339"),
        ({"eventTime": "2026-01-01T00:00:00Z", "run": {}, "job": {"namespace": "a", "name": "b"}}, "run.runId", "add"),
    ],
)
def test_a_real_refusal_is_split_into_its_field_and_fix(event, field, fix):
    first = strays.diagnose(intake.read(json.dumps(event).encode()).reason)[0]
    assert (first.field, first.fix[: len(fix)]) == (field, fix)


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("/runs/absent", 404, "no run 'absent'"),
        ("/jobs/absent", 404, "no job 'absent'"),
        ("/elsewhere", 404, "Not found"),
        ("/runs?since=yesterday", 400, "yesterday"),
        ("/lineage?as_of=then", 400, "is not a time"),
        ("/sql?query=from+nowhere", 400, "nowhere"),
    ],
)
def test_a_bad_address_gets_a_page_that_says_why(shop, address, status, cause):
    assert cause in page(shop, address, status).text


def test_an_acknowledgement_needs_a_reason(shop):
    shop.send(leaking("unreasoned", "unreasoned"))
    response = shop.http.post("/acknowledge", data={"alert": shop.alert_of("unreasoned"), "reason": " "})
    assert response.status_code == 400
    assert shop.sql("select state from alerts where job = 'unreasoned'") == [["firing"]]


def test_users_text_stays_text_and_every_link_made_from_it_works(shop):
    text, named = MARKUP, {"frame": MARKUP, "partition": MARKUP}
    steps = [
        point("a", {text: 2}, reads=f"in{text}", **named),
        point(text, {text: 1}, writes=text, version=text, **named),
        {"type": "info", "values": {text: text}},
    ]
    shop.send([{"type": "job", "job": text, "owner": text, "runbook": "javascript:void(0)"}])
    shop.send([*run(text, text, steps, outcome="failed", error=text), {"type": text, "run": text}])
    shop.send([{"type": "acknowledge", "alert": shop.alert_of(text), "reason": text, "by": text}])
    found = [page(shop, address, q=text) for address in ("/", "/search", "/datasets", "/jobs", "/plan")]
    found += [page(shop, "/strays", run=text), page(shop, "/lineage", focus=text), page(shop, "/runs", job=text)]
    found += [page(shop, "/sql", query="select job as '<x-own>' from jobs --</textarea><x-own>")]
    links = {link for one in found for link in one.addresses() if "x-own" in link or link.startswith("/alerts/")}
    assert {link.split("/")[1] for link in links} >= {"runs", "jobs", "datasets", "alerts"}
    for one in found + [page(shop, link) for link in links]:
        assert "x-own" not in {tag for tag, _ in one.tags}
        assert not any("a" in attributes for _, attributes in one.tags)
        assert all(link[0] in "/#" and link[:2] != "//" for link in one.addresses())


def test_a_runs_page_lists_its_records_as_text(shop):
    blank = sketches.empty("fingerprint(id)", [0], "text")
    for name, keys in (("in", ["kept", "<x-own>"]), ("out", ["kept"])):
        sketch = sketches.with_rows(blank, zip(keys))
        figures = {"measures": {blank.measure: str(sketch.fingerprint())}, "sketch": sketches.to_json(sketch)}
        shop.send([{"type": "checkpoint", "run": "keyed", "name": name} | figures])
    wait_for(lambda: shop.sql("select key from records where run = 'keyed'"), lambda: "no record was named")
    found = page(shop, "/runs/keyed")
    assert "fingerprint(id) is different at out" in found.text
    assert "out against in Key Change Rows <x-own> missing" in found.text
    assert "x-own" not in {tag for tag, _ in found.tags}
