"""Laying a user's manifests over a history."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from lahar.domain.errors import LaharError
from lahar.domain.identity import Kind, subject
from lahar.domain.instants import Duration
from lahar.replay.core.answer import Answer
from lahar.simulation.assumptions import features_of
from lahar.simulation.scenario import SimulationScenario
from lahar.simulation.workload import Apply, Configure, Delete, Drain, IssueCommand, TimedAction, in_order
from lahar.simulation.workload_lint import undefined

_Key: TypeAlias = tuple[Kind, str]


class Edit(Answer):
    subject: str
    effect: Literal["added", "changed", "deleted", "unchanged"]
    fields: tuple[str, ...] = ()
    unmodelled: tuple[str, ...] = ()
    """The features that it adds, changes or removes, and that are not modelled."""


def with_changes(scenario: SimulationScenario, changes: Sequence[TimedAction]) -> tuple[SimulationScenario, list[Edit]]:
    """A changed field stays changed when the history updates its object, and a deleted object stays away.

    A manifest for something that arrives later in the history changes it when it arrives.
    """
    overlay = _Overlay(scenario)
    for after, action in changes:
        if isinstance(action, Apply):
            overlay.apply(after, action)
            continue
        if isinstance(action, Configure):
            overlay.drop_configs(after)
        elif isinstance(action, Delete):
            overlay.delete(after, (action.kind, action.name))
        elif isinstance(action, IssueCommand | Drain):
            overlay.require((action.kind if isinstance(action, IssueCommand) else "node", action.name))
        overlay.own.append(TimedAction(after, action))
    notes = [*scenario.notes, *undefined(changes, overlay)]
    return replace(scenario, steps=overlay.steps(), notes=notes), overlay.edits


class _Overlay:
    def __init__(self, scenario: SimulationScenario) -> None:
        self.own: list[TimedAction] = []
        self.edits: list[Edit] = []
        self._past = scenario.past
        self._history: dict[int, TimedAction] = dict(enumerate(scenario.steps))
        self._indices: dict[_Key, list[int]] = {}
        for index, (_, action) in self._history.items():
            if isinstance(action, Apply | Delete | IssueCommand):
                self._indices.setdefault((action.kind, action.name), []).append(index)

    def __contains__(self, key: Any) -> bool:
        return key in self._indices or bool(self._versions(key))

    def steps(self) -> list[TimedAction]:
        return in_order([*self._history.values(), *self.own])

    def apply(self, after: Duration, change: Apply) -> None:
        key = change.kind, change.name
        versions = self._versions(key)
        if not versions:
            self._indices.setdefault(key, [])
            self.own.append(TimedAction(after, replace(change, created_at=None)))
            self.edits.append(Edit(subject=subject(*key), effect="added"))
            return
        earlier = [order for time, order in versions if time <= after]
        real = earlier[-1] if earlier else versions[0][1]
        fields = {name: value for name, value in change.spec if value != getattr(real.spec, name)}
        for index, (time, action) in self._from(after, key):
            if isinstance(action, Apply):
                self._history[index] = TimedAction(time, _edited(action, fields, change))
        if earlier:
            self.own.append(TimedAction(after, replace(_edited(real, fields, change), if_present=True)))
        names = (*fields, *(["run times"] if _has_run_times(change) else []))
        before, now = features_of(real.spec), features_of(change.spec)
        features = tuple(sorted(before ^ now))
        self.edits.append(
            Edit(subject=subject(*key), effect="changed" if names else "unchanged", fields=names, unmodelled=features)
        )

    def delete(self, after: Duration, key: _Key) -> None:
        self.require(key)
        for index, _ in self._from(after, key):
            del self._history[index]
        self.edits.append(Edit(subject=subject(*key), effect="deleted"))

    def drop_configs(self, after: Duration) -> None:
        for index, (time, action) in list(self._history.items()):
            if time >= after and isinstance(action, Configure):
                del self._history[index]

    def require(self, key: _Key) -> None:
        """Pods are not checked, since a job makes its own."""
        if key[0] != "pod" and key not in self:
            raise LaharError(f"The change names {subject(*key)}, which the log does not have from that moment on.")

    def _from(self, after: Duration, key: _Key) -> list[tuple[int, TimedAction]]:
        present = ((index, self._history[index]) for index in self._indices.get(key, ()) if index in self._history)
        return [(index, step) for index, step in present if step.after >= after]

    def _versions(self, key: _Key) -> list[tuple[Duration, Apply]]:
        later = [(time, action) for _, (time, action) in self._from(0, key) if isinstance(action, Apply)]
        if not (self._past and (known := self._past.cluster.objects(key[0]).get(key[1])) and known.spec):
            return later
        standing = (order for order in self._past.orders if order.uid == known.uid)
        as_it_is = Apply(known.name, known.spec, uid=known.uid, is_template=key[0] == "resourceclaimtemplate")
        return [(0, next(standing, as_it_is)), *later]


def _has_run_times(change: Apply) -> bool:
    return any(run.duration is not None for run in (change.run, *change.runs.values()))


def _edited(real: Apply, fields: dict[str, Any], change: Apply) -> Apply:
    edited = replace(real, spec=real.spec.model_copy(update=fields), source=change.source)
    return replace(edited, run=change.run, runs=change.runs) if _has_run_times(change) else edited
