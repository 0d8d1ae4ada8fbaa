"""Reading a log that has rolled over."""

import pytest

from lahar.cluster.journal import Journal
from lahar.cluster.rolling import Retention, Roller
from lahar.domain.events.queue import QueueCreated
from lahar.domain.instants import MINUTE, parse_instant
from lahar.domain.specs import QueueSpec
from lahar.replay.core.recording import Recording
from lahar.store.log import Log
from tests.support import lahar, lahar_json

NOON = parse_instant("2020-03-01T12:00:00Z")


def roll(path, queue, minute, monkeypatch, keep=None):
    """Fills the newest part with one queue, and starts the next at that minute."""
    roller, at = Roller(Retention(None, keep)), NOON + minute * MINUTE
    monkeypatch.setattr("lahar.cluster.rolling._DEFAULT_SIZE", 1)
    monkeypatch.setattr("lahar.cluster.rolling.now", lambda: at)
    with roller.open(path) as log:
        journal = Journal(log)
        journal.add([QueueCreated(uid=queue, name=queue, occurred_at=at - 5 * MINUTE, spec=QueueSpec())])
        journal.store()
        with roller.next_part(journal) as following:
            roller.seal(journal)
            following.append([QueueCreated(uid="all", name="all", occurred_at=at, spec=QueueSpec())], after=0)
            roller.prune(following)


@pytest.fixture
def rolled(tmp_path, monkeypatch):
    for number, queue in enumerate(("first", "second", "third"), 1):
        roll(tmp_path / "flight.db", queue, 10 * number, monkeypatch)
    return tmp_path / "flight.db"


@pytest.mark.parametrize(("at", "queue"), [("12:07", "first"), ("2020-03-01T12:17:00Z", "second")])
def test_a_moment_is_looked_up_in_the_part_that_holds_it(rolled, at, queue):
    assert queue in lahar_json("state", "--log", rolled, "--at", at)["queues"]
    assert lahar("why", "queue", "third", "--log", rolled, "--at", at).code == 2


def test_why_finds_a_name_that_only_an_earlier_part_has(rolled):
    assert lahar_json("why", "queue", "first", "--log", rolled)["subject"] == "queue/first"


def test_a_command_that_reads_one_part_names_the_one_before(rolled):
    assert "flight.000003.db" in lahar("verify", "--log", rolled).err
    assert lahar_json("verify", "--log", f"{rolled}?part=1")["events"] == 2


def test_nothing_is_deleted_until_a_retention_is_set(rolled, monkeypatch):
    with Log.open(rolled) as log:
        assert (log.earlier_parts, log.part) == ([1, 2, 3], 4)
    roll(rolled, "fourth", 40, monkeypatch, keep=2)
    with Log.open(rolled) as log:
        assert (log.earlier_parts, log.part) == ([4], 5)


def test_a_reader_that_advances_follows_the_log_into_its_next_part(rolled, monkeypatch):
    with Recording.open(rolled) as recording:
        roll(rolled, "fourth", 40, monkeypatch)
        assert recording.advance()
        assert (recording.log.part, list(recording.state().queues)) == (5, ["all"])


def test_a_new_log_is_not_mistaken_for_the_parts_that_a_deleted_one_left(rolled):
    rolled.unlink()
    with Log.open(rolled, create=True) as log:
        assert (log.part, log.head.position) == (1, 0)
