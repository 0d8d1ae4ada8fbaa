"""Noticing that a simulation goes round in circles."""

from collections import Counter
from collections.abc import Sequence

from lahar.domain.aggregates.task import Task
from lahar.domain.events.base import Event
from lahar.domain.events.decisions import BindDecided, EvictionDecided
from lahar.domain.events.job import JobStatusWritten
from lahar.domain.events.task import TaskEvicted, TaskFinished
from lahar.simulation.model.world import World

ROUNDS = 10
"""Evictions of one pod, with nothing finishing meanwhile and nothing left that could end it."""
MOST_ROUNDS = 500
"""Evictions of one pod, or restarts of one job, whatever else is still to come."""
_REPEATS = 3


class LoopDetector:
    def __init__(self, world: World) -> None:
        self._world = world
        self._since_progress: Counter[str] = Counter()
        self._since_own_finish: Counter[str] = Counter()
        self._idle_cycles: Counter[tuple[tuple[str, str], ...]] = Counter()
        self._suspects: list[str] = []
        self._restarts: Counter[str] = Counter()
        self.restarting_jobs: list[str] = []
        """Those whose `maxRetry` is so high that they would go on all but for ever."""
        world.watch(TaskEvicted, self._on_evicted)
        world.watch(JobStatusWritten, self._on_job_status)
        world.watch(TaskFinished, self._on_finished)

    def note_action(self) -> None:
        self._since_progress.clear()

    def note_outside_change(self) -> None:
        self._idle_cycles.clear()

    def is_flapping(self, decisions: Sequence[Event]) -> bool:
        """Whether cycles that move no pod keep saying the same, so that more of them would add nothing."""
        if any(isinstance(decision, BindDecided | EvictionDecided) for decision in decisions):
            self._idle_cycles.clear()
            return False
        gist = tuple((decision.topic, decision.name) for decision in decisions)
        self._idle_cycles[gist] += 1
        return self._idle_cycles[gist] > _REPEATS

    def looping_pods(self, *, more_to_come: bool) -> list[str]:
        """The pods of an eviction loop that nothing will end. Empty when there is none."""
        if not self._suspects:
            return []
        suspects, self._suspects = self._suspects, []
        if any(self._since_own_finish[name] >= MOST_ROUNDS for name in suspects):
            return sorted(name for name, count in self._since_own_finish.items() if count >= ROUNDS)
        if more_to_come or all(self._since_progress[name] < ROUNDS for name in suspects) or self._someone_will_finish():
            return []
        return sorted(name for name, count in self._since_progress.items() if count > 1)

    def _someone_will_finish(self) -> bool:
        return any(
            task.is_allocated and self._since_progress[name] < 2 and self._world.run_of(task).duration is not None
            for name, task in self._world.cluster.tasks.items()
        )

    def _on_evicted(self, _: TaskEvicted, task: Task) -> None:
        self._since_progress[task.name] += 1
        self._since_own_finish[task.name] += 1
        if self._since_own_finish[task.name] >= ROUNDS:
            self._suspects.append(task.name)

    def _on_job_status(self, event: JobStatusWritten, _: object) -> None:
        self._restarts[event.uid] += event.status.phase == "Restarting"
        if self._restarts[event.uid] >= MOST_ROUNDS and event.name not in self.restarting_jobs:
            self.restarting_jobs.append(event.name)

    def _on_finished(self, _: TaskFinished, task: Task) -> None:
        self._since_progress.clear()
        self._since_own_finish.pop(task.name, None)
