import pytest

from tests.support.fold import Fold


@pytest.fixture(params=["in one batch", "restarting after each event"])
def fold(request):
    return Fold(forgetful=request.param != "in one batch")
