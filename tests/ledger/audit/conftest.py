import shutil

import pytest

from tests.ledger.audit import history


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    return tmp_path_factory.mktemp("audit") / "ledger"


@pytest.fixture
def ledger(cli, original):
    """The commands, on a copy of the history."""
    if original.exists():
        shutil.copytree(original, cli.folder)
    else:
        history.fill(cli)
        shutil.copytree(cli.folder, original)
    return cli


@pytest.fixture
def heads(ledger, tmp_path):
    (tmp_path / "heads").write_text(ledger("head").out, encoding="utf-8")
    return tmp_path / "heads"
