from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from lahar.domain.cluster import Cluster
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupDeleted
from lahar.domain.events.queue import QueueCreated, QueueRespecified
from lahar.domain.events.task import TaskBound, TaskCreated, TaskEvicted
from lahar.domain.resources import nonzero
from lahar.domain.specs import PodGroupSpec, PodSpec, QueueSpec
from lahar.projections.totals import Totals
from tests.histories import histories

SUMS = "requested allocated running requested_in_tree allocated_in_tree held wanted used headcounts leftovers"


def figures(totals):
    totals.catch_up()
    sums = {name: {key: +each for key, each in getattr(totals, name).items() if +each} for name in SUMS.split()}
    return sums | {"capacity": totals.capacity, "jobs_in": +totals.jobs_in, "unqueued": totals.unqueued}


@given(histories(), st.integers(1, 5))
def test_totals_that_followed_a_cluster_equal_those_summed_afresh(events, stride):
    cluster = Cluster()
    totals = Totals(cluster)
    for position, event in enumerate(events):
        cluster.apply(event)
        if position % stride == 0:
            followed = figures(totals)
            assert followed == figures(Totals(cluster.copy()))
            assert followed["allocated"] == {
                q: nonzero(sums) for q, sums in cluster.allocated().items() if nonzero(sums)
            }
            assert all(totals.used[node] == nonzero(cluster.used(node)) for node in cluster.occupied_nodes())


def test_a_job_counts_from_its_minimum_until_its_last_pod_is_gone():
    cluster, cpu = Cluster(), {"cpu": 1000}
    totals, group = Totals(cluster), {"uid": "g", "name": "ml/g", "occurred_at": 1}
    pod = {"uid": "p", "name": "ml/p", "occurred_at": 1}

    def after(event):
        cluster.apply(event)
        totals.catch_up()
        return [sums["q"]["cpu"] for sums in (totals.wanted, totals.requested, totals.allocated, totals.held)]

    assert after(PodGroupCreated(**group, spec=PodGroupSpec(queue="q", min_resources={"cpu": 3000}))) == [3000, 0, 0, 0]
    assert after(TaskCreated(**pod, spec=PodSpec(request=cpu, group="ml/g", queue="q"))) == [1000, 1000, 0, 0]
    assert after(TaskBound(**pod, node="n")) == [1000, 1000, 1000, 1000]
    assert after(TaskEvicted(**pod)) == [1000, 0, 0, 1000]
    assert after(PodGroupDeleted(**group)) == [1000, 0, 0, 1000]
    assert (+totals.headcounts["ml/g"], +totals.leftovers["ml/g"]) == (Counter(), Counter(Releasing=1))


def test_a_queue_that_moves_takes_its_sums_to_its_new_parent():
    cluster = Cluster.of(
        [
            *(QueueCreated(uid=name, name=name, occurred_at=1, spec=QueueSpec()) for name in ("old", "new")),
            QueueCreated(uid="leaf", name="leaf", occurred_at=1, spec=QueueSpec(parent="old")),
            TaskCreated(
                uid="p", name="ml/p", occurred_at=1, spec=PodSpec(request={"cpu": 5}, group="ml/g", queue="leaf")
            ),
        ]
    )
    totals = Totals(cluster)
    assert figures(totals)["requested_in_tree"] == {"leaf": {"cpu": 5}, "old": {"cpu": 5}}
    cluster.apply(QueueRespecified(uid="leaf", name="leaf", occurred_at=2, spec=QueueSpec(parent="new")))
    assert figures(totals)["requested_in_tree"] == {"leaf": {"cpu": 5}, "new": {"cpu": 5}}
