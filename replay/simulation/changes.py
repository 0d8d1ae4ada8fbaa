"""Laying a user's manifests over a history."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from lahar.domain.errors import LaharError
from lahar.domain.identity import Kind, subject
from lahar.replay.simulation.scenario import Scenario
from lahar.replay.simulation.workload import Apply, Command, Configure, Delete, Step, in_order

_Key: TypeAlias = tuple[Kind, str]


def with_changes(scenario: Scenario, changes: Sequence[Step]) -> Scenario:
    """A changed field stays changed when the history updates its object, and a deleted object stays away.

    A manifest for something that arrives later in the history changes it when it arrives.
    """
    steps, own = list(scenario.steps), []
    for change in changes:
        action = change.action
        if isinstance(action, Configure):
            steps = [step for step in steps if step.after < change.after or not isinstance(step.action, Configure)]
        if not isinstance(action, Apply | Delete):
            own.append(change)
            continue
        key = action.kind, action.name
        versions = list(_versions(scenario, steps, key))
        current = [order for after, order in versions if after <= change.after]
        if isinstance(action, Delete):
            is_own = any(isinstance(other, Apply) and (other.kind, other.name) == key for _, other in own)
            if not (versions or is_own):
                raise LaharError(f"{subject(*key)} cannot be deleted: the log has no such object after that moment.")
            steps = [step for step in steps if step.after < change.after or not _is_about(step, key)]
            own.append(change)
        elif versions:
            real = current[-1] if current else versions[0][1]
            fields = {name: value for name, value in action.spec if value != getattr(real.spec, name)}
            steps = [
                Step(step.after, _edited(step.action, fields, action))
                if step.after >= change.after and isinstance(step.action, Apply) and _is_about(step, key)
                else step
                for step in steps
            ]
            if current:
                own.append(Step(change.after, replace(_edited(real, fields, action), if_present=True)))
        else:
            own.append(Step(change.after, replace(action, created_at=None)))
    return replace(scenario, steps=in_order([*steps, *own]))


def _versions(scenario: Scenario, steps: Sequence[Step], key: _Key) -> Iterator[tuple[int, Apply]]:
    if scenario.past and (known := scenario.past.cluster.objects(key[0]).get(key[1])) and known.spec:
        standing = (order for order in scenario.past.orders if order.uid == known.uid)
        yield 0, next(standing, Apply(known.name, known.spec, uid=known.uid))
    for step in steps:
        if isinstance(step.action, Apply) and _is_about(step, key):
            yield step.after, step.action


def _is_about(step: Step, key: _Key) -> bool:
    return isinstance(step.action, Apply | Delete | Command) and (step.action.kind, step.action.name) == key


def _edited(real: Apply, fields: dict[str, Any], change: Apply) -> Apply:
    edited = replace(real, spec=real.spec.model_copy(update=fields), source=change.source)
    has_own_run_times = any(run.duration is not None for run in (change.run, *change.runs.values()))
    return replace(edited, run=change.run, runs=change.runs) if has_own_run_times else edited
