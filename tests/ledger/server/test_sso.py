"""People sign in through a real Keycloak, to a server that a real nginx has put under a path."""

import html
import re
from contextlib import contextmanager

import httpx
import pytest
from starlette.exceptions import HTTPException

from tallystick_ledger import settings
from tallystick_ledger.server.access import sso
from tests.support import keycloak, nginx
from tests.support.kafka import free_port
from tests.support.pages import examples
from tests.support.receivers import load
from tests.support.served import SECRETS, TOKENS, serving

SECRET = "client-secret-0123456789"
PEOPLE = {"ada": ["red-oncall", "staff"], "bob": ["staff"], "eve": ["contractors"]}


def settings_file(folder, issuer):
    """The manual's own example."""
    (example,) = [text for text in examples("access.md", "yaml") if "issuer:" in text]
    (folder / "sso.yaml").write_text(re.sub(r"issuer: \S+", f"issuer: {issuer}", example))
    return folder / "sso.yaml"


def realm(link):
    mapping = {"claim.name": "groups", "full.path": "false", "id.token.claim": "true"}
    mapper = {"name": "groups", "protocol": "openid-connect", "protocolMapper": "oidc-group-membership-mapper"}
    client = {"clientId": "tallystick", "secret": SECRET, "redirectUris": [f"{link}/sign-in/callback"]}
    client |= {"protocolMappers": [mapper | {"config": mapping}], "attributes": {"pkce.code.challenge.method": "S256"}}
    users = [
        {"username": name, "firstName": name, "lastName": name, "email": f"{name}@example.com", "groups": groups}
        | {"enabled": True, "emailVerified": True, "credentials": [{"type": "password", "value": name}]}
        for name, groups in PEOPLE.items()
    ]
    groups = [{"name": name} for name in {name for names in PEOPLE.values() for name in names}]
    return {"realm": "company", "clients": [client], "users": users, "groups": groups}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("sso"), free_port()
    link = f"http://127.0.0.1:{port}/tallystick"
    with keycloak.started(realm(link), folder) as issuer:
        options = ["--sso", settings_file(folder, issuer), "--link", link]
        with serving(folder / "ledger", 0, options, TALLYSTICK_TOKENS=TOKENS, SSO_SECRET=SECRET) as server:
            (location,) = examples("access.md", "nginx")
            with nginx.proxying(port, location.replace("http://127.0.0.1:8470", server.url), folder):
                server.link = link
                server.send(load("r", job="red.load", writes="red.orders") + load("b", job="blue.load"))
                yield server


def forget_secure(response):
    """A browser sends a Secure cookie to loopback, and httpx does not."""
    for cookie in response.request.extensions["jar"]:
        cookie.secure = False


@contextmanager
def browser():
    def mark(request):
        request.extensions["jar"] = client.cookies.jar

    hooks = {"request": [mark], "response": [forget_secure]}
    with httpx.Client(follow_redirects=True, trust_env=False, headers={"Accept": "text/html"}, timeout=60) as client:
        client.event_hooks = hooks
        yield client


def address(page, pattern):
    return page.url.join(html.unescape(re.search(pattern, page.text)[1]))


def sign_in(client, url, name, **options):
    form = client.get(address(client.get(url), r'id="single-sign-on"[^>]* href="([^"]+)"'))
    credentials = {"username": name, "password": name}
    return client.post(address(form, r'<form[^>]* action="([^"]+)"'), data=credentials, **options)


def acknowledge(client, site, job):
    form = {"alert": site.alert_of(job), "reason": "known", "by": "somebody else", "back": "/runs"}
    return client.post(f"{site.link}/acknowledge", data=form, headers={"Origin": site.link.rpartition("/")[0]})


real = pytest.mark.integration
slow = pytest.mark.timeout(900)


@real
@slow
def test_a_person_lands_where_they_were_going_and_acknowledges_their_own_under_their_verified_name(site):
    with browser() as ada:
        page = sign_in(ada, f"{site.link}/runs?job=red.load", "ada")
        assert (page.status_code, page.url) == (200, f"{site.link}/runs?job=red.load")
        assert "red.*" in acknowledge(ada, site, "blue.load").text
        assert acknowledge(ada, site, "red.load").url == f"{site.link}/runs"
    assert site.sql("select job, acknowledged_by, acknowledged_sender from alerts order by job") == [
        ["blue.load", None, None],
        ["red.load", "ada@example.com", "ada@example.com"],
    ]


@real
@slow
def test_groups_give_scopes_and_signing_out_ends_a_copied_session_too(site):
    with browser() as bob, browser() as eve:
        refused = sign_in(eve, site.link, "eve")
        assert refused.status_code == 403 and "claim has: contractors" in refused.text
        assert sign_in(bob, site.link, "bob").status_code == 200
        assert "bob@example.com has only read" in acknowledge(bob, site, "blue.load").text
        copied = {"Cookie": f"tallystick_session={bob.cookies['tallystick_session']}"}
        assert eve.get(site.link + "/runs", headers=copied).status_code == 200
        assert bob.post(f"{site.link}/sign-out").url == f"{site.link}/sign-in"
        assert eve.get(site.link + "/runs", headers=copied).status_code == 401


@real
@slow
def test_the_providers_answer_works_once_and_only_in_the_browser_that_asked(site):
    with browser() as bob, browser() as other:
        callback = sign_in(bob, site.link, "bob", follow_redirects=False).headers["location"]
        assert other.get(callback).status_code == 400
        other.get(f"{site.link}/sign-in/provider", follow_redirects=False)
        assert [client.get(callback).status_code for client in (other, bob, bob)] == [400, 200, 400]


@real
@slow
def test_every_address_in_every_page_is_under_the_path_and_commands_work_through_it(site, cli, monkeypatch):
    with browser() as ada:
        sign_in(ada, site.link, "ada")
        found, seen = ["/tallystick/"], set()
        while found and len(seen) < 120:
            if (path := found.pop(0)) not in seen:
                seen.add(path)
                page = ada.get(httpx.URL(site.link).join(path))
                assert path.startswith("/tallystick/") and page.status_code == 200, path
                found += map(html.unescape, re.findall(r'(?:href|src|data-root)="(/[^"#]*)', page.text))
    assert {"/tallystick/lineage", "/tallystick/runs/r"} <= seen
    monkeypatch.setenv("TALLYSTICK_TOKEN", SECRETS["viewer"])
    assert len(cli.json("runs", "--url", site.link)) == 2


def test_a_path_that_the_proxy_takes_off_works_too_and_a_provider_that_is_away_is_named(tmp_path):
    issuer = f"http://127.0.0.1:{free_port()}"
    options = ["--sso", settings_file(tmp_path, issuer), "--link", "https://example.com/tallystick/"]
    with serving(tmp_path / "ledger", 0, options, SSO_SECRET=SECRET) as server:
        page = server.http.get("/runs", headers={"Accept": "text/html"})
        assert page.status_code == 401 and 'href="/tallystick/sign-in/provider?back=%2Fruns"' in page.text
        assert server.http.post("/api/v1/events", json={"type": "end", "run": "r"}).status_code == 401
        away = server.http.get("/sign-in/provider")
        assert away.status_code == 502 and issuer in away.text


@pytest.mark.parametrize(
    ("claims", "reason"),
    [
        ({"groups": ["staff"]}, "no 'email' claim"),
        ({"email": "a@example.com", "email_verified": False, "groups": ["staff"]}, "has not verified"),
        ({"email": "a@example.com", "groups": "staff-alumni"}, "in no group"),
        ({"email": "a@example.com"}, "claim has: nothing"),
    ],
)
def test_claims_that_prove_too_little_are_refused(tmp_path, monkeypatch, claims, reason):
    monkeypatch.setenv("SSO_SECRET", SECRET)
    provider = sso.SingleSignOn(settings.load(settings_file(tmp_path, "https://example.com"), sso.Settings))
    with pytest.raises(HTTPException, match=reason):
        provider.session_of(claims)
