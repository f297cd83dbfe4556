import re

from tallystick_ledger.workflows.overrides import JobOverrides, Overrides, Settings
from tests.support import transcripts
from tests.support.parts import ROOT

PAGE = ROOT / "docs/reference/schedules.md"


def test_the_examples_print_what_the_page_says(tmp_path):
    steps = list(transcripts.steps(PAGE))
    assert steps
    for command, promised in steps:
        output = transcripts.run(f"unset TALLYSTICK_URL\n{command}", tmp_path)
        assert transcripts.is_as_promised(output, promised), f"{command}\n{output}"


def test_the_overrides_files_load(tmp_path):
    files = []
    for text in re.findall(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL):
        (path := tmp_path / "overrides.yaml").write_text(text)
        files.append(Overrides.load(path).of("load_sales"))
    assert [(job.timeout, job.retries, job.trigger) for job in files] == [(7200, 2, None), (None, 0, "airflow")]


def test_every_setting_is_on_the_page():
    names = [*Settings.model_fields, *JobOverrides.model_fields]
    assert [name for name in names if f"`{name}`" not in PAGE.read_text()] == []
