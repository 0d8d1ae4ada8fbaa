"""A queue's turn in an action that came to nothing is taken again only when something that it read has changed."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, get_args

from lahar.scheduler.state import ClusterState
from lahar.scheduler.tiers import Evicting, Tiers
from lahar.scheduler.views import JobView, QueueView, Status, TaskView

if TYPE_CHECKING:
    from lahar.scheduler.session import Rejection, Session

_Action: TypeAlias = Evicting | Literal["enqueue"]
"""Those that serve one queue after another."""


class _Outcome(NamedTuple):
    inputs: object
    room: int | None
    """The version of the nodes' room, if it looked at any node."""
    rejections: "dict[JobView, dict[Hashable, Rejection]]"
    rollbacks: int
    discarded: dict[TaskView, Status]


class FruitlessTurns:
    """It lasts as long as the config and the nodes' specs do."""

    def __init__(self, state: ClusterState, tiers: Tiers) -> None:
        self._state, self._tiers = state, tiers
        self._outcomes: dict[QueueView, dict[_Action, _Outcome]] = {}
        self._room, self._version = 0, -1
        self._is_on = tiers.is_built_in and not state.behaviour.rollback_leaves_traces

    def take(self, session: "Session", action: _Action, jobs: list[JobView], turn: Callable[[], None]) -> None:
        """The jobs are of one queue."""
        if not (self._is_on and session.policy.actions.count(action) == 1 and _is_plain(session, action, jobs)):
            turn()
            return
        self._catch_up()
        queue, tiers = jobs[0].queue, self._tiers
        basis, known = tiers.queue_basis(action, queue), self._outcomes.setdefault(queue, {})
        # `NetChanges` leaves out jobs without pods. Any change to a job renews its facts.
        submitted = [job.facts or session.facts(job) for job in jobs] if action == "enqueue" else jobs
        inputs = submitted, basis, tiers.wake_at(jobs), session.explains
        outcome = known.pop(action, None)
        if outcome and outcome.room in (None, self._room) and outcome.inputs == inputs:
            known[action] = outcome
        else:
            decisions = _decisions(session)
            outcome = self._observe(session, inputs, turn)
            # reclaim reads other queues to find victims. A plugin counts a job that it permits and another rejects.
            reads_further = action == "reclaim" and outcome.room is not None
            if decisions == _decisions(session) and not reads_further and basis == tiers.queue_basis(action, queue):
                known[action] = outcome
        for job, rejections in outcome.rejections.items():
            session.rejections.setdefault(job, {}).update(rejections)
        session.rollbacks += outcome.rollbacks
        session.discarded.update(outcome.discarded)

    def _observe(self, session: "Session", inputs: object, turn: Callable[[], None]) -> _Outcome:
        earlier, searches = (session.rejections, session.rollbacks, session.discarded), session.searches
        session.rejections, session.rollbacks, session.discarded = {}, 0, {}
        turn()
        room = self._room if session.searches > searches else None
        outcome = _Outcome(inputs, room, session.rejections, session.rollbacks, session.discarded)
        session.rejections, session.rollbacks, session.discarded = earlier
        return outcome

    def _catch_up(self) -> None:
        if self._version == (version := self._state.changes.settle()):
            return
        self._version, changes = version, self._state.changes.read("turns")
        if changes.everything or changes.other:
            self._outcomes.clear()
        for queue in changes.queues:
            for action in get_args(Evicting):
                self._outcomes.get(queue, {}).pop(action, None)
        self._room += changes.changes_room


def _is_plain(session: "Session", action: _Action, jobs: list[JobView]) -> bool:
    if action == "enqueue":
        return True
    if not session.explains:
        return False  # `Prospects` is quicker.
    is_drawn = session.state.cluster.scheduler.tie_seed is not None
    if action == "preempt" and (is_drawn or not session.victim_bounds[action].votes_last):
        return False
    return all(session.facts(job).is_plain for job in jobs)


def _decisions(session: "Session") -> int:
    return len(session.admitted) + len(session.pipelined) + len(session.evictions)
