import re

import pytest

from tests.support import transcripts
from tests.support.parts import ROOT


@pytest.mark.integration
@pytest.mark.parametrize("name", ["evidence", "moving-data"])
def test_the_examples_print_what_the_page_says(name, tmp_path):
    steps = list(transcripts.steps(ROOT / "docs" / f"{name}.md"))
    assert steps
    for command, promised in steps:
        output = transcripts.run(command, tmp_path)
        assert transcripts.is_as_promised(output, promised), f"{command}\n{output}"


def test_every_test_that_a_guarantee_names_is_there():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / "guarantees.md").read_text())
    assert named
    assert [path for path in named if not (ROOT / "tests" / path).exists()] == []
