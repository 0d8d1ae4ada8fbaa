"""The reference scheduler's pods and jobs."""

from lahar.domain.resources import total

HOLDING = ("Allocated", "Binding", "Bound", "Running")


class Pod:
    def __init__(self, task):
        self.task, self.name, self.spec, self.request = task, task.name, task.spec, task.request
        self.status, self.node, self.nominated = task.expected_status, task.occupied_node, task.expected_nomination
        if task.binding:
            self.status = "Binding"
        self.asks = {name: amount for name, amount in task.request.items() if amount and name != "pods"}
        self.priority = 1 if task.spec.priority is None else task.spec.priority
        self.job = None


class ReferenceJob:
    def __init__(self, group, pods, priority):
        self.name, self.spec, self.queue, self.created_at = group.name, group.spec, group.queue, group.created_at
        self.phase, self.pods, self.priority = group.expected_phase, pods, priority
        for pod in pods:
            pod.job = self

    def count(self, statuses, role=None):
        return sum(pod.status in statuses and role in (None, pod.spec.role) for pod in self.pods)

    def ready(self, role=None):
        return self.count((*HOLDING, "Succeeded"), role)

    def best_effort(self, role=None):
        pods = (pod for pod in self.pods if role in (None, pod.spec.role))
        return sum(pod.status == "Pending" and not pod.asks and not pod.spec.gates for pod in pods)

    def allocated(self):
        return total(pod.request for pod in self.pods if pod.status in (*HOLDING, "Pipelined"))

    def gated(self):
        return total(pod.request for pod in self.pods if pod.status == "Pending" and pod.spec.gates)


class ReferenceCluster:
    def __init__(self, cluster, policy, now):
        self.cluster, self.policy, self.now, self.queues = cluster, policy, now, cluster.queues
        self.nodes = {name: node.spec for name, node in sorted(cluster.nodes.items())}
        self.total = total(spec.allocatable for spec in self.nodes.values())
        self.pods = [Pod(task) for _, task in sorted(cluster.tasks.items())]
        self.jobs = []
        for name, group in sorted(cluster.groups.items()):
            priority_class = cluster.priority_classes.get(group.spec.priority_class)
            if group.queue in cluster.queues:
                pods = [pod for pod in self.pods if pod.spec.group == name]
                self.jobs.append(ReferenceJob(group, pods, priority_class.spec.value if priority_class else 0))

    def on(self, node):
        return [pod for pod in self.pods if node and pod.node == node]

    def having(self, names, switch=None, tier=None):
        """The entries of the config for these plugins, where the switch is on."""
        options = tier if tier is not None else [option for each in self.policy.tiers for option in each]
        return [option for option in options if option.name in names and (not switch or option.enables(switch))]
