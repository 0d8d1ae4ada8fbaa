"""What must hold. It judges by the API server's objects and the stored rows, and asks no replica what it believes."""

from collections import Counter

from lahar.domain.cluster import Cluster
from lahar.domain.events.decisions import BindDecided, EvictionDecided
from lahar.domain.events.task import BindFailed, EvictionFailed, TaskBound, TaskEvicted
from lahar.domain.identity import bare_name
from lahar.replay.redecide import redecide
from lahar.scheduler import Scheduler
from lahar.store.chain import first_break
from lahar.store.mapper import EntryMapper
from tests.cluster.faults.api_server import route
from tests.cluster.faults.connections import SimulatedParts
from tests.cluster.faults.workload import CARD_MEMORY, NODE_CPUS, QUEUE_CPUS, SHARE
from tests.cluster.rig.objects import NAMESPACE


class Violation(BaseException):
    """Not an Exception, so that nothing in `serve` can catch it."""

    def __init__(self, code, detail):
        super().__init__(f"{code}: {detail}")
        self.code = code


def require(condition, code, detail):
    if not condition:
        raise Violation(code, detail)


def _resources(pod):
    return pod["spec"]["containers"][0]["resources"]


def _cpus(pods):
    return sum(int(_resources(pod)["requests"]["cpu"]) for pod in pods)


def _devices(claim):
    results = claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ())
    return [(each["pool"], each["device"]) for each in results]


class Audit:
    def __init__(self, server, databases):
        self._server, self._objects, self._timeline = server, server.objects, server.timeline
        self.entries = {database: {} for database in databases}
        self.clusters = {database: Cluster() for database in databases}
        self.counts = Counter()
        self._decided, self._outcomes, self._read = set(), set(), EntryMapper().to_domain_event
        server.listeners.append(self._changed)
        for database in databases:
            database.listeners.append(self._committed)

    def sent(self, method, path, body):
        """Decide, append, then act."""
        _, name, part = route(path)
        if part == "binding":
            decision = BindDecided, body["metadata"]["uid"], body["target"]["name"]
            require(decision in self._decided, "undecided", f"no stored decision binds {name} to {decision[2]}")
        elif method == "DELETE" and (pod := self._objects["pods"].get(name)):
            uid = body.get("preconditions", pod["metadata"])["uid"]
            require((EvictionDecided, uid) in self._decided, "undecided", f"no stored decision evicts this {name}")

    def _committed(self, database, part, rows):
        if part not in self.entries[database]:
            self.entries[database][part], self.clusters[database] = [], Cluster()
        for entry in map(self._read, rows):
            event, kind = entry.event, type(entry.event)
            self.entries[database][part].append(entry)
            self.clusters[database].apply(event)
            self.counts[kind.__name__] += 1
            self._timeline.tell("   log", part, entry.position, event)
            if kind in (BindDecided, EvictionDecided):
                done = database, part, TaskBound if kind is BindDecided else TaskEvicted, event.uid
                require(done not in self._outcomes, "twice", f"a second {kind.__name__} for {event.name}")
                self._decided.add((kind, event.uid, event.node) if kind is BindDecided else (kind, event.uid))
            elif kind in (TaskBound, TaskEvicted):
                done = database, part, kind, event.uid
                require(done not in self._outcomes, "twice", f"a second {kind.__name__} for {event.name}")
                self._outcomes.add(done)
            elif kind is BindFailed and (pod := self._objects["pods"].get(bare_name(event.name))):
                is_bound = (pod["metadata"]["uid"], pod["spec"].get("nodeName")) == (event.uid, event.node)
                require(not is_bound, "disowned", f"{event.name} is bound, and the log says that its bind failed")

    def _changed(self, plural, old, new):
        if plural == "pods" and old and new and new["spec"].get("nodeName") != old["spec"].get("nodeName"):
            self._check_bind(new, new["metadata"]["name"], new["spec"]["nodeName"])
        elif plural == "resourceclaims":
            in_use = filter(self._is_in_use, self._objects[plural].values())
            given = Counter(device for claim in in_use for device in _devices(claim))
            require(max(given.values(), default=0) < 2, "given-twice", f"two claims hold one of {list(given)}")
        elif plural == "persistentvolumes" and old:
            before, after = (each["spec"].get("claimRef") for each in (old, new))
            require(not (before and after) or before == after, "given-twice", f"a volume went from {before} to {after}")

    def _is_in_use(self, claim):
        pod = self._objects["pods"].get(claim["metadata"]["name"])
        users = [each["uid"] for each in claim.get("status", {}).get("reservedFor", ())]
        return pod and pod["metadata"]["uid"] in users and pod["status"]["phase"] != "Succeeded"

    def _check_bind(self, pod, name, node):
        objects = self._objects
        tasks = (cluster.tasks.get(f"{NAMESPACE}/{name}") for cluster in self.clusters.values())
        is_open = any(task and task.binding and task.binding.node == node for task in tasks)
        require(is_open, "disowned", f"{name} is bound after the log gave up its bind")
        holding = [
            p for p in objects["pods"].values() if p["spec"].get("nodeName") and p["status"]["phase"] != "Succeeded"
        ]
        here = [each for each in holding if each["spec"]["nodeName"] == node]
        require(_cpus(here) <= NODE_CPUS, "overfilled", f"{node} has no room for {name}")
        shares = sum(_resources(each).get("limits", {}).get(SHARE, 0) for each in here)
        require(shares <= CARD_MEMORY, "given-twice", f"the card of {node} has no room for {name}")
        if shares:
            cards = pod["metadata"]["annotations"].get("volcano.sh/devices-to-allocate", "")
            require(cards.startswith(f"GPU-{node},"), "unprepared", f"{name} has no card on {node}")
        capped = [p for p in holding if self._queue_of(p) == "capped" and "deletionTimestamp" not in p["metadata"]]
        require(_cpus(capped) <= QUEUE_CPUS, "over-capability", f"the queue has no room for {name}")
        if claim := objects["resourceclaims"].get(name):
            users = [each["uid"] for each in claim.get("status", {}).get("reservedFor", ())]
            is_ready = pod["metadata"]["uid"] in users and [pool for pool, _ in _devices(claim)] == [node]
            require(is_ready, "unprepared", f"{name} has no device on {node}")
        if claim := objects["persistentvolumeclaims"].get(name):
            volume = objects["persistentvolumes"].get(claim["spec"].get("volumeName"))
            terms = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"] if volume else None
            require(
                terms and terms[0]["matchExpressions"][0]["values"] == [node], "unprepared", f"{name} has no volume"
            )

    def _queue_of(self, pod):
        return self._objects["podgroups"][pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"]]["spec"][
            "queue"
        ]

    def unfinished(self):
        """The first thing that must still be put right once the faults have ended, if any."""
        pods = self._objects["pods"]
        truth = {n: (p["metadata"]["uid"], p["spec"].get("nodeName"), p["status"]["phase"]) for n, p in pods.items()}
        for cluster in self.clusters.values():
            for task in cluster.tasks.values():
                if task.binding or task.evicting:
                    return Violation("lost", f"the decision about {task.name} was never settled")
            logged = {bare_name(name): (task.uid, task.node, task.phase) for name, task in cluster.tasks.items()}
            if logged != truth:
                return Violation("diverged", f"the log shows {logged}, and the cluster {truth}")
        for name, claim in self._objects["resourceclaims"].items():
            if _devices(claim) and not (name in pods and pods[name]["spec"].get("nodeName")):
                return Violation("leaked", f"claim {name} holds a device for a pod that has no node")
        return None

    def undecided(self, database, scope):
        """What a scheduler that had only just started would still bind or evict."""
        cluster = self.clusters[database]
        if all(task.node for task in cluster.tasks.values()):
            return None
        scheduler = Scheduler(cluster, scope.model_copy(update={"is_live": True}))
        cycle = scheduler.decide(cluster.policy, cluster.now)
        scheduler.close()
        return Violation("stalled", f"{[*cycle.binds]} could be bound") if cycle.binds or cycle.evictions else None

    def verify(self):
        for database, parts in self.entries.items():
            for part, entries in parts.items():
                with SimulatedParts(database).open(part) as log:
                    require(not (broken := first_break(log, len(entries))), "unverified", broken)
                again = redecide(entries)
                require(not (again.difference or again.skipped), "unverified", again)
                _check_outcomes(entries)


def _check_outcomes(entries):
    """A decision is not overwritten by another, and an outcome cites the one that is open."""
    decided = {}
    for entry in entries:
        event, is_bind = entry.event, isinstance(entry.event, BindDecided | TaskBound | BindFailed)
        if isinstance(event, BindDecided | EvictionDecided):
            require((is_bind, event.uid) not in decided, "twice", f"{event.name} is decided again at {entry.position}")
            decided[is_bind, event.uid] = entry.position
        elif isinstance(event, TaskBound | BindFailed | TaskEvicted | EvictionFailed):
            position = decided.pop((is_bind, event.uid), None)
            is_another_node = (
                isinstance(event, TaskBound) and position and entries[position - 1].event.node != event.node
            )
            require(
                not position or is_another_node or position == event.decision,
                "lost",
                f"event {entry.position} does not cite {position}",
            )
