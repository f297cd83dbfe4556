import json

import pytest

from tallystick_ledger.settings import SettingsError
from tallystick_ledger.workflows.declarations import changes, files
from tests.support.receivers import load

FULL = """
x_shared: &shared {owner: finance, schedule: "@daily"}
jobs:
  load_orders:
    <<: *shared
    command: [python, load.py]
    inputs: [{dataset: shop.orders, partition: {day: 1}}]
    requires: audited
    bounds: {loaded: {count: {min: 1001}, sum(amount): {max: 12345678901234567.89, max_change: 0.10}}}
datasets:
  warehouse.orders: {job: load_orders, aliases: [orders], info: {tier: 1, share: 0.5, gold: true}}
"""


@pytest.fixture
def apply(cli, tmp_path):
    def apply(text, *options):
        (tmp_path / "jobs.yaml").write_text(text)
        return [tuple(row.values())[1:] for row in cli.json("apply", tmp_path / "jobs.yaml", *options)]

    apply.cli = cli
    return apply


def test_the_ledger_follows_the_file_and_only_differences_are_sent(apply):
    cli = apply.cli
    assert len(apply(FULL)) == 2
    cli.emit({"type": "job", "job": "load_orders", "code": "from the build"}, *load("r1", 1000))
    assert cli.rows("select rule from alerts order by 1") == [("missing_checkpoint",), ("out_of_bounds",)]
    assert apply(FULL.replace("1001", "'1001'")) == []

    bare = "jobs:\n  load_orders:\n    owner: sales\n"
    change = [("load_orders", "changed", "inputs, command, owner, schedule, requires, bounds")]
    assert apply(bare, "--dry-run") == change
    assert apply(bare) == change
    assert apply(bare) == []
    cli.emit(*load("r2", 1000))
    assert cli.rows(
        "select owner, code, schedule ->> 'cron', (select count(*) from checks where run = 'r2' and scope = 'job'),"
        "(select count(*) from events where type = 'job' and contains(body, '12345678901234567.89')) from declared_jobs"
    ) == [("sales", "from the build", "never", 0, 1)]


def test_pruning_clears_only_what_the_same_source_dropped(apply, tmp_path):
    apply("source: sales\njobs: {theirs: {owner: sales}}")
    apply("source: finance\njobs: {kept: {owner: a}, dropped: {schedule: '@daily'}, moved: {owner: a}}")
    apply("source: sales\njobs: {moved: {owner: a}}")
    rest = "source: finance\njobs: {kept: {owner: a}}"
    (tmp_path / "jobs.yaml").write_text(rest)
    assert "The job dropped was applied earlier" in apply.cli("apply", tmp_path / "jobs.yaml").err
    assert apply(rest, "--prune") == [("dropped", "cleared", "schedule")]
    assert apply(rest, "--prune") == []
    (tmp_path / "jobs.yaml").write_text("jobs: {kept: }")
    outcome = apply.cli("apply", tmp_path / "jobs.yaml", "--prune")
    assert outcome.status == 2 and "needs `source: NAME`" in outcome.err


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        (["schedule:", "  cron: 0 25 * * *"], "line 4: jobs.j.schedule.cron: "),
        (["schedule:", "  cron: 0 2 * * *", "  timezone: UTC"], "line 5: jobs.j.schedule.timezone: this key is not"),
        (["schedule:", "  cron: 0 2 * * *", "  grace: a while"], "line 5: jobs.j.schedule.grace: expected seconds"),
        (["schedule:", "  zone: UTC"], "line 3: jobs.j.schedule: 'cron' is missing"),
        (["bounds:", "  loaded:", "    count:", "      mni: 1"], "line 6: jobs.j.bounds.loaded.count.mni: this key is"),
        (
            ["bounds:", "  loaded:", "    count: {min: 2, max: 1}"],
            "line 5: jobs.j.bounds.loaded.count: min (2) is more",
        ),
        (["bounds:", "  loaded:", "    count:", "      max: 1,000"], "line 6: jobs.j.bounds.loaded.count.max: "),
        (["bounds:", "  count: {min: 1}"], "line 4: jobs.j.bounds.count.min: expected bounds such as CHECKPOINT:"),
        (["bounds:", "  loaded:", "    count: {}"], "line 5: jobs.j.bounds.loaded.count: expected bounds"),
        (["requires:", "- a", "- 2"], "line 5: jobs.j.requires[1]: expected text"),
        (["owner: a", "time: 2030-01-01T00:00:00Z"], "line 4: jobs.j.time: this key is not known"),
    ],
)
def test_an_error_names_its_line(tmp_path, lines, error):
    (tmp_path / "a.yaml").write_text("jobs:\n  j:\n" + "".join(f"    {line}\n" for line in lines))
    with pytest.raises(SettingsError) as raised:
        files.read([tmp_path / "a.yaml"])
    (said,) = str(raised.value).splitlines()
    assert f"a.yaml, {error}" in said


def test_a_job_in_two_files_names_both_and_nothing_is_sent(apply, tmp_path):
    (tmp_path / "a.yaml").write_text("jobs:\n  fine:\n  j: {owner: a}\n")
    (tmp_path / "b.toml").write_text('\n[jobs.j]\nowner = "b"\n')
    assert apply.cli("apply", tmp_path / "a.yaml", "--check")[:2] == (0, "No errors in 2 declarations.\n")
    outcome = apply.cli("apply", tmp_path / "a.yaml", tmp_path / "b.toml")
    assert outcome.status == 2
    assert "b.toml: jobs.j: it is already declared in " in outcome.err and "a.yaml, line 3" in outcome.err
    assert not apply.cli.folder.exists()


def test_what_is_sent_without_reading_the_ledger_clears_absent_expectations(apply, tmp_path):
    apply(FULL)
    (tmp_path / "a.yaml").write_text("jobs: {load_orders: {owner: sales}}")
    apply.cli.emit(*(change.event() for change in changes.blind_changes(files.read([tmp_path / "a.yaml"]))))
    ((owner, *rest),) = apply.cli.rows("select owner, requires, bounds, schedule from declared_jobs")
    assert (owner, *map(json.loads, rest)) == ("sales", [], {}, {"cron": "never"})
