from typing import NamedTuple

import pytest

from lahar.evidence.intake.inputs import open_inputs
from lahar.evidence.records import KlogRecord, ObjectRecord, Tally


class Read(NamedTuple):
    records: list
    tallies: list[Tally]

    @property
    def tally(self):
        (only,) = self.tallies
        return only

    @property
    def texts(self):
        return [record.text for record in self.records if isinstance(record, KlogRecord)]

    @property
    def objects(self):
        return [record for record in self.records if isinstance(record, ObjectRecord)]

    @property
    def values(self):
        return [record.value for record in self.objects]


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Reads text or bytes as a file whose name gives nothing away."""
    file = tmp_path_factory.mktemp("intake") / "input"

    def read(content):
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        inputs = [(each.tally, list(each.records())) for each in open_inputs([file])]
        return Read([record for _, records in inputs for record in records], [tally for tally, _ in inputs])

    return read
