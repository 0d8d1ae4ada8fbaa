"""The real `serve` loop under seeded faults. The planted faults show that each check can fail."""

import logging
from collections import Counter

import pytest

from lahar.cluster import device_writes, journal, leading, pod_writes, sharing, unanswered, volume_writes
from lahar.cluster.intents import Intents
from lahar.domain.events.decisions import BindDecided
from tests.cluster.faults.simulation import FaultSimulation, violation_in

SEEDS = 250


@pytest.fixture(autouse=True)
def _quiet():
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


def test_serve_survives_every_kind_of_fault():
    seen = Counter()
    for seed in range(SEEDS):
        simulation = FaultSimulation(seed).run()
        seen += simulation.faults + simulation.audit.counts + Counter([simulation.workload.need])
    faults = (
        "crash, pause, partition, SIGTERM, clock jump, lost call, lost reply, late call, 429, 500, stale watch, "
        "broken watch, compaction, outage, commit lost, commit late, commit unanswered"
    )
    reached = "volumes, claims, cards, TaskEvicted, BindFailed, GapMarked, GangStranded, LogRolledOver"
    assert [each for each in f"{faults}, {reached}".split(", ") if seen[each] < 3] == []


def test_a_seed_tells_the_same_story_each_time():
    first, again, other = (str(FaultSimulation(seed).run().timeline.story) for seed in (5, 5, 6))
    assert first == again != other


def act_before_appending(patch):
    def store(term):
        if term._has_recovered:
            term._journal._head, head = term._journal._head._replace(position=10**6), term._journal._head
            term._actor.act()
            term._journal._head = head
        original(term)

    original = leading.Term._store
    patch(leading.Term, "_store", store)


def give_up_a_bind_without_asking_how_it_ended(patch):
    patch(unanswered.UnansweredBinds, "withdraw", lambda *_: False)


def ignore_other_schedulers(patch):
    for name in "is_held", "may_start", "may_decide":
        patch(sharing.Sharing, name, True)


def forget_open_binds_at_a_takeover(patch):
    def write_for(intents, aggregate):
        write = original(intents, aggregate)
        return None if type(write) is pod_writes.Bind and write.position < intents.started else write

    def start(intents, journal, actor):
        intents.started = journal.cluster.position
        begin(intents, journal, actor)

    original, begin = Intents.write_for, Intents.__init__
    patch(Intents, "write_for", write_for)
    patch(Intents, "__init__", start)


def append_again_when_a_commit_goes_unanswered(patch):
    def store(journal):
        journal._head = journal.log.head if journal.failure else journal._head
        original(journal)

    original = journal.Journal.store
    patch(journal.Journal, "store", store)


def log_another_score(patch):
    def add(journal, events):
        original(journal, [e.model_copy(update={"score": -1.0}) if type(e) is BindDecided else e for e in events])

    original = journal.Journal.add
    patch(journal.Journal, "add", add)


def never_free_a_claim(patch):
    patch(device_writes.ClaimUse, "undo", lambda *_: None)


def bind_without_waiting_for_the_volume(patch):
    patch(volume_writes._VolumeRequest, "check", lambda *_: None)


def overlook_deletions_in_a_gap(patch):
    patch(
        "lahar.cluster.feeds.ObjectFeed.listed",
        lambda feed, cluster, items, stamp: (feed.changed(cluster, item, stamp, is_deleted=False) for item in items),
    )


PLANTED = [
    (act_before_appending, {"undecided"}),
    (give_up_a_bind_without_asking_how_it_ended, {"disowned"}),
    (ignore_other_schedulers, {"overfilled"}),
    (ignore_other_schedulers, {"given-twice"}),
    (forget_open_binds_at_a_takeover, {"lost"}),
    (append_again_when_a_commit_goes_unanswered, {"twice"}),
    (log_another_score, {"unverified"}),
    (never_free_a_claim, {"leaked"}),
    (bind_without_waiting_for_the_volume, {"unprepared"}),
    (overlook_deletions_in_a_gap, {"diverged"}),
]


@pytest.mark.parametrize(("plant", "codes"), PLANTED)
def test_a_planted_fault_is_caught(plant, codes, monkeypatch):
    plant(monkeypatch.setattr)
    found = next(
        ((seed, each.code) for seed in range(SEEDS) if (each := violation_in(seed)) and each.code in codes), None
    )
    assert found
