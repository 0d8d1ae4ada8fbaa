import pytest

from lahar.replay.live import following
from tests.ui.support import two_teams


@pytest.fixture(autouse=True)
def _no_rest(monkeypatch):
    monkeypatch.setattr(following, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(following, "_LONGEST_REST", 0.05)


@pytest.fixture(scope="package")
def teams(tmp_path_factory):
    return two_teams(tmp_path_factory.mktemp("teams"))
