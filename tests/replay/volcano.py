"""Scenario steps for what Volcano is seen to do."""

from contextlib import contextmanager

from lahar.domain.events.task import TaskBound, TaskConditionWritten, TaskEvicted
from lahar.domain.statuses import Condition
from lahar.replay.core.recording import Recording
from lahar.store.log import Log


@contextmanager
def recorded(scenario):
    with Log.temporary() as log:
        log.append(scenario.events, after=0)
        with Recording(log) as recording:
            yield recording


def binds(scenario, nodes):
    return scenario.apply(*(TaskBound(**_about(scenario, pod), node=node) for pod, node in nodes.items()))


def evicts(scenario, victim, action="preempt", beneficiary=None):
    node = scenario.cluster.tasks[f"ml/{victim}"].node
    event = TaskEvicted(
        **_about(scenario, victim), action=action, node=node, beneficiary=beneficiary and f"ml/{beneficiary}"
    )
    return scenario.apply(event)


def pipelines(scenario, pod, node):
    message = f"Pod ml/{pod} can possibly be assigned to {node}, once resource is released"
    condition = Condition(type="PodScheduled", status="False", message=message)
    return scenario.apply(TaskConditionWritten(**_about(scenario, pod), condition=condition))


def _about(scenario, pod):
    return scenario.about(scenario.cluster.tasks[f"ml/{pod}"])
