import pytest

from tests.support.served import TOKENS, serving


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """With no tokens. Tests share it, so each keeps to names of its own."""
    with serving(tmp_path_factory.mktemp("open") / "ledger") as running:
        yield running


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("guarded") / "ledger", TALLYSTICK_TOKENS=TOKENS) as running:
        yield running
