import pytest

import tallystick
from tests.support.frames import ENGINES


@pytest.fixture(params=ENGINES)
def engine(request):
    return ENGINES[request.param]


@pytest.fixture(autouse=True)
def _own_outbox(monkeypatch, tmp_path):
    monkeypatch.setenv("TALLYSTICK_OUTBOX", str(tmp_path / "outbox"))


@pytest.fixture
def events():
    return []


@pytest.fixture
def run(tmp_path, events):
    with tallystick.run("job", url=tmp_path / "ledger", listeners=[events.append]) as run:
        yield run
