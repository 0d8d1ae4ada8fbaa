"""What `kubectl get -o yaml` gives for a full GPU cluster: each node runs 20 pods, and two jobs wait for each node."""

import random
import uuid
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TextIO

CREATED, STARTED, ASKED = "2026-03-14T06:00:00Z", "2026-03-14T06:00:05Z", "2026-03-14T08:%02d:%02dZ"
QUEUES = {"research": 4, "product": 4, "vision": 2, "speech": 2, "batch": 1, "infra": 1}
CLASSES = {"low": 10, "normal": 100, "high": 1000}
CONFIG = """actions: "enqueue, allocate, preempt, reclaim, backfill"
tiers:
- plugins:
  - name: priority
  - name: gang
    enablePreemptable: false
    enableReclaimable: false
  - name: conformance
    enableReclaimable: false
- plugins:
  - name: drf
    enablePreemptable: false
  - name: predicates
  - name: proportion
  - name: nodeorder
  - name: binpack
"""


def write_snapshot(path: Path, nodes: int, priority: str | None = None) -> Path:
    """The waiting jobs have mixed priorities, unless one is given. With `low`, none can preempt."""
    with path.open("w") as file:
        _Dump(file).cluster(nodes, priority)
    return path


def lines(value: Any, pad: str = "") -> Iterator[str]:
    """Block YAML, laid out as kubectl does."""
    if isinstance(value, list):
        for item in value:
            first, *rest = lines(item, pad + "  ") if isinstance(item, dict) else [f"{pad}  {item}"]
            yield f"{pad}- {first[len(pad) + 2 :]}"
            yield from rest
        return
    for key, item in value.items():
        if item and isinstance(item, (dict, list)):
            yield f"{pad}{key}:"
            yield from lines(item, pad + "  " * isinstance(item, dict))
        elif isinstance(item, str) and "\n" in item:
            yield f"{pad}{key}: |"
            yield from (f"{pad}  {line}" for line in item.splitlines())
        else:
            text = str(item).lower() if isinstance(item, bool) else item
            yield (
                f'{pad}{key}: "{text}"'
                if isinstance(item, str) and (item.isdigit() or item in ("True", "False") or item.endswith("Z"))
                else f"{pad}{key}: {text}"
            )


def fields(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {f"f:{key}": fields(item) for key, item in value.items()}
    if (
        isinstance(value, list)
        and value
        and isinstance(value[0], dict)
        and (key := next((k for k in ("name", "type") if k in value[0]), None))
    ):
        return {f'k:{{"{key}":"{item[key]}"}}': {".": {}, **fields(item)} for item in value}
    return {}


def size(cpu: int, memory: int, gpu: int) -> dict[str, str]:
    return {"cpu": str(cpu), "memory": f"{memory}Gi", **({"nvidia.com/gpu": str(gpu)} if gpu else {})}


class _Dump:
    def __init__(self, file: TextIO) -> None:
        self.write, self.rng = partial(print, file=file), random.Random(1)

    def uid(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def emit(
        self,
        api: str,
        kind: str,
        name: str,
        namespace: str | None = None,
        created: str = CREATED,
        meta: Any = None,
        **body: Any,
    ) -> None:
        metadata = {
            "creationTimestamp": created,
            "name": name,
            "resourceVersion": str(self.rng.randrange(10**8)),
            "uid": self.uid(),
            **(meta or {}),
        }
        if namespace:
            metadata["namespace"] = namespace
        self.write("\n".join(lines([{"apiVersion": api, "kind": kind, "metadata": metadata, **body}])))

    def job(
        self,
        name: str,
        queue: str,
        priority: str,
        shape: tuple[int, int, int],
        nodes: Sequence[str | None],
        created: str = CREATED,
        selector: Any = None,
    ) -> None:
        """`nodes` has one entry for each pod: its node, or None while it waits."""
        count, running = len(nodes), nodes[0] is not None
        self.emit(
            "scheduling.volcano.sh/v1beta1",
            "PodGroup",
            name,
            queue,
            created,
            spec={
                "minMember": count,
                "queue": queue,
                "priorityClassName": priority,
                "minResources": size(*(each * count for each in shape)),
            },
            status={"phase": "Running", "running": count} if running else {"phase": "Inqueue"},
        )
        for index, node in enumerate(nodes):
            container = {
                "name": "main",
                "image": "registry.example/trainer:1.2.3",
                "command": ["python", "train.py"],
                "env": [{"name": f"SETTING_{i}", "value": f"value-{i}-{name}"} for i in range(10)],
                "resources": {"limits": size(*shape), "requests": size(*shape)},
                "volumeMounts": [{"name": volume, "mountPath": f"/mnt/{volume}"} for volume in ("shm", "config")],
            }
            spec = {
                "containers": [container],
                "priority": CLASSES[priority],
                "priorityClassName": priority,
                "restartPolicy": "Never",
                "schedulerName": "volcano",
                "terminationGracePeriodSeconds": 30,
                "tolerations": [
                    {
                        "effect": "NoExecute",
                        "key": f"node.kubernetes.io/{key}",
                        "operator": "Exists",
                        "tolerationSeconds": 300,
                    }
                    for key in ("not-ready", "unreachable")
                ],
                "volumes": [
                    {"name": "shm", "emptyDir": {"medium": "Memory"}},
                    {"name": "config", "configMap": {"name": f"{name}-config"}},
                ],
                **({"nodeSelector": selector} if selector else {}),
                **({"nodeName": node} if running else {}),
            }
            if running:
                status: dict[str, Any] = {
                    "phase": "Running",
                    "startTime": STARTED,
                    "podIP": "10.1.2.3",
                    "qosClass": "Guaranteed",
                    "conditions": [
                        {"type": each, "status": "True", "lastTransitionTime": STARTED}
                        for each in ("Initialized", "Ready", "ContainersReady", "PodScheduled")
                    ],
                    "containerStatuses": [
                        {
                            "name": "main",
                            "ready": True,
                            "restartCount": 0,
                            "containerID": f"containerd://{self.uid()}",
                            "state": {"running": {"startedAt": STARTED}},
                        }
                    ],
                }
            else:
                status = {
                    "phase": "Pending",
                    "conditions": [
                        {
                            "type": "PodScheduled",
                            "status": "False",
                            "reason": "Unschedulable",
                            "lastTransitionTime": created,
                        }
                    ],
                }
            managed = [
                {
                    "apiVersion": "v1",
                    "fieldsType": "FieldsV1",
                    "fieldsV1": fields(part),
                    "manager": manager,
                    "operation": "Update",
                    "time": STARTED if running else created,
                }
                for manager, part in (("training-operator", {"spec": spec}), ("kubelet", {"status": status}))
            ]
            meta = {
                "annotations": {"scheduling.k8s.io/group-name": name},
                "labels": {"app": name, "replica-index": str(index)},
                "managedFields": managed,
            }
            self.emit("v1", "Pod", f"{name}-{index}", queue, created, meta, spec=spec, status=status)

    def cluster(self, node_count: int, priority: str | None) -> None:
        self.write("apiVersion: v1\nitems:")
        nodes = [f"gpu-{i:04}" for i in range(node_count)]
        room = {**size(96, 768, 8), "pods": "110"}
        for i, node in enumerate(nodes):
            labels = {
                "kubernetes.io/hostname": node,
                "topology.kubernetes.io/zone": f"zone-{i % 3}",
                "nvidia.com/gpu.product": ("A100", "H100")[i // 4 % 2],
            }
            self.emit(
                "v1",
                "Node",
                node,
                meta={"labels": labels},
                spec={},
                status={"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]},
            )
        for name, value in CLASSES.items():
            self.emit("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
        for name, weight in QUEUES.items():
            self.emit(
                "scheduling.volcano.sh/v1beta1",
                "Queue",
                name,
                spec={"weight": weight, "reclaimable": True},
                status={"state": "Open"},
            )
        for start in range(0, node_count, 4):
            for slot in range(20):  # On each node: four pods of 2 GPUs, and sixteen without.
                shape = (8, 64, 2) if slot < 4 else (self.rng.choice((2, 3, 4)), self.rng.choice((8, 16, 24)), 0)
                self.job(
                    f"run-{start}-{slot}",
                    self.rng.choice(list(QUEUES)),
                    self.rng.choice(list(CLASSES)),
                    shape,
                    nodes[start : start + 4],
                )
        for i in range(2 * node_count):
            gpu = self.rng.choice((0, 1, 1, 2, 4, 8))
            shape = (self.rng.choice((2, 4, 6, 8, 12, 16, 24)), self.rng.choice((8, 16, 32, 48, 64, 128)), gpu)
            selector = (
                {"nvidia.com/gpu.product": self.rng.choice(("A100", "H100"))}
                if gpu and self.rng.random() < 0.4
                else None
            )
            self.job(
                f"wait-{i}",
                self.rng.choice(list(QUEUES)),
                priority or self.rng.choice(list(CLASSES)),
                shape,
                [None] * self.rng.choice((1, 1, 1, 2, 2, 4, 8)),
                ASKED % (self.rng.randrange(60), self.rng.randrange(60)),
                selector,
            )
        self.emit(
            "v1", "ConfigMap", "volcano-scheduler-configmap", "volcano-system", data={"volcano-scheduler.conf": CONFIG}
        )
        self.write('kind: List\nmetadata:\n  resourceVersion: ""')
