import re

import pytest

from tallystick_ledger.cli import tallystick
from tallystick_schemas import events
from tests.support import transcripts
from tests.support.parts import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize(
    "name",
    [
        "concepts",
        "gate",
        "planning",
        "events",
        "sql",
        "lineage",
        "openlineage",
        "records",
        "streams",
        "reconcile",
        "groups",
    ],
)
def test_the_examples_print_what_the_page_says(name, tmp_path):
    transcripts.follow(f"{name}.md", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    targets = [(page.parent / file if file else page, anchor) for file, anchor in links]
    assert [(to, anchor) for to, anchor in targets if not to.exists() or (anchor and anchor not in anchors(to))] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_page_can_be_reached_from_the_readme():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_every_command_is_in_the_manual():
    text = (ROOT / "docs/reference/commands.md").read_text()
    assert [name for name in tallystick.list_commands(None) if not re.search(rf"`{name}[ `]", text)] == []


def test_every_event_field_is_in_the_manual():
    text = "".join(page.read_text() for page in PAGES)
    names = {name for kind, model in events.MODELS.items() for name in (kind, *model.model_fields)}
    assert sorted(name for name in names if f"`{name}`" not in text) == []


def test_every_view_is_in_the_manual(cli):
    text = "".join(page.read_text() for page in PAGES)
    assert [view for (view,) in cli.rows("show tables") if not re.search(rf"`{view}[`(]", text)] == []
