import pytest

from tests.evidence.making import Importer


@pytest.fixture
def imported(tmp_path):
    return Importer(tmp_path)
