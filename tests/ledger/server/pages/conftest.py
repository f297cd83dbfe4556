import pytest

from tests.support.served import serving
from tests.support.shop import month


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("shop") / "ledger") as server:
        server.send(month())
        ((server.leaky_run,),) = server.sql("select run from runs where verdict = 'unbalanced'")
        yield server
