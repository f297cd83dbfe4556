import pytest

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.server.access import tokens
from tallystick_ledger.server.access.policy import COOKIE, Policy, Refusal, scope_needed
from tests.support.served import SECRETS, TOKENS

KNOWN = tokens.load(TOKENS, None)
SECRET = "s3cret-0123456789"


def status(policy, method="GET", path="/api/v1/runs", now=0, **headers):
    headers = {"host": "127.0.0.1:8470"} | {name.replace("_", "-"): value for name, value in headers.items()}
    judged = policy.judge(method, path, headers, now)
    return judged.status if isinstance(judged, Refusal) else 200


@pytest.mark.parametrize(
    ("method", "path", "scope"),
    [
        ("GET", "/healthz", None),
        ("GET", "/static/site.css", None),
        ("GET", "/metrics", "read"),
        ("GET", "/api/v1/lineage", "read"),
        ("GET", "/healthz/more", "read"),
        ("GET", "/a/route/added/later", "read"),
        ("POST", "/api/v1/sql", "read"),
        ("POST", "/api/v1/events", "emit"),
        ("POST", "/api/v1/lineage/", "emit"),
        ("POST", "/api/v1/lineage/batch", "emit"),
        ("POST", "/acknowledge", "admin"),
        ("POST", "/static/site.css", "admin"),
        ("POST", "/a/route/added/later", "admin"),
        ("DELETE", "/api/v1/events", "admin"),
    ],
)
def test_a_route_that_the_rule_does_not_name_is_closed(method, path, scope):
    assert scope_needed(method, path) == scope


@pytest.mark.parametrize(
    ("host", "on_loopback", "on_a_trusted_network"),
    [
        ("localhost:8470", 200, 200),
        ("[::1]:8470", 200, 200),
        ("host.docker.internal:8470", 200, 200),
        ("Ledger.example.com", 200, 200),
        ("a.svc.example", 200, 200),
        ("server:8470", 403, 200),
        ("other.example", 403, 403),
        ("localhost.other.example", 403, 403),
        ("127.0.0.1.other.example", 403, 403),
        ("[", 403, 403),
        ("", 403, 403),
    ],
)
def test_without_tokens_only_known_names_are_answered(host, on_loopback, on_a_trusted_network):
    hosts = ["https://ledger.example.com:8443", "*.svc.example"]
    assert status(Policy((), hosts), host=host) == on_loopback
    assert status(Policy((), hosts, trust_network=True), host=host) == on_a_trusted_network


def test_on_a_trusted_network_a_program_may_post_under_any_name_and_a_page_may_not():
    policy, request = Policy(trust_network=True), {"method": "POST", "path": "/api/v1/events", "host": "a.example"}
    assert status(policy, **request) == 200
    assert status(policy, **request, origin="http://a.example") == 403


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"origin": "http://127.0.0.1:8470"}, 200),
        ({"origin": "https://ledger.example.com"}, 200),
        ({"origin": "http://127.0.0.1:3000"}, 403),
        ({"origin": "https://a.svc.example"}, 403),
        ({"origin": "null"}, 403),
        ({"sec_fetch_site": "cross-site"}, 403),
    ],
)
def test_a_post_from_another_sites_page_is_refused(headers, expected):
    assert status(Policy((), ["ledger.example.com", "*.svc.example"]), "POST", "/api/v1/events", **headers) == expected


def test_tokens_hold_even_on_a_trusted_network():
    assert status(Policy(KNOWN, trust_network=True)) == 401


def test_a_session_ends_at_its_time_and_with_its_token():
    session = KNOWN[1].session(until=100)
    assert SECRETS["viewer"] not in session
    assert status(Policy(KNOWN), now=99, cookie=f"other=1; {COOKIE}={session}") == 200
    assert status(Policy(KNOWN), now=101, cookie=f"{COOKIE}={session}") == 401
    assert status(Policy(KNOWN), now=101, cookie=f"{COOKIE}={session.replace('.100.', '.200.')}") == 401
    assert status(Policy(KNOWN[:1]), now=99, cookie=f"{COOKIE}={session}") == 401


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_tokens_file_is_read_as_people_save_it(tmp_path, encoding):
    file = tmp_path / "tokens"
    file.write_bytes(f"# Rotated yearly\r\n\r\nci:emit+read:{SECRET}:#x  # Airflow\r\n".encode(encoding))
    assert tokens.load("", file) == [tokens.Token(tokens.Caller("ci", frozenset({"emit", "read"})), f"{SECRET}:#x")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SECRET, "line 2: a token is written NAME:SCOPE"),
        (f"ci:{SECRET}:emit", "line 2: the scopes are"),
        (f"c i:emit:{SECRET}", "line 2: a name is"),
        ("ci:emit:s3cret", "line 2: a secret is 16"),
        (f"a:emit:{SECRET}\nb:admin:{SECRET}", "a and b have one secret"),
        ("", "holds no token"),
    ],
)
def test_a_bad_token_is_named_by_its_line_and_never_quoted(tmp_path, text, cause):
    (tmp_path / "tokens").write_text(f"# Tokens\n{text}")
    with pytest.raises(LedgerError, match=cause) as raised:
        tokens.load("", tmp_path / "tokens")
    assert "s3cret" not in str(raised.value)
