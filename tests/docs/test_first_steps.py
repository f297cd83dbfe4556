"""What a newcomer does first: the demo, the README's own example, and an installation outside the checkout."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support import transcripts
from tests.support.pages import page
from tests.support.parts import ROOT, TALLYSTICK, missing

README = (ROOT / "README.md").read_text()


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_prints_what_the_readme_shows_and_can_be_run_again(cli):
    for _ in range(2):
        output = output_of(TALLYSTICK, "demo", "--url", cli.folder)
    for line in re.search(r"```text\n(.*?)```", README, re.DOTALL)[1].splitlines():
        assert any(transcripts.is_as_promised(printed, line) for printed in output.splitlines()), line
    assert cli.rows("select job, rule from alerts where state = 'firing' order by job") == [
        ("export_orders", "run_lost"),
        ("load_payments", "mismatch"),
        ("revenue_report", "dataset_mismatch"),
    ]
    shut, _, reopened = output.partition("Its filter is mended")
    assert re.search(r"Stop: reports.stock\n  reports.stock is tainted: .*stock.counted.*load_stock.*\(-12\)", shut)
    assert "Pass: reports.stock\n\n" in reopened
    for suggestion in re.findall(r"^  tallystick (?!serve)(.*?) +#", output, re.MULTILINE):
        assert cli(*suggestion.split()).status == 0


def test_the_readmes_tables_differ_as_it_shows(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    command, promised = next(transcripts.steps(ROOT / "README.md"))
    assert transcripts.is_as_promised(transcripts.run(command, tmp_path), promised)


def test_the_readmes_dbt_output_is_that_of_the_recipe_which_is_run():
    assert re.search(r"```shell\n(.*?)```", README, re.DOTALL)[1] in page("dbt-project.md").read_text()


def test_the_readmes_job_catches_a_row_with_no_amount(cli, tmp_path):
    (tmp_path / "orders.csv").write_text("id,amount\n1,5\n2,-3\n3,\n")
    output_of(sys.executable, "-c", re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], cwd=tmp_path)
    assert cli.rows("select measure, expected, actual from checks where not ok") == [("count", "3", "2")]


@pytest.mark.integration
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs_outside_the_checkout(source, tmp_path):
    uv = shutil.which("uv") or shutil.which(ROOT / ".tools" / "bin" / "uv") or missing("Run `make setup` to get uv.")
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        output_of(uv, "build", "--wheel", "--out-dir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    output_of(uv, "venv", "--python", sys.executable, tmp_path / "env")
    output_of(uv, "pip", "install", "--python", tmp_path / "env", requirement)
    command = tmp_path / "env" / "bin" / "tallystick"
    assert "MISMATCH" in output_of(command, "demo", "--url", "ledger", cwd=tmp_path)
    assert "worker" in output_of(command, "--help", cwd=tmp_path)
