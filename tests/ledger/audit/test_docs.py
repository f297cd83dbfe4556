import re

import pytest

from tests.support import transcripts
from tests.support.parts import ROOT


@pytest.mark.integration
@pytest.mark.parametrize("name", ["evidence", "moving-data"])
def test_the_examples_print_what_the_page_says(name, tmp_path):
    transcripts.follow(f"{name}.md", tmp_path)


def test_every_test_that_a_guarantee_names_is_there():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / "guarantees.md").read_text())
    assert named
    assert [path for path in named if not (ROOT / "tests" / path).exists()] == []
