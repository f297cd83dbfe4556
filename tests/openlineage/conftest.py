import shutil

import pytest

from tests.support.openlineage import ledger_in


@pytest.fixture(scope="session")
def empty_ledger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("empty")
    with ledger_in(folder):
        return folder / "ledger.duckdb"


@pytest.fixture
def ledger(empty_ledger, tmp_path):
    shutil.copy(empty_ledger, tmp_path)
    with ledger_in(tmp_path) as opened:
        yield opened
