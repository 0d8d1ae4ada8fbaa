"""Making a failing example small.

Hypothesis's own shrinker was measured, and does worse here. It shrinks the choices behind an example, so it cannot
drop the opening that every example has. For a queue over its cap it left 11 steps after 196 runs, against 6 after 69
here. It also stops by the clock, so a seed would not give the same result on every machine.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import MISSING, fields, replace

from lahar.domain.constraints import UNCONSTRAINED
from lahar.domain.instants import SECOND
from lahar.domain.resources import PODS
from lahar.domain.specs import PodSpec, QueueSpec
from lahar.domain.units import by_importance
from lahar.simulation.workload import Apply, FailBind, Finish
from lahar.testing.moves import Move, Race, Submit, Wait, Withdraw, resized
from lahar.testing.setups import Setup

MOST_RUNS = 500

_PLAIN_POD = {
    "preemptable": True,
    "may_preempt": True,
    "constraints": UNCONSTRAINED,
    "labels": {},
    "volumes": (),
    "gates": (),
    "uses_queue_gate": False,
    "cooldown": None,
    "grace_period": SECOND,
}


def shrink(moves: Sequence[Move], fails: Callable[[list[Move]], bool], setup: Setup) -> list[Move]:
    """The setup's own nodes and queues may be left out, but are never altered."""
    shrinker = _Shrinker(list(moves), fails, setup)
    while True:
        before = shrinker.best
        shrinker.drop_moves()
        shrinker.simplify_moves()
        if shrinker.best == before:
            shrinker.tidy_names()
            return shrinker.best


class _Shrinker:
    def __init__(self, moves: list[Move], fails: Callable[[list[Move]], bool], setup: Setup) -> None:
        self.best = moves
        self._fails, self._setup = fails, setup
        self._tried: set[str] = set()

    def drop_moves(self) -> None:
        """Long stretches first, and from the end, since what follows the failure is never needed."""
        size = max(len(self.best) // 2, 1)
        while size:
            end = len(self.best)
            while end > 0:
                start = max(end - size, 0)
                self._try(self.best[:start] + self.best[end:])
                end = start
            size //= 2

    def simplify_moves(self) -> None:
        for index in range(len(self.best)):
            while any(self._try([*self.best[:index], move, *self.best[index + 1 :]]) for move in self._simpler(index)):
                pass
        for index in reversed(range(1, len(self.best))):
            if isinstance(first := self.best[index - 1], Wait) and isinstance(second := self.best[index], Wait):
                self._try([*self.best[: index - 1], Wait(first.seconds + second.seconds), *self.best[index + 1 :]])
        requests = (move.template.request for move in self.best if isinstance(move, Submit))
        for resource in sorted({name for request in requests for name in request} - {PODS}, key=by_importance)[::-1]:
            self._try([_without(move, resource) for move in self.best])

    def tidy_names(self) -> None:
        """Number the jobs that are left from 1, unless the failure depends on their names."""
        names = list(dict.fromkeys(move.name for move in self.best if isinstance(move, Submit)))
        renamed = {name: f"{name.partition('/')[0]}/job-{number}" for number, name in enumerate(names, 1)}
        self._try([_renamed(move, renamed) for move in self.best])

    def _simpler(self, index: int) -> Iterator[Move]:
        match move := self.best[index]:
            case Wait(seconds):
                yield from (Wait(shorter) for shorter in _below(seconds))
            case Race():
                yield move.move
            case Submit():
                yield from _simpler_jobs(move)
                first = next(other for other in self.best if isinstance(other, Submit))
                if move.queue != first.queue:
                    yield replace(move, queue=first.queue)
            case Apply(spec=QueueSpec() as spec) if move.name not in self._setup.queues:
                yield from (replace(move, spec=simpler) for simpler in _simpler_queues(spec))

    def _try(self, moves: list[Move]) -> bool:
        key = repr(moves)
        if moves == self.best or key in self._tried or len(self._tried) >= MOST_RUNS or not _is_coherent(moves):
            return False
        self._tried.add(key)
        if still_fails := self._fails(moves):
            self.best = moves
        return still_fails


def _is_coherent(moves: Sequence[Move]) -> bool:
    """Whether it has a node, and defines every queue and class before it is named."""
    defined: set[tuple[str, str]] = set()
    for move in (each.move if isinstance(each, Race) else each for each in moves):
        named: list[tuple[str, str | None]] = []
        if isinstance(move, Apply):
            defined.add((move.kind, move.name))
        elif isinstance(move, Submit):
            named = [("queue", move.queue), ("priorityclass", move.priority_class)]
        if any(name and (kind, name) not in defined for kind, name in named):
            return False
    parents = {move.spec.parent for move in moves if isinstance(move, Apply) and isinstance(move.spec, QueueSpec)}
    has_parents = all(parent in (None, "root") or ("queue", parent) in defined for parent in parents)
    return has_parents and any(kind == "node" for kind, _ in defined)


def _below(count: int) -> list[int]:
    return sorted({smaller for smaller in (1, 2, count // 2, count - 1) if 0 < smaller < count})


def _simpler_jobs(job: Submit) -> Iterator[Submit]:
    yield from (resized(job, pods) for pods in _below(job.pods))
    yield from (replace(job, min_member=minimum) for minimum in _below(job.min_member))
    for field in fields(job):
        if field.default is not MISSING and field.name not in ("pods", "min_member"):
            yield replace(job, **{field.name: field.default})
    yield from (replace(job, template=job.template.model_copy(update={k: v})) for k, v in _PLAIN_POD.items())


def _simpler_queues(spec: QueueSpec) -> Iterator[QueueSpec]:
    plain = QueueSpec()
    for name in ("weight", "priority", "reclaimable", "capability", "guarantee"):
        yield spec.model_copy(update={name: getattr(plain, name)})


def _without(move: Move, resource: str) -> Move:
    def rest(template: PodSpec) -> PodSpec:
        request = {name: amount for name, amount in template.request.items() if name != resource}
        return template.model_copy(update={"request": request}) if request.keys() - {PODS} else template

    if isinstance(move, Race) and isinstance(move.move, Submit):
        return Race(replace(move.move, template=rest(move.move.template)))
    return replace(move, template=rest(move.template)) if isinstance(move, Submit) else move


def _renamed(move: Move, names: dict[str, str]) -> Move:
    if isinstance(move, Race):
        inner = _renamed(move.move, names)
        return move if isinstance(inner, Wait | Race) else Race(inner)
    if isinstance(move, Submit | Withdraw | Finish | FailBind):
        for old, new in names.items():
            if move.name == old or move.name.startswith(f"{old}-"):
                return replace(move, name=new + move.name.removeprefix(old))
    return move
