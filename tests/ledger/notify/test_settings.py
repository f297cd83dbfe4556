import re
from decimal import Decimal

import pytest

from tallystick_ledger import settings as settings_file
from tallystick_ledger.notify import destinations
from tallystick_ledger.settings import SettingsError

HOOK = "receivers:\n  a:\n    webhook: http://127.0.0.1/x\n"
TOML = '[receivers.a]\nwebhook = "http://127.0.0.1/x"\n'


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        (
            "a.yaml",
            HOOK + "    secert: x\n",
            "line 4: receivers.a.secert: this key is not known. Did you mean 'secret'?",
        ),
        ("a.yaml", HOOK + "    secret: hunter2\n", "line 4: receivers.a.secret: expected whsec_"),
        (
            "a.yaml",
            HOOK + "    secret: ${NOT_SET_HERE}\n",
            "line 4: receivers.a.secret: the environment variable NOT_SET",
        ),
        ("a.yaml", HOOK + "    alertmanager: http://127.0.0.1\n", "line 2: receivers.a: give exactly one of"),
        ("a.yaml", HOOK + "  a:\n    webhook: x\n", "line 4: 'a' is already given on line 2"),
        ("a.yaml", HOOK + "  b: {webhook: 'file:///hunter2'}\n", "line 4: receivers.b.webhook: expected an address"),
        ("a.yaml", HOOK + "  b: {apprise: 'slak://hunter2'}\n", "line 4: receivers.b.apprise: Apprise does not"),
        ("a.yaml", HOOK + "routes:\n- to: a\n- job: x\n  to: aa\n", "line 7: routes[1].to: no receiver is named 'aa'"),
        (
            "a.yaml",
            HOOK + "routes:\n- to: a\n  rule:\n  - conflict\n  - mismach\n",
            "line 8: routes[0].rule[1]: no rule",
        ),
        ("a.yaml", HOOK + "routes:\n- job: x\n", "line 5: routes[0]: 'to' is missing"),
        (
            "a.yaml",
            HOOK + "routes:\n- job: *_eu\n",
            "line 5: this is not YAML: found undefined alias '_eu'. Put a value",
        ),
        ("a.yaml", HOOK + "timing: {wait: soon}\n", "line 4: timing.wait: expected seconds"),
        ("a.yaml", HOOK + "version: 2\n", "line 4: version: this release reads version 1"),
        ("a.yaml", HOOK + "\tlink: x\n", "line 4: this is not YAML"),
        ("a.yaml", "a: &a [*a]\n", "line 1: this is too deep"),
        ("a.yaml", HOOK + "base: &b {wait: soon}\ntiming:\n  <<: *b\n", "line 4: base: this key is not known"),
        ("a.yaml", HOOK + "link: !secret x\n", "line 4: the tag !secret is not known"),
        ("a.yaml", "", "line 1: 'receivers' is missing"),
        ("a.yaml", "- a\n", "line 1: expected keys with values"),
        (
            "a.toml",
            TOML + '\n[[routes]]\nto = "a"\n\n[[routes]]\njob = [\n"x",\n]\nto = "b"\n',
            "routes[1].to: no",
        ),
        ("a.toml", TOML + "[timing]\n# slow\nwiat = 3\n", "timing.wiat: this key is not known"),
        ("a.toml", TOML + "seals = x\n", "this is not TOML: Invalid value (at line 3"),
        ("a.toml", TOML + 'seals = [\n"x",\n', "this is not TOML"),
    ],
)
def test_an_error_names_its_line_and_no_secret(tmp_path, name, text, error):
    (tmp_path / name).write_text(text)
    with pytest.raises(SettingsError, match=f"{name}[,:] {re.escape(error)}") as raised:
        destinations.configure(tmp_path / name, None)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "text"), [("a.YML", HOOK), ("a.toml", TOML)])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, monkeypatch, encoding, name, text):
    monkeypatch.setenv("HOOK_PATH", "secret")
    (tmp_path / name).write_text("# žluť\n" + text.replace("/x", "/${HOOK_PATH}"), encoding, newline="\r\n")
    assert destinations.configure(tmp_path / name, None).receivers["a"].webhook == "http://127.0.0.1/secret"


def test_yaml_values_are_what_their_writer_meant(tmp_path):
    text = "no: [no, 02:30, 007, 2026-01-01, '1', 1_000, 0.1, 12345678901234567.89, true, ~]\n"
    text += "2024: {<<: {a: 1, b: 1}, b: 2}"
    (tmp_path / "a.yaml").write_text(text)
    assert settings_file.read(tmp_path / "a.yaml").data == {
        "no": ["no", "02:30", "007", "2026-01-01", "1", 1000, 0.1, Decimal("12345678901234567.89"), True, None],
        "2024": {"a": 1, "b": 2},
    }


@pytest.mark.parametrize(
    "text",
    [
        f"text: &t {'x' * 100_000}\ncopies: [{', '.join(['*t'] * 400)}]",
        f"key: &k {{? {'x' * 100_000} : 1}}\ncopies: [{', '.join(['{<<: *k}'] * 400)}]",
        "l0: &l0 [1]\n" + "".join(f"l{n + 1}: &l{n + 1} [*l{n}, *l{n}, *l{n}]\n" for n in range(30)),
    ],
    ids=["text", "keys", "nested"],
)
def test_aliases_that_would_fill_the_memory_are_refused_by_the_limit(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(SettingsError, match="over the limit of 500,000 values and 32,000,000 characters"):
        settings_file.read(tmp_path / "a.yaml")


def test_the_webhook_option_gets_everything_beside_a_file(tmp_path):
    (tmp_path / "a.yaml").write_text(HOOK + "routes: [{job: x, to: a}]")
    settings = destinations.configure(tmp_path / "a.yaml", "http://127.0.0.1/y")
    alert = dict.fromkeys(("owner", "dataset_owner", "dataset", "rule"))
    assert [settings.receivers_of(alert | {"job": job}) for job in "xy"] == [["webhook", "a"], ["webhook"]]
