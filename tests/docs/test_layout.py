"""The pages for contributors name only what is there."""

import re

import pytest

from tests.support.parts import ROOT

TOPS = ("schemas", "producers/python", "stream_app", "ledger", "tests")
PATHS = {f"/{path.relative_to(ROOT)}{'/' * path.is_dir()}" for top in TOPS for path in (ROOT / top).rglob("*")}


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_every_file_and_folder_exists(page):
    named = re.findall(r"`([\w/]+(?:/|\.py|\.json|\.txt))`", (ROOT / "docs" / page).read_text())
    absent = [name for name in named if not (ROOT / name).exists() and not any(p.endswith(f"/{name}") for p in PATHS)]
    assert named and absent == []


def test_every_room_is_described():
    page = (ROOT / "docs/architecture.md").read_text()
    packages = ("ledger/tallystick_ledger", "stream_app/tallystick_stream", "producers/python/tallystick")
    rooms = [path.parent.name for package in packages for path in (ROOT / package).glob("*/__init__.py")]
    assert [room for room in rooms if f"`{room}/`" not in page] == []
