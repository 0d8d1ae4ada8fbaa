"""Readers beside a log that grows, and beside each other."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import lahar
from lahar.domain.events.node import NodeAdded
from lahar.domain.events.queue import QueueCreated
from lahar.domain.events.task import EvictionExplained, TaskCreated, TaskEvicted
from lahar.domain.specs import NodeSpec, PodSpec, QueueSpec
from lahar.projections.usage import QUEUE_ALLOCATIONS, UsageFold
from lahar.replay.core.recording import Recording
from lahar.store.log import Log
from tests.support import SAMPLES


@pytest.fixture
def log(tmp_path):
    with Log.open(tmp_path / "log.db", create=True) as log:
        yield log


def grow(log, *events):
    log.append(events, after=log.head.position)


def pod(name):
    return TaskCreated(uid=name, name=name, occurred_at=1, spec=PodSpec(request={"cpu": 1000}, group="ml/g", queue="q"))


def test_a_held_recording_learns_of_a_beneficiary_only_when_it_advances(log):
    grow(log, pod("ml/low"), pod("ml/high"), TaskEvicted(uid="ml/low", name="ml/low", occurred_at=2))
    with Recording(log) as held:
        assert held.eviction_rows()[0].beneficiary is None
        grow(log, EvictionExplained(uid="ml/low", name="ml/low", occurred_at=2, beneficiary="ml/high"))
        with Recording(log) as later:
            assert later.eviction_rows()[0].beneficiary == "ml/high"
        assert [row.beneficiary for row in held.eviction_rows()] == [None]
        assert (held.advance(), held.advance()) == (True, False)
        assert [row.beneficiary for row in held.eviction_rows()] == ["ml/high"]


def test_a_held_recording_keeps_the_shares_of_a_second_that_went_on(log):
    node = NodeAdded(uid="n", name="n", occurred_at=1, spec=NodeSpec(allocatable={"cpu": 8000}))
    grow(log, node, QueueCreated(uid="q", name="q", occurred_at=1, spec=QueueSpec()), pod("ml/a"))
    with Recording(log) as held:
        before = held.rows(UsageFold, QUEUE_ALLOCATIONS)
        grow(log, pod("ml/b"))
        with Recording(log) as later:
            assert later.rows(UsageFold, QUEUE_ALLOCATIONS)[-1].deserved == 2000
        assert before[-1].deserved == 1000
        assert held.rows(UsageFold, QUEUE_ALLOCATIONS) == before


def test_a_held_recording_outlives_a_rebuild_by_another(log):
    grow(log, pod("ml/low"), TaskEvicted(uid="ml/low", name="ml/low", occurred_at=2))
    with Recording(log) as held, Recording(log) as other:
        before = held.eviction_rows()
        other.projector.rebuild()
        assert held.eviction_rows() == other.eviction_rows() == before != []


def answers(recording):
    victims = lahar.evictions(recording)
    told = [lahar.explain(recording, lahar.Reference("pod", each.pod), uid=each.uid) for each in victims[:1]]
    return victims, told, recording.rows(UsageFold, QUEUE_ALLOCATIONS)


def test_threads_get_the_answers_of_a_lone_reader_while_the_log_grows(log):
    with Log.temporary() as whole:
        lahar.import_evidence([SAMPLES / "preempt-priority"], whole)
        events = [entry.event for entry in whole.read()]
    recordings, asked = [], []
    with ThreadPoolExecutor(6) as threads:
        for part in range(1, 6):
            grow(log, *events[log.head.position : len(events) * part // 5])
            recordings.append(shared := Recording(log))
            asked.append([threads.submit(answers, shared) for _ in range(3)])
    for recording, futures in zip(recordings, asked, strict=True):
        with recording, Log.temporary() as copy:
            assert recording.projector.path is not None
            grow(copy, *events[: recording.head.position])
            with Recording(copy) as alone:
                expected = answers(alone)
        assert [future.result() for future in futures] == [expected] * 3
    assert expected[0]
