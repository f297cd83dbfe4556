"""Faults planted in two public projects. A few run with the integration tests, and all with `make test-dbt-faults`."""

import re
import shutil

import pytest
import yaml

from tests.ledger.dbt.projects import Project

pytestmark = pytest.mark.timeout(3600)


@pytest.mark.parametrize(
    ("name", "only"),
    [
        pytest.param("jaffle_shop", ("orphan_money", "stale"), marks=pytest.mark.integration, id="a few"),
        pytest.param("jaffle_shop", None, marks=pytest.mark.long, id="jaffle_shop"),
        pytest.param("stripe", None, marks=pytest.mark.long, id="stripe"),
    ],
)
def test_each_fault_is_named_at_its_model_and_no_harmless_change_is(name, only, samples, tmp_path):
    folder, clean = tmp_path / "project", tmp_path / "clean"
    project = Project(shutil.copytree(samples / "dbt" / name, folder, copy_function=shutil.copyfile))
    for path in (folder, *folder.rglob("*/")):
        path.chmod(0o755)
    project.run("dbt", "seed")
    laws = project.laws("run")
    assert len({law["model"] for law in laws if law["ok"]}) >= 0.9 * len({law["model"] for law in laws})
    project.tallystick("dbt", "accept")
    shutil.copytree(folder, clean)

    cases = yaml.safe_load((samples / "dbt/cases.yml").read_text())[name]
    # A case with a note is one that conservation cannot see.
    for case in [case for case in cases if "note" not in case and (only is None or case["id"] in only)]:
        shutil.rmtree(folder)
        shutil.copytree(clean, folder)
        _plant(project, case)
        if "skip" in case:
            project.run("dbt", "run", "--exclude", *case["skip"])
        project.tallystick("dbt", "check" if "skip" in case else "run", status=int(bool(case["must_name"])))
        alerts = project.alerts()
        assert bool(alerts) == bool(case["must_name"]), (case, alerts)
        for model in case["must_name"]:
            assert case.get("at", "") in alerts[model], (case, alerts)


def _plant(project, case):
    if "plant" in case:
        project.in_duckdb(case["plant"])
    if "edit" in case:
        model, pattern, replacement = case["edit"]
        (path,) = (path for path in project.folder.rglob(f"{model}.sql") if "target" not in path.parts)
        path.write_text(re.sub(pattern, replacement, path.read_text(), count=1))
