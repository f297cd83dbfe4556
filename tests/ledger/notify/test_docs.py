import re
import shlex

from tallystick_ledger.notify import destinations
from tallystick_ledger.queries.alerts import AlertDetails
from tests.support.pages import examples
from tests.support.parts import ROOT
from tests.support.receivers import DECLARED, SECRET, load


def blocks(page, *languages):
    return [text for language in languages for text in examples(page, language)]


def write_files(page, folder):
    for text in blocks(page, "yaml", "toml"):
        (folder / text.split()[1]).write_text(text)


def test_the_expectations_page(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files("expectations.md", tmp_path)
    steps = re.findall(r"^\$ tallystick (.*)\n([^$]*)", "".join(blocks("expectations.md", "console")), re.MULTILINE)
    assert len(steps) == 3
    for command, printed in steps:
        outcome = cli(*shlex.split(command))
        assert (outcome.err if outcome.status else outcome.out) == printed
    assert cli.json("apply", "tallystick.toml") == []


def test_the_client_page(cli):
    (example,) = blocks("client.md", "python")
    exec(example, {})


def test_the_settings_on_the_notifications_page(tmp_path, monkeypatch):
    for name, value in {"SLACK_WEBHOOK_TOKENS": "T0/B0/X0", "SMTP_PASSWORD": "x", "ARCHIVE_SECRET": SECRET}.items():
        monkeypatch.setenv(name, value)
    write_files("notifications.md", tmp_path)
    settings = destinations.configure(tmp_path / "notifications.yaml", None)
    alert = {"owner": "finance", "dataset_owner": None, "job": "load_orders", "dataset": None, "rule": "run_lost"}
    assert settings.receivers_of(alert) == ["pager", "finance-chat", "finance-mail"]


def test_the_message_on_the_notifications_page(bench, listener):
    def steady(text):
        return re.sub(r"[\d-]+ [\d:]+Z|[0-9a-f]{16}", "…", text.strip())

    runbook = {"type": "job", "job": "load_orders", "runbook": "https://example.com/runbooks/orders"}
    bench.start(link="https://ledger.example.com").emit(*DECLARED, runbook, *load("r1", 1000))
    bench.emit(*load("r2", partition="day=2026-03-01")).after(6)
    data = listener.requests[0].json()["data"]
    assert steady(f"{data['title']}\n{data['text']}") == steady(*blocks("notifications.md", "text"))
    page = (ROOT / "docs/reference/notifications.md").read_text()
    assert [key for key in AlertDetails.model_fields if f"`{key}`" not in page] == []
