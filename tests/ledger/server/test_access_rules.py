import time

import pytest

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.server.access import tokens
from tallystick_ledger.server.access.callers import Caller, Grant
from tallystick_ledger.server.access.policy import Policy, Refusal, scope_needed
from tallystick_ledger.server.access.sessions import COOKIE, Session, SignOuts
from tests.support.served import SECRETS, TOKENS

KNOWN = tokens.Keyring(tokens.of_variable(TOKENS))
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
    assert status(Policy(None, hosts), host=host) == on_loopback
    assert status(Policy(None, hosts, trust_network=True), host=host) == on_a_trusted_network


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
    assert (
        status(Policy(None, ["ledger.example.com", "*.svc.example"]), "POST", "/api/v1/events", **headers) == expected
    )


def test_tokens_hold_even_on_a_trusted_network():
    assert status(Policy(KNOWN, trust_network=True)) == 401


def test_a_session_ends_at_its_time_and_with_its_token():
    cookie = Session("id", 100, "viewer", ()).cookie(SECRETS["viewer"])
    assert SECRETS["viewer"] not in cookie
    assert status(Policy(KNOWN), now=99, cookie=f"other=1; {COOKIE}={cookie}") == 200
    assert status(Policy(KNOWN), now=101, cookie=f"{COOKIE}={cookie}") == 401
    longer = Session("id", 200, "viewer", ()).cookie("a guess").rpartition(".")[0]
    assert status(Policy(KNOWN), now=101, cookie=f"{COOKIE}={longer}.{cookie.rpartition('.')[2]}") == 401
    assert status(Policy(tokens.Keyring(KNOWN.tokens()[:1])), now=99, cookie=f"{COOKIE}={cookie}") == 401


def test_a_sign_out_outlives_a_restart_and_ends_only_its_own_session(tmp_path):
    ended, other = (Session.start("viewer", 60).cookie(SECRETS["viewer"]) for _ in range(2))
    Policy(KNOWN, sign_outs=SignOuts(tmp_path / "file")).sign_out(ended)
    again = Policy(KNOWN, sign_outs=SignOuts(tmp_path / "file"))
    assert [status(again, now=time.time(), cookie=f"{COOKIE}={one}") for one in (ended, other)] == [401, 200]


def test_a_token_expires_and_takes_its_sessions_with_it():
    policy = Policy(tokens.Keyring(tokens.of_variable(f"ci:read+expires=19700101T000140Z:{SECRET}")))
    cookie = f"{COOKIE}={Session('id', 1000, 'ci', ()).cookie(SECRET)}"
    for header in ({"authorization": f"Bearer {SECRET}"}, {"cookie": cookie}):
        assert [status(policy, now=now, **header) for now in (99, 100)] == [200, 401]
    assert "ci expired at 1970-01-01T00:01:40" in policy.holder_of(SECRET).reason


def test_a_changed_file_holds_at_once_and_a_mistake_in_it_keeps_no_token_alive(tmp_path, caplog):
    file = tmp_path / "tokens"
    file.write_text(f"old:read:old-{SECRET}\n")
    policy = Policy(tokens.Keyring((), file))

    def statuses():
        return [status(policy, authorization=f"Bearer {name}-{SECRET}") for name in ("old", "new")]

    assert statuses() == [200, 401]
    file.write_text(f"a mistake\nnew:read:new-{SECRET}\n")
    assert statuses() == [401, 200]
    assert "line 1: a token is written" in caplog.text
    file.unlink()
    assert (statuses(), status(policy)) == ([401, 401], 401)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_tokens_file_is_read_as_people_save_it(tmp_path, encoding):
    file = tmp_path / "tokens"
    file.write_bytes(f"# Rotated yearly\r\n\r\nci:emit+read:{SECRET}:#x  # Airflow\r\n".encode(encoding))
    expected = tokens.Token(Caller("ci", [Grant(frozenset({"emit", "read"}))]), f"{SECRET}:#x")
    assert tokens.Keyring((), file).tokens() == [expected]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SECRET, "line 2: a token is written NAME:SCOPE"),
        (f"ci:{SECRET}:emit", "line 2: the scopes are"),
        (f"c i:emit:{SECRET}", "line 2: a name is"),
        ("ci:emit:s3cret", "line 2: a secret is 16"),
        (f"a:emit:{SECRET}\nb:admin:{SECRET}", "a and b have one secret"),
        (f"ci:jobs=a:{SECRET}", "line 2: the scopes are"),
        (f"ci:emit+expires=soon:{SECRET}", "line 2: expires is written"),
        ("", "holds no token"),
    ],
)
def test_a_bad_token_is_named_by_its_line_and_never_quoted(tmp_path, text, cause):
    (tmp_path / "tokens").write_text(f"# Tokens\n{text}")
    with pytest.raises(LedgerError, match=cause) as raised:
        tokens.Keyring((), tmp_path / "tokens")
    assert "s3cret" not in str(raised.value)
