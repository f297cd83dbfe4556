"""The pages in a real Chromium. Any script error, refused style or request to another site fails the test."""

import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.ledger.server.pages.chromium import chromium
from tests.support.parts import TALLYSTICK
from tests.support.served import SECRETS, TOKENS, environment, serving
from tests.support.shop import leaking, point, run

pytestmark = pytest.mark.integration
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


@pytest.fixture
def page(browser):
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda said: is_a_fault(said) and faults.append(said.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page
    assert faults == []


def is_a_fault(said):
    """Some tests ask for a refusal, or stop the server."""
    return said.type in ("error", "warning") and "Failed to load resource" not in said.text


def card(page, job):
    return page.locator(".alert", has_text=f"in {job}")


def test_a_new_user_pastes_the_example_and_sees_its_alert_arrive(page, tmp_path):
    with serving(tmp_path / "ledger") as server:
        for section in ("runs", "datasets", "lineage", "strays", ""):
            page.goto(f"{server.url}/{section}")
            expect(page.locator(".empty")).to_be_visible()
        example = page.locator(".shell code").inner_text()
        subprocess.run(["sh", "-c", example], env=environment(PATH=f"{Path(TALLYSTICK).parent}:/bin"), check=True)
        expect(card(page, "load_orders")).to_contain_text("count is 990 at loaded")
        expect(page).to_have_title(re.compile(r"^\(1\) Alerts"))
        server.stop()
        expect(page.locator("#live")).to_contain_text("Not connected")
    with serving(server.folder, urlsplit(server.url).port) as server:
        server.send(leaking("later", "later"))
        expect(card(page, "later")).to_be_visible()
        expect(page.locator("#live")).to_have_text("Live")


def test_an_alert_is_acknowledged_by_keyboard_while_others_arrive(page, shop):
    shop.send(leaking("typed", "typed"))
    page.goto(shop.url)
    card(page, "typed").locator("summary").press("Enter")
    expect(card(page, "typed").get_by_label("Reason")).to_be_focused()
    page.keyboard.type("The source ")
    shop.send(leaking("meanwhile", "meanwhile"))
    expect(card(page, "meanwhile")).to_be_visible()
    page.keyboard.type("was late")
    page.keyboard.press("Enter")
    expect(card(page, "typed").locator(".badge")).to_have_text("acknowledged")
    assert shop.sql("select acknowledged_reason from alerts where job = 'typed'") == [["The source was late"]]
    shop.send(leaking("healed", "meanwhile", lost=0))
    expect(card(page, "meanwhile")).to_have_count(0)


def test_an_open_runs_page_follows_it_to_its_seal(page, shop):
    *begun, end = leaking("going", "going")
    shop.send(begun)
    page.goto(f"{shop.url}/runs/going")
    expect(page.locator(".leak")).to_have_text("-10")
    shop.send([end])
    expect(page.get_by_text("Merkle root")).to_be_visible()


def test_a_link_to_a_guarded_page_leads_there_after_signing_in(page, tmp_path):
    with serving(tmp_path / "ledger", TALLYSTICK_TOKENS=TOKENS) as server:
        server.send(leaking("r1", "guarded"))
        address = f"{server.url}/alerts/{server.alert_of('guarded')}"

        def sign_in(name):
            page.goto(address)
            page.get_by_label("Token").fill(SECRETS[name])
            page.keyboard.press("Enter")
            expect(page.locator("h1")).to_contain_text("Totals do not balance")

        sign_in("viewer")
        expect(page.get_by_label("Reason")).to_have_count(0)
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/sign-in")
        sign_in("operator")
        page.get_by_label("Reason").fill("Known")
        page.keyboard.press("Enter")
        expect(page.get_by_text("by operator, with token operator")).to_be_visible()
        server.send(leaking("r2", "guarded", lost=0))
        expect(page.locator(".heading .badge")).to_have_text("resolved")


def test_filters_stay_in_the_address_and_slash_goes_to_search(page, shop):
    page.goto(f"{shop.url}/runs")
    page.get_by_label("Job", exact=True).fill("d_ord")
    page.get_by_label("Trust").select_option("broken")
    page.get_by_role("button", name="Filter").click()
    page.wait_for_url(f"{shop.url}/runs?job=d_ord&trust=broken")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.keyboard.type("/churn")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="marts.churn")).to_be_visible()


def test_names_that_a_browser_would_take_for_paths_open_their_pages(page, shop):
    shop.send(run("..", "dots", [point("loaded", {"count": 1}, writes="a/../b?c#d")]))
    page.goto(f"{shop.url}/jobs/dots")
    page.get_by_role("link", name="..", exact=True).first.click()
    expect(page.locator("h1")).to_have_text("..")
    page.locator(".box.dataset").click()
    expect(page.locator("h1")).to_have_text("a/../b?c#d")


def test_the_console_runs_a_query_and_downloads_it(page, shop):
    page.goto(f"{shop.url}/sql")
    page.get_by_label("Query").fill("select difference from checks\nwhere not ok and job = 'load_orders' order by 1")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".results td")).to_have_text(["-10956.80", "-214"])
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert download.value.path().read_text("utf-8-sig").split() == ["difference", "-10956.80", "-214"]


def test_a_graph_of_hundreds_of_nodes_opens_readable_on_its_trouble(page, shop):
    shop.send(
        [
            {"type": "job", "job": f"step_{n}", "inputs": [f"t_{n // 3}", f"t_{n // 7}"], "outputs": [f"t_{n}"]}
            for n in range(1, 250)
        ]
    )
    page.goto(f"{shop.url}/lineage")
    assert page.locator(".box").count() < 30
    page.get_by_role("link", name="All 5").click()
    page.wait_for_url("**/lineage?show=all")  # And for its end: a count does not wait for boxes still to be parsed.
    assert page.locator(".box").count() > 500
    worst = page.locator(".box.broken").first
    expect(worst).to_be_in_viewport()
    assert worst.locator("text").first.bounding_box()["height"] >= 9
    page.locator("[href='/jobs/step_200']").focus()
    traced = set(page.locator(".traced text:not(.note)").all_text_contents())
    assert {"t_0", "t_66", "step_200", "t_200"} <= traced
    assert "step_201" not in traced
    page.get_by_role("button", name="Fit").click()
    assert page.locator("#map svg").bounding_box()["height"] <= page.locator("#map").bounding_box()["height"]


def test_the_theme_follows_the_system_until_it_is_chosen(page, shop):
    page.emulate_media(color_scheme="dark")
    page.goto(f"{shop.url}/strays")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 19, 23)")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 246, 244)")


def test_no_page_is_wider_than_a_phone(page, shop):
    page.set_viewport_size({"width": 380, "height": 800})
    alert = f"/alerts/{shop.alert_of('load_orders')}"
    lists = ("/", "/runs", "/jobs", "/datasets", "/lineage", "/strays", "/plan", "/sql", "/search?q=orders")
    for address in (*lists, alert, f"/runs/{shop.leaky_run}", "/jobs/load_orders", "/datasets/warehouse.orders"):
        page.goto(shop.url + address)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 380, address


def test_a_form_left_open_asks_again_about_a_loss_that_came_meanwhile(page, shop):
    shop.send(leaking("night1", "nightly"))
    page.goto(shop.url)
    card(page, "nightly").locator("summary").click()
    card(page, "nightly").get_by_label("Reason").fill("Ten test rows")
    shop.send(leaking("night2", "nightly", lost=900))
    expect(card(page, "nightly")).to_contain_text("2 failures")
    card(page, "nightly").get_by_role("button", name="Acknowledge").click()
    expect(page.get_by_role("alert")).to_contain_text("New, in run night2: count is 100")
    assert shop.sql("select state from alerts where job = 'nightly'") == [["firing"]]
    page.get_by_role("button", name="Acknowledge all 2").click()
    expect(card(page, "nightly").locator(".badge")).to_have_text("acknowledged")


def test_long_and_cjk_labels_stay_inside_their_boxes(page, shop):
    job, dataset = "月次売上レポートの集計と会計システムへの連携処理" * 2, "postgres://WAREHOUSE:5432/" + "W" * 80
    shop.send([{"type": "job", "job": job, "inputs": ["会計.月次売上レポート_確定"], "outputs": [dataset]}])
    page.goto(f"{shop.url}/lineage?focus=月次売上レポートの")
    expect(page.locator(".box")).to_have_count(3)
    for box in page.locator(".box").all():
        outline = box.locator("rect").bounding_box()
        for text in (line.bounding_box() for line in box.locator("text").all()):
            assert text["x"] + text["width"] <= outline["x"] + outline["width"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_nothing_is_green_on_the_pages_of_a_killed_run_whose_checks_passed(page, shop, scheme):
    steps = [point("in", {"count": 5}), point("out", {"count": 5}, appends="half")]
    shop.send(run(f"killed-{scheme}", "killed", steps, outcome="aborted") + leaking("fine", "fine", lost=0))
    page.emulate_media(color_scheme=scheme)

    def greens(address):
        page.goto(shop.url + address)
        colours = page.locator("main *").evaluate_all(
            "all => all.map(e => getComputedStyle(e)).map(s => [s.color, s.backgroundColor, s.fill, s.stroke]).join()"
        )
        found = (map(int, colour) for colour in re.findall(r"rgb\((\d+), (\d+), (\d+)", colours))
        return sum(green > max(red, blue) + 8 for red, green, blue in found)

    assert greens("/runs/fine")
    for address in (
        f"/runs/killed-{scheme}",
        "/runs?job=killed",
        "/jobs/killed",
        "/datasets/half",
        "/lineage?focus=half",
    ):
        assert greens(address) == 0, address
