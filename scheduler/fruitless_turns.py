"""A queue's turn in preempt or reclaim that came to nothing is taken again only when something it read has changed."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, NamedTuple

from lahar.scheduler.state import ClusterState
from lahar.scheduler.tiers import Evicting, Tiers
from lahar.scheduler.views import JobView, QueueView, Status, TaskView

if TYPE_CHECKING:
    from lahar.scheduler.session import Rejection, Session


class _Outcome(NamedTuple):
    inputs: object
    room: int | None
    """The version of the nodes' room, if it looked at any node."""
    rejections: dict[JobView, dict[Hashable, "Rejection"]]
    rollbacks: int
    discarded: dict[TaskView, Status]


class FruitlessTurns:
    """It lasts as long as the config and the nodes' specs do."""

    def __init__(self, state: ClusterState, tiers: Tiers) -> None:
        self._state, self._tiers = state, tiers
        self._outcomes: dict[tuple[Evicting, QueueView], _Outcome] = {}
        self._room = 0

    def take(self, session: "Session", action: Evicting, jobs: list[JobView], turn: Callable[[], None]) -> None:
        """The jobs are of one queue."""
        if not self._is_predictable(session, action, jobs):
            turn()
            return
        self._catch_up()
        key, tiers = (action, jobs[0].queue), self._tiers
        inputs = jobs, tiers.queue_basis(jobs[0].queue), tiers.wake_at(jobs)
        outcome = self._outcomes.get(key)
        if not (outcome and outcome.room in (None, self._room) and outcome.inputs == inputs):
            outcome = self._observe(session, key, inputs, turn)
        for job, rejections in outcome.rejections.items():
            session.rejections.setdefault(job, {}).update(rejections)
        session.rollbacks += outcome.rollbacks
        session.discarded.update(outcome.discarded)

    def _observe(
        self, session: "Session", key: tuple[Evicting, QueueView], inputs: object, turn: Callable[[], None]
    ) -> _Outcome:
        earlier = session.rejections, session.rollbacks, session.discarded
        session.rejections, session.rollbacks, session.discarded = {}, 0, {}
        steps, searches = len(session.pipelined) + len(session.evictions), session.searches
        turn()
        room = self._room if session.searches > searches else None
        outcome = self._outcomes[key] = _Outcome(inputs, room, session.rejections, session.rollbacks, session.discarded)
        session.rejections, session.rollbacks, session.discarded = earlier
        # The victims of reclaim are in other queues, which `inputs` does not follow.
        if len(session.pipelined) + len(session.evictions) > steps or (key[0] == "reclaim" and room is not None):
            del self._outcomes[key]
        return outcome

    def _is_predictable(self, session: "Session", action: Evicting, jobs: list[JobView]) -> bool:
        behaviour = self._state.behaviour
        return (
            self._tiers.is_built_in
            and not (behaviour.rollback_hides_victim or behaviour.rollback_marks_running)
            and self._state.cluster.scheduler.tie_seed is None
            and session.policy.actions.count(action) == 1
            and (action == "reclaim" or session.victim_bounds[action].votes_last)
            and all(session.facts(job).is_plain for job in jobs)
        )

    def _catch_up(self) -> None:
        changes = self._state.changes.read("turns")
        if changes.everything or changes.other:
            self._outcomes.clear()
        for queue in changes.queues:
            self._outcomes.pop(("preempt", queue), None)
            self._outcomes.pop(("reclaim", queue), None)
        self._room += changes.changes_room
