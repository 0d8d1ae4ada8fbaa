"""A small cluster that a seed draws, its users, and the controllers that act on it."""

from itertools import cycle

from lahar.domain.storage import ZONE
from lahar.evidence.kubernetes.storage import SELECTED_NODE
from tests.cluster.rig.objects import gang, manifest, node, priority_class, queue

NODE_CPUS, QUEUE_CPUS, CARD_MEMORY = 2, 3, 16
SHARE = "volcano.sh/vgpu-memory"
NODE_LOCK = "hamivgpu"
_DRIVER = "gpu.example.com"
_DISK = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
_STATEFUL_SET = {"apiVersion": "apps/v1", "kind": "StatefulSet", "uid": "owner", "controller": True}


class Workload:
    def __init__(self, server, schedulers):
        self._server, self._timeline, self._schedulers = server, server.timeline, cycle(schedulers)
        self._random = random = server.timeline.random
        self.need = random.choice(["cpu", "cpu", "volumes", "claims", "cards"])
        self.nodes = ["a", "b", "c"][: random.choice([2, 2, 3])]
        self._queue = random.choice(["default", "default", "capped"])
        self._templates, self._seconds = {}, {}
        server.listeners.append(self._react)
        self._build()
        self._submit("low")
        self._timeline.after(random.choice([0, random.uniform(2, 8)]), self._submit, "high")

    def _build(self):
        create, sharing = self._server.create, {"deviceshare.VGPUEnable": True}
        sharing["deviceshare.NodeLockEnable"] = self._timeline.chance(0.3)
        plugins = ["predicates", "proportion", *[f"deviceshare, arguments: {sharing}"] * (self.need == "cards")]
        second = ", ".join(f"{{name: {plugin}}}" for plugin in plugins)
        first = "{name: priority}, {name: gang, enablePreemptable: false}"
        config = f"actions: enqueue, allocate, preempt\ntiers: [{{plugins: [{first}]}}, {{plugins: [{second}]}}]"
        create(manifest("ConfigMap", "volcano-scheduler-configmap", data={"volcano-scheduler.conf": config}))
        self._server.objects["namespaces"]["kube-system"] = {"metadata": {"uid": "cluster"}}
        for each in queue("root"), queue("default"), queue("capped", capability={"cpu": str(QUEUE_CPUS)}):
            create(each)
        for name, value in ("low", 1), ("high", 100):
            create(priority_class(name, value))
        if self.need == "claims":
            create(manifest("DeviceClass", _DRIVER, spec={}))
        if self.need == "volumes":
            for name, maker in ("local", "kubernetes.io/no-provisioner"), ("ssd", "disk.example.com"):
                create(manifest("StorageClass", name, provisioner=maker, volumeBindingMode="WaitForFirstConsumer"))
        for name in self.nodes:
            self._add_node(name)

    def _add_node(self, name):
        machine = node(name, NODE_CPUS, **{ZONE: name})
        if self.need == "cards":
            card = f"GPU-{name},10,{CARD_MEMORY},NVIDIA-A10,true,hami-core:"
            machine["metadata"]["annotations"] = {"volcano.sh/node-vgpu-register": card}
            machine["status"]["allocatable"] |= {f"volcano.sh/vgpu-{x}": "100" for x in ("number", "memory", "cores")}
        elif self.need == "claims":
            pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
            devices = [{"name": f"gpu-{index}"} for index in range(self._random.randint(1, 2))]
            offer = {"driver": _DRIVER, "nodeName": name, "pool": pool, "devices": devices}
            self._server.create(manifest("ResourceSlice", name, spec=offer))
        elif self.need == "volumes":
            self._add_volume(f"local-{name}", "local", name)
        self._server.create(machine)

    def _add_volume(self, name, storage_class, zone, **more):
        terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]
        spec = {**_DISK, "storageClassName": storage_class, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
        self._server.create(manifest("PersistentVolume", name, spec=spec | more, status={"phase": "Available"}))

    def _submit(self, priority):
        random, name = self._random, f"{priority}{len(self._server.objects['podgroups'])}"
        cpu, scheduler = random.choice([1, 2]), next(self._schedulers)
        size = random.randint(1, 2) if priority == "high" else random.randint(2, 4 - cpu)
        group, *pods = gang(name, size, self._queue, random.choice([1, size]), priority, cpu=cpu, scheduler=scheduler)
        self._server.create(group)
        is_recreated, seconds = self._timeline.chance(0.5), random.choice([None, None, random.uniform(2, 8)])
        for pod in pods:
            pod["spec"]["priority"], pod["status"] = {"low": 1, "high": 100}[priority], {"phase": "Pending"}
            self._equip(pod, own := pod["metadata"]["name"])
            self._seconds[own] = seconds
            if is_recreated:
                pod["metadata"]["ownerReferences"] = [{**_STATEFUL_SET, "name": name}]
                self._templates[own] = pod
            self._server.create(pod)

    def _equip(self, pod, name):
        spec = pod["spec"]
        if self.need == "cards":
            limits = {"volcano.sh/vgpu-number": 1, SHARE: self._random.choice([6, 10])}
            spec["containers"][0]["resources"]["limits"] = limits
        elif self.need == "claims":
            wanted = {"requests": [{"name": "gpu", "exactly": {"deviceClassName": _DRIVER, "count": 1}}]}
            self._server.create(manifest("ResourceClaim", name, spec={"devices": wanted}))
            spec["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}]
        elif self.need == "volumes":
            wanted = {"accessModes": _DISK["accessModes"], "resources": {"requests": _DISK["capacity"]}}
            wanted["storageClassName"] = self._random.choice(["local", "ssd"])
            self._server.create(manifest("PersistentVolumeClaim", name, spec=wanted))
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]

    def disturb(self, node=None):
        """What users and admins do at a bad moment."""
        server, name = self._server, self._random.choice([*self.nodes, *[node] * 2 * bool(node)])
        deed = self._random.choice(
            ["submit", "delete a pod", "cordon", "cordon", "refuse binds", "refuse binds", "remove a node"]
        )
        if deed == "submit":
            self._submit(name := "high")
        elif deed == "delete a pod" and server.objects["pods"]:
            server.delete_pod(name := self._random.choice(list(server.objects["pods"])))
        elif deed == "refuse binds":
            server.refusing.add(name)
            self._timeline.within(0.3, 2, server.refusing.discard, name)
        elif deed == "cordon" and name in server.objects["nodes"]:
            server.patch("nodes", name, {"spec": {"unschedulable": True}})
        elif deed == "remove a node" and name in server.objects["nodes"]:
            server.remove("nodes", name)
        self._timeline.tell("someone", deed, name)

    def _react(self, plural, old, new):
        name, soon = (new or old)["metadata"]["name"], self._timeline.within
        if plural == "pods" and new is None:
            soon(0.1, 1, self._clear_up, name, old["metadata"]["uid"])
        elif plural == "pods" and new["spec"].get("nodeName"):
            soon(0.1, 1, self._run, name, new["metadata"]["uid"])
        elif plural == "persistentvolumes" and "claimRef" in new["spec"] and new["status"]["phase"] != "Bound":
            soon(0.1, 1, self._complete, name)
        elif plural == "persistentvolumeclaims" and SELECTED_NODE in new["metadata"].get("annotations", {}):
            soon(0.1, 2, self._provision, name)
        elif plural == "resourceclaims":
            soon(0.1, 1, self._free_claim, name)

    def _pod(self, name, uid):
        pod = self._server.objects["pods"].get(name)
        return pod if pod and pod["metadata"]["uid"] == uid else None

    def _run(self, name, uid):
        """The kubelet and the device plugin."""
        server = self._server
        if not (pod := self._pod(name, uid)):
            return
        if "deletionTimestamp" in pod["metadata"]:
            server.remove("pods", name)
        elif pod["status"]["phase"] == "Pending":
            server.patch("pods", name, {"status": {"phase": "Running"}})
            if self._seconds[name]:
                self._timeline.after(self._seconds[name], self._finish, name, uid)
        else:
            return
        machine = server.objects["nodes"].get(pod["spec"]["nodeName"])
        if machine and self.need == "cards":
            server.patch("nodes", pod["spec"]["nodeName"], {"metadata": {"annotations": {NODE_LOCK: None}}})

    def _finish(self, name, uid):
        if self._pod(name, uid):
            self._server.patch("pods", name, {"status": {"phase": "Succeeded"}})
            self._timeline.within(0.1, 1, self._free_claim, name)

    def _clear_up(self, name, uid):
        self._free_claim(name)
        if name in self._templates:
            self._server.create(self._templates[name])

    def _free_claim(self, name):
        """Kubernetes' claim controller, which frees only what a pod that has gone or finished holds."""
        claim = self._server.objects["resourceclaims"].get(name, {})
        users = claim.get("status", {}).get("reservedFor", [])
        left = [u for u in users if (pod := self._pod(u["name"], u["uid"])) and pod["status"]["phase"] != "Succeeded"]
        if left != users:
            self._server.patch("resourceclaims", name, {"status": {"reservedFor": left} if left else None})

    def _provision(self, name):
        claim = self._server.objects["persistentvolumeclaims"][name]
        zone = claim["metadata"]["annotations"].get(SELECTED_NODE)
        if not zone or f"ssd-{name}" in self._server.objects["persistentvolumes"]:
            return
        if self._timeline.chance(0.15):
            self._server.patch("persistentvolumeclaims", name, {"metadata": {"annotations": {SELECTED_NODE: None}}})
        else:
            reference = {"namespace": claim["metadata"]["namespace"], "name": name, "uid": claim["metadata"]["uid"]}
            self._add_volume(f"ssd-{name}", "ssd", zone, claimRef=reference)

    def _complete(self, name):
        """Kubernetes' volume controller. It frees a volume whose claim has ended up with another."""
        server = self._server
        if not (claim := server.objects["persistentvolumes"][name]["spec"].get("claimRef", {}).get("name")):
            return
        if server.objects["persistentvolumeclaims"][claim]["spec"].get("volumeName", name) != name:
            server.patch("persistentvolumes", name, {"spec": {"claimRef": None}})
            return
        server.patch("persistentvolumes", name, {"status": {"phase": "Bound"}})
        done = {"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": name}}
        server.patch("persistentvolumeclaims", claim, done | {"status": {"phase": "Bound"}})
