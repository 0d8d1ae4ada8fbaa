import pytest

from tests.diagnosis.support import a_config
from tests.replay.asking import ask


@pytest.fixture
def why(tmp_path):
    def why(*documents, actions="enqueue, allocate, backfill"):
        return ask(tmp_path, "pg ml/w", a_config(actions), *documents)

    return why
