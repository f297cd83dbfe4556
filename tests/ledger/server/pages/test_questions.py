"""The questions that people bring to the pages."""

import subprocess
from pathlib import Path

import pytest

from tallystick_ledger.queries import standing
from tests.ledger.server.pages.reading import PAGE, Parsed, page
from tests.support.parts import TALLYSTICK
from tests.support.served import environment
from tests.support.shop import leaking, point, run


def load(name, job, dataset, partition, lost=0, source=None, rows=100):
    read = {"reads": source, "partition": partition} if source else {}
    write = point("out", {"count": rows - lost}, writes=dataset, partition=partition)
    return run(name, job, [point("in", {"count": rows}, **read), write], partition=partition)


def answer(shop, form, **more):
    return shop.http.post("/acknowledge", data=form.hidden_fields() | {"reason": "Known"} | more, headers=PAGE)


def test_each_failure_has_its_own_run_figures_and_fate(shop):
    def attempt(name, partition, lost):
        steps = [point("in", {"count": 1000}), point("mid", {"count": 1000 - lost})]
        return run(name, "daily", [*steps, point("out", {"count": 1000 - lost}, writes="daily", partition=partition)])

    shop.send(attempt("mon", "a", 7) + attempt("tue", "b", 300) + attempt("mon-again", "a", 0))
    address = f"/alerts/{shop.alert_of('daily')}"
    text = page(shop, address).text
    assert "count -300 700, against 1,000 at mid, against in open" in text
    assert "count -7 993, against 1,000 at mid, against in repaired by mon-again" in text
    shop.send(attempt("tue-again", "b", 0))
    assert "by run tue-again" in page(shop, address).text


def test_a_form_from_before_a_later_loss_acknowledges_nothing_and_asks_again(shop):
    shop.send(leaking("early", "twice"))
    form = page(shop, f"/alerts/{shop.alert_of('twice')}")
    shop.send(leaking("later", "twice", lost=900))
    refused = answer(shop, form)
    assert refused.status_code == 409
    assert "It had 1 open failure, and now has 2. New, in run later: count is 100" in Parsed(refused).text
    assert shop.sql("select state from alerts where job = 'twice'") == [["firing"]]
    assert answer(shop, Parsed(refused)).status_code == 303
    assert shop.sql("select state from alerts where job = 'twice'") == [["acknowledged"]]


def test_a_failed_backfill_is_one_row_and_is_acknowledged_or_accepted_at_once(shop):
    job = "back\nfill"
    shop.send([{"type": "job", "job": job, "owner": "growth"}])
    shop.send([event for day in range(1, 41) for event in load(f"b{day}", job, "clicks", f"n={day}", lost=day)])
    front = page(shop, "/", owner="growth")
    assert len(front.classes("card alert")) == 1
    assert "40 failures" in front.text
    assert answer(shop, front).status_code == 303
    assert shop.sql("select state, count(*) from alerts where job = ? group by 1", job) == [["acknowledged", 40]]
    assert shop.sql("select distinct trust from datasets where dataset = 'clicks'") == [["broken"]]
    (link,) = [link for link in front.addresses() if link.startswith("/incident")]
    assert answer(shop, page(shop, link), accept="true").status_code == 303
    assert "Accepted in 40 of 40 partitions" in page(shop, "/datasets/clicks").text
    (link,) = [link for link in page(shop, "/", owner="growth", state="resolved").addresses() if "each=" in link]
    assert len(page(shop, link).classes("card alert")) == 30


def test_an_alert_shows_what_is_tainted_and_what_to_run_again_even_once_resolved(shop):
    shop.send(load("up", "upper", "top", "d=1", lost=1) + load("down", "lower", "below", "d=1", source="top", rows=99))
    address = f"/alerts/{shop.alert_of('upper')}"
    text = page(shop, address).text
    assert "broken top d=1 tainted below d=1" in text
    assert "1 upper d=1 2 lower d=1" in text
    assert "Root cause Totals do not balance in upper" in page(shop, "/datasets/below").text
    shop.send(load("up-again", "upper", "top", "d=1"))
    text = page(shop, address).text
    assert "still tainted" in text
    assert "plan 1 lower d=1" in text
    assert "lower d=1" in page(shop, "/plan").text
    shop.send(load("next-day", "lower", "below", "d=2"))
    assert "lower: job · tainted" in page(shop, "/lineage", focus="lower").text


def test_a_day_that_was_never_written_is_named_and_keeps_the_page_from_green(shop):
    days = [day for day in range(1, 31) if day not in (1, 17)]
    shop.send(load("oct", "sell", "sales", "day=2026-10-31"))
    shop.send([event for day in days for event in load(f"n{day}", "sell", "sales", f"day=2026-11-{day:02}", rows=day)])
    for given in ({}, {"partition": "2026-11"}):
        found = page(shop, "/datasets/sales", **given)
        assert found.classes("verdict") == ["verdict unchecked"]
        assert "Never written: 2026-11-01, 2026-11-17." in found.text
        assert "2026-11-16: 16 2026-11-17: never written 2026-11-18: 18" in found.text
    assert page(shop, "/datasets/sales", partition="day=2026-11-02").classes("verdict") == ["verdict sound"]
    assert page(shop, "/datasets/sales", partition="day=2026-11-17").classes("verdict") == ["verdict unchecked"]


def test_a_read_that_disputes_a_whole_day_shows_though_each_partition_is_sound(shop):
    shop.send([event for where in "ab" for event in load(f"w-{where}", "split", "split", f"day=1/region={where}")])
    shop.send(load("sum", "summer", "summed", "day=1", source="split", rows=150))
    assert shop.alert_of("summer")
    assert page(shop, "/datasets/split").classes("verdict") == ["verdict broken"]
    assert "split broken" in page(shop, "/datasets", trust="broken", q="split").text


def test_columns_aliases_and_sql_are_shown_and_found(shop):
    schema = {"schema": {"fields": [{"name": f"payer_iban{n}", "type": "string"} for n in range(200)]}}
    job = {"namespace": "spark", "name": "enrich", "facets": {"sql": {"query": "select * from raw_payers"}}}
    event = {"eventTime": "2026-01-01T00:00:00Z", "eventType": "COMPLETE", "run": {"runId": "ol"}, "job": job}
    shop.send([event | {"outputs": [{"namespace": "hive", "name": "payers", "facets": schema}]}])
    shop.send([{"type": "dataset", "dataset": "hive:payers", "aliases": ["s3://lake/who_pays"]}])
    shop.send(run("native", "native", [{"type": "lineage", "outputs": ["n"], "sql": "select 42"}]))
    text = page(shop, "/datasets/hive:payers").text
    assert "Columns payer_iban0 string" in text
    assert "Also named s3://lake/who_pays Written by spark:enrich" in text
    assert shop.http.get("/datasets/s3://lake/who_pays").headers["location"] == "/datasets/hive%3Apayers"
    assert "SQL select * from raw_payers" in page(shop, "/jobs/spark:enrich").text
    assert "SQL select 42" in page(shop, "/jobs/native").text
    for words, why in (("IBAN199", "column payer_iban199"), ("who_pa", "alias s3://lake/who_pays")):
        for address in ("/search", "/datasets"):
            assert f"hive:payers {why}" in page(shop, address, q=words).text
    assert "warehouse.orders column amount" in page(shop, "/search", q="ware amou").text


def test_parts_of_names_and_dates_find_partitions_and_runs(shop):
    day = shop.leaky_run.removeprefix("load_orders-")
    found = page(shop, "/search", q=f"{day[5:]} orders").addresses()
    assert {f"/datasets/warehouse.orders?partition={day}", f"/runs/{shop.leaky_run}"} <= found
    assert f"/datasets/marts.revenue?partition={day}" not in found
    shop.send([event | {"time": "2020-02-29T23:00:00Z"} for event in leaking("leap", "old", lost=0)])
    for words in ("2020-02", "2020-02-29 OL"):
        assert [link for link in page(shop, "/runs", q=words).addresses() if "/runs/" in link] == ["/runs/leap"]
    assert "/runs/leap" not in page(shop, "/runs", q="2020-02-28").addresses()
    assert f"/runs/{shop.leaky_run}" in page(shop, "/runs", job="d_ord", partition=day[5:]).addresses()


def test_a_reconciliation_shows_how_its_records_differ(shop, tmp_path):
    (tmp_path / "a.csv").write_text("id,x,note\n1,1,a\n2,2,b\n3,3,c\n")
    (tmp_path / "b.csv").write_text("id,x\n2,2\n3,4\n")
    words = ["reconcile", "a.csv", "b.csv", "--key", "id", "--job", "copy", "--url", shop.url]
    assert subprocess.run([TALLYSTICK, *words], cwd=tmp_path, env=environment(), check=False).returncode == 1
    text = page(shop, "/runs/" + shop.sql("select run from runs where job = 'copy'")[0][0]).text
    assert "Source 3 rows a.csv Only here, so not compared: note Target 2 rows b.csv" in text
    assert (
        "1 missing from the target 0 only in the target 1 changed 0 duplicated Changed records, by column x 1" in text
    )


@pytest.mark.parametrize("values", [{"records": 3, "only_in": {"source": 1}}, {"changes_by_column": {"x": "many"}}])
def test_a_run_that_only_claims_to_be_a_reconciliation_still_has_a_page(shop, values):
    name = f"claim-{len(values)}"
    start, *rest = run(name, "claim", [{"type": "info", "values": values}])
    shop.send([start | {"code": "tallystick reconcile", "params": {"source": [1]}}, *rest])
    assert "Unchecked" in page(shop, f"/runs/{name}").text


def test_groups_that_differ_come_largest_first(shop):
    def by_currency(name, **counts):
        groups = [{"key": [key], "measures": {"count": count}} for key, count in counts.items()]
        return point(name, {"count": 60}, by=["c"], groups=groups)

    shop.send(run("fx", "fx", [by_currency("in", a=10, b=20, c=25, d=5), by_currency("out", a=12, b=13, c=30, d=5)]))
    text = page(shop, "/runs/fx").text
    assert "3 checks did not pass, and 1 did" in text
    assert "c=b count -7 13 20 c=c count +5 30 25 c=a count +2 12 10" in text


def test_a_dbt_run_shows_its_models_and_a_model_its_broken_laws_first(shop):
    start, end = run("dbt", "dbt.shop", [])
    for model, rows in (("fine", 9), ("fanned", 11)):
        laws = point(f"laws of {model}", {"a(x)": 1, "count": 9})
        first, *rest = run(model, f"dbt.shop.{model}", [laws, point(model, {"a(x)": 1, "count": rows}, writes=model)])
        shop.send([start, first | {"parent": "dbt"}, *rest])
    shop.send([end])
    found = page(shop, "/runs/dbt")
    assert (found.classes("verdict"), found.classes("slot")[:2]) == (["verdict broken"], ["slot broken", "slot sound"])
    assert "count broken +2 11 9 a(x) holds" in page(shop, "/runs/fanned").text


def test_a_renamed_job_lists_its_earlier_runs(shop):
    shop.send(leaking("before", "old_name", lost=0) + leaking("after", "new_name", lost=0))
    shop.send([{"type": "retire", "job": "old_name", "successor": "new_name", "reason": "Tidier", "by": "ops"}])
    assert {"/runs/before", "/runs/after", "/jobs/old_name"} <= page(shop, "/jobs/new_name").addresses()
    assert "Renamed to new_name" in page(shop, "/jobs/old_name").text


def test_a_command_copied_from_a_page_works_as_pasted(shop):
    text = page(shop, "/datasets/marts.revenue").text
    line = text[text.index("tallystick gate") : text.rindex(" Copy")]
    done = subprocess.run(
        ["sh", "-c", line], env=environment(PATH=f"{Path(TALLYSTICK).parent}:/bin"), capture_output=True, check=False
    )
    assert (done.returncode, b"tainted" in done.stdout) == (1, True)


def test_what_the_server_remembers_is_what_the_views_say(shop):
    shop.send(load("gone", "taken", "taken_back", "p"))
    assert "taken_back sound" in page(shop, "/datasets", q="taken_back").text
    ((version,),) = shop.sql("select version from versions where run = 'gone'")
    shop.send([{"type": "retract", "dataset": "taken_back", "partition": "p", "version": version, "reason": "Wrong"}])
    assert "taken_back unchecked" in page(shop, "/datasets", q="taken_back").text
    text = page(shop, "/datasets").text
    for dataset, trusts in shop.sql("select dataset, list(trust) from datasets where dataset != 'split' group by 1"):
        assert f"{dataset} {standing.worst(trusts)}" in text
