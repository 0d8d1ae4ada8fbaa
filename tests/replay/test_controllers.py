"""What each controller makes of a manifest. The figures are worked out by hand from the operators' own source."""

import pytest

from lahar.domain.behaviour import behaviour_of
from lahar.domain.cluster import Cluster
from lahar.domain.controllers import derive_workload
from lahar.domain.events.workload import WorkloadShown
from lahar.evidence.kubernetes.workloads import read_workload
from tests.replay.manifests import QUEUE, deployment, manifest, template, ticket
from tests.support import lahar, lahar_json

GI = 2**30
MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
OURS = template(2, queue="team", schedulerName="volcano")


def derived(*manifests, release=None):
    cluster = Cluster()
    for each in manifests:
        name, spec = read_workload(each)
        cluster.apply(WorkloadShown(uid=name, name=name, occurred_at=0, spec=spec))
    return derive_workload(cluster, name, spec, behaviour_of(release))


def replicas(count, cpu):
    return {"replicas": count, "template": template(cpu)}


def pytorch(**policy):
    roles = {"Master": replicas(1, 1), "Worker": replicas(3, 4)}
    spec = {"pytorchReplicaSpecs": roles, "runPolicy": {"schedulingPolicy": {"queue": "team", **policy}}}
    return manifest("kubeflow.org/v1", "PyTorchJob", "x", spec)


def mpi(**more):
    spec = {"mpiReplicaSpecs": {"Launcher": replicas(1, 1), "Worker": replicas(2, 4)}, **more}
    return manifest("kubeflow.org/v2beta1", "MPIJob", "x", spec, metadata={"annotations": {QUEUE: "team"}})


def ray(kind="RayCluster", **more):
    workers = {"groupName": "g", "minReplicas": 1, "numOfHosts": 2, **replicas(3, 4)}
    spec = {"headGroupSpec": {"template": template(1)}, "workerGroupSpecs": [workers], **more}
    labels = {"labels": {"volcano.sh/queue-name": "team"}}
    return manifest("ray.io/v1", kind, "x", {"rayClusterSpec": spec} if kind == "RayJob" else spec, metadata=labels)


def spark(**options):
    spec = {
        "batchScheduler": "volcano",
        "batchSchedulerOptions": {"queue": "team", **options},
        "driver": {"cores": 1, "memory": "512m"},
        "executor": {"instances": 3, "cores": 4, "coreRequest": "2", "memory": "10g"},
    }
    return manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication", "x", spec)


def leader_worker_set(**more):
    spec = {"replicas": 2, "leaderWorkerTemplate": {"size": 3, "workerTemplate": OURS}, **more}
    return manifest(
        "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "x", spec, metadata={"annotations": {QUEUE: "team"}}
    )


RUNTIME = manifest(
    "trainer.kubeflow.org/v1alpha1",
    "ClusterTrainingRuntime",
    "torch",
    {
        "mlPolicy": {"numNodes": 2},
        "podGroupPolicy": {"volcano": {}},
        "template": {
            "metadata": {"annotations": {QUEUE: "team"}},
            "spec": {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": template(5)}}}]},
        },
    },
)


def train_job(**trainer):
    return manifest(
        "trainer.kubeflow.org/v1alpha1", "TrainJob", "x", {"runtimeRef": {"name": "torch"}, "trainer": trainer}
    )


@pytest.mark.parametrize(
    ("workload", "group", "minimum", "cpus", "at_first", "pods"),
    [
        (deployment("x", OURS, 3), "podgroup-x", 1, 2, 3, 3),
        (deployment("x", OURS, 3, "StatefulSet", **{MIN_MEMBER: "3"}), "podgroup-x", 3, 6, 1, 3),
        (
            manifest("batch/v1", "Job", "x", {"parallelism": 5, "completions": 2, "template": OURS}),
            "podgroup-x",
            1,
            2,
            2,
            2,
        ),
        (pytorch(), "x", 4, 13, 4, 4),
        (pytorch(minAvailable=2), "x", 2, 5, 4, 4),
        (pytorch(minResources={"cpu": "7"}), "x", 4, 7, 4, 4),
        (mpi(), "x", 3, 9, 3, 3),
        (mpi(launcherCreationPolicy="WaitForWorkersReady"), "x", 3, 9, 2, 3),
        (train_job(), "x", 2, 10, 2, 2),
        (train_job(numNodes=4, resourcesPerNode={"limits": {"cpu": "3"}}), "x", 4, 12, 4, 4),
        (ray(), "ray-x-pg", 7, 25, 7, 7),
        (ray(enableInTreeAutoscaling=True), "ray-x-pg", 3, 9, 7, 7),
        (ray("RayJob"), "ray-x-pg", 7, 25.5, 7, 8),
        (spark(), "spark-x-pg", 1, 7, 1, 4),
        (spark(resources={"cpu": "20"}), "spark-x-pg", 1, 20, 1, 4),
        (leader_worker_set(), "x-0", 3, 6, 3, 3),
        (leader_worker_set(startupPolicy="LeaderReady"), "x-0", 1, 6, 1, 3),
    ],
)
def test_the_podgroup_and_pods_of_each_kind(workload, group, minimum, cpus, at_first, pods):
    gang = derived(RUNTIME, workload)[0]
    assert (gang.group, gang.spec.queue, gang.spec.min_member) == (f"default/{group}", "team", minimum)
    assert (gang.spec.min_resources["cpu"], gang.first_size, len(dict(gang.pods()))) == (cpus * 1000, at_first, pods)
    assert {pod.group for _, pod in gang.pods()} == {gang.group}


def test_each_replica_of_a_leader_worker_set_is_a_gang():
    assert [gang.group for gang in derived(leader_worker_set())] == ["default/x-0", "default/x-1"]


def test_spark_adds_its_overhead_to_the_heap():
    sizes = [each.spec.request["memory"] for each in derived(spark())[0].sets]
    assert sizes == [(512 + 384) * 2**20, 11 * GI]


def test_an_old_controller_does_not_read_the_minimum():
    workload = deployment("x", OURS, 3, **{MIN_MEMBER: "3"})
    assert [derived(workload, release=each)[0].spec.min_member for each in ("1.11", "1.12")] == [1, 3]


def test_pods_of_another_scheduler_get_no_group():
    assert derived(deployment("x", template(1, queue="team")))[0].spec is None


def test_a_workload_is_stored_once_and_without_its_secrets(tmp_path):
    pod = template(1, schedulerName="volcano")
    pod["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "hunter2"}]
    (path := tmp_path / "ticket.md").write_text(ticket("It runs on one node with 8 CPUs.", deployment("web", pod)))
    added = [lahar_json("import", path, "--log", tmp_path / "log.db")["events"] for _ in range(2)]
    exported = lahar("export", "--log", tmp_path / "log.db").out
    assert added[1] == 0
    assert (exported.count("workload.shown.v1"), exported.count("room-stated"), exported.count("hunter2")) == (1, 1, 0)


def test_a_simulation_runs_the_derived_pods(tmp_path):
    node = manifest("v1", "Node", "a", status={"allocatable": {"cpu": "5", "pods": "9"}})
    pod = template(2, schedulerName="volcano")
    (path := tmp_path / "ticket.md").write_text(ticket(node, deployment("web", pod, 3)))
    lahar_json("simulate", path, "--log", tmp_path / "log.db")
    events = lahar_json("events", "pod", "--log", tmp_path / "log.db")
    assert [sum(each["type"] == name for each in events) for name in ("TaskCreated", "TaskBound")] == [3, 2]
