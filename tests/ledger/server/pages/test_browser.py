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
    page.get_by_label("Job", exact=True).fill("load_orders")
    page.get_by_label("Verdict").select_option("unbalanced")
    page.get_by_role("button", name="Filter").click()
    page.wait_for_url(f"{shop.url}/runs?job=load_orders&verdict=unbalanced")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.keyboard.type("/churn")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="marts.churn")).to_be_visible()


def test_names_that_a_browser_would_take_for_paths_open_their_pages(page, shop):
    shop.send(run("..", "dots", [point("loaded", {"count": 1}, writes="a/../b?c#d")]))
    page.goto(f"{shop.url}/jobs/dots")
    page.get_by_role("link", name="..", exact=True).click()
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
    assert page.locator(".box").count() > 500
    worst = page.locator(".box.bad").first
    expect(worst).to_be_in_viewport()
    assert worst.locator("text").first.bounding_box()["height"] >= 10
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
    for address in ("/", alert, "/runs", f"/runs/{shop.leaky_run}", "/datasets/warehouse.orders", "/sql"):
        page.goto(shop.url + address)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 380, address
