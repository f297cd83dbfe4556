"""docs/reference/kafka.md says what the product does."""

import os
import re
import subprocess
from pathlib import Path

from tallystick_ledger.cli.commands import worker
from tallystick_schemas.kafka_settings import VARIABLES
from tallystick_stream.kafka.topics import Topics
from tests.support.kafka_stack import http
from tests.support.parts import ROOT, TALLYSTICK

PAGE = (ROOT / "docs/reference/kafka.md").read_text()


def test_every_option_variable_topic_and_setting_is_listed():
    topics = Topics("tallystick").settings()
    names = [*topics, *(option.opts[0] for option in worker.command.params)]
    names += [name.removeprefix("TALLYSTICK_KAFKA_") for name in VARIABLES]
    names += [f"{key}={value}" for found in topics.values() for key, value in found.items() if "segment" not in key]
    assert [name for name in names if f"`{name}`" not in PAGE] == []


def test_the_examples_run_and_the_metrics_exist(stack):
    starting, sending = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
    for line in starting.splitlines():
        subprocess.run([TALLYSTICK, *line.split()[1:], "--help"], check=True, capture_output=True)
    script = sending.replace("localhost:9092", stack.broker).replace("http://127.0.0.1:8470", stack.url)
    path = f"{Path(TALLYSTICK).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["sh", "-ec", script], env=os.environ | {"PATH": path, "TALLYSTICK_PREFIX": stack.prefix}, check=True
    )
    served = http(f"{stack.worker.url}/metrics")[1] + http(f"{stack.url}/metrics")[1]
    assert [name for name in re.findall(r"`(tallystick_\w+)`", PAGE) if f"\n{name}" not in served] == []
