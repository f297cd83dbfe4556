import os
import subprocess
import sys

import pytest

from tests.support.kafka import NO_JAVA, has_java
from tests.support.parts import ROOT, missing


@pytest.mark.integration
@pytest.mark.timeout(600)
def test_the_demo_on_kafka_catches_the_same_and_leaves_nothing(tmp_path):
    if not has_java():
        missing(NO_JAVA)
    command, scratch = [sys.executable, "-m", "tests.support.demo_kafka"], os.environ | {"TMPDIR": str(tmp_path)}
    ran = subprocess.run(command, cwd=ROOT, env=scratch, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    caught = ["MISMATCH", "dataset_mismatch, firing", "build_report", '"rule": "run_lost"']
    assert [text for text in caught if text not in ran.stdout] == []
    processes = subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True, check=True).stdout
    assert (list(tmp_path.iterdir()), str(tmp_path) in processes) == ([], False)
