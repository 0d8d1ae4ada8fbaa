"""What is under test: a config, perhaps a real cluster's nodes and queues, and the properties to hold it to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, zip_longest
from typing import Self, TypeAlias, TypeVar

from lahar.domain.cluster import Cluster
from lahar.domain.errors import LaharError
from lahar.domain.events.base import Event
from lahar.domain.identity import Kind
from lahar.domain.invariants import Violation as Violation
from lahar.domain.policy import INSTALLED_POLICY, Policy
from lahar.domain.resources import Resources, total
from lahar.domain.specs import NodeSpec, PriorityClassSpec, QueueSpec
from lahar.domain.topology import HyperNodeSpec
from lahar.domain.units import counted
from lahar.extensions import plugins_for
from lahar.replay.core.assumptions import Assumption
from lahar.replay.diagnosis import Rule
from lahar.replay.diagnosis.findings import Verdict
from lahar.scheduler import Plugins
from lahar.simulation.inputs import Argument, read_config, read_contents
from lahar.simulation.workload import Apply, Configure, Spec

Invariant: TypeAlias = Callable[[Cluster, Event], Violation | None]
"""Called with every event, and the cluster as it is before that event."""

MOST_NODES = 8
"""A few jobs have to fill the cluster, or nothing would ever compete."""

_FIXTURES: tuple[Kind, ...] = ("node", "hypernode", "queue", "priorityclass")
_S = TypeVar("_S")


def consult(invariant: Invariant, cluster: Cluster, event: Event) -> Violation | None:
    """Raises LaharError for any other answer: one that says False for broken would otherwise always hold."""
    answer: object = invariant(cluster, event)
    if answer is None or isinstance(answer, Violation):
        return answer
    name = getattr(invariant, "__name__", invariant)
    raise LaharError(f"An invariant returns a Violation, or None where it holds. {name} returned {answer!r:.60}.")


@dataclass(frozen=True)
class Setup:
    """Nodes, queues and priority classes that are left out are generated for each example."""

    policy: Policy = INSTALLED_POLICY
    nodes: Mapping[str, NodeSpec] = field(default_factory=dict)
    queues: Mapping[str, QueueSpec] = field(default_factory=dict)
    priority_classes: Mapping[str, PriorityClassSpec] = field(default_factory=dict)
    rules: Sequence[str | type[Rule]] = ()
    """Diagnosis rules that must find nothing."""
    verdicts: Sequence[Verdict] = ("defect", "policy")
    """Which of their findings count."""
    invariants: Sequence[Invariant] = ()
    plugins: Plugins = field(default_factory=dict)
    """By the name that the config uses. Those of installed packages need not be listed."""
    notes: Sequence[str] = ()
    ignored: Sequence[str] = ()
    """Built-in properties that may fail."""
    volcano_version: str | None = None
    """The release to decide as, with its faults."""
    hypernodes: Mapping[str, HyperNodeSpec] = field(default_factory=dict)
    """Those that are left out are generated too, if the config has the plugin that reads them."""

    @cached_property
    def all_plugins(self) -> Plugins:
        return {**plugins_for(self.policy), **self.plugins}

    @classmethod
    def read(cls, *paths: Argument, config: Argument | None = None, rules: Sequence[str | type[Rule]] = ()) -> Self:
        """From manifests, a trace's nodes, or the end of a log. `config` overrides theirs. Raises LaharError."""
        policy = None if config is None else read_config(config)
        found = _read_fixtures(paths)
        policy = policy or found.policy
        nodes = found.of(NodeSpec)
        if unsized := [name for name, spec in nodes.items() if not spec.allocatable]:
            found.notes.append(f"Left out, since their size is unknown: {counted(len(unsized), 'node')}.")
        setup = cls(
            policy=policy or INSTALLED_POLICY,
            nodes={name: spec for name, spec in nodes.items() if spec.allocatable},
            queues=found.of(QueueSpec),
            priority_classes=found.of(PriorityClassSpec),
            hypernodes=found.of(HyperNodeSpec),
            rules=rules,
            notes=[*found.notes, *([] if policy else [Assumption(code="config-assumed").text])],
        )
        return setup.scaled_down()

    def scaled_down(self) -> Self:
        """At most `MOST_NODES` nodes, of as many shapes as can be, with the queues' amounts shrunk to match."""
        if len(self.nodes) <= MOST_NODES:
            return self
        nodes = {name: self.nodes[name] for name in sorted(_varied(self.nodes)[:MOST_NODES])}
        whole, part = (total(spec.schedulable or {} for spec in each.values()) for each in (self.nodes, nodes))
        queues = {name: _scaled_queue(spec, part, whole) for name, spec in self.queues.items()}
        note = f"{MOST_NODES} of the {len(self.nodes):,} nodes are used, so that a few jobs can fill them"
        note += ", and the queues' amounts are scaled to match." if queues else "."
        return replace(self, nodes=nodes, queues=queues, notes=[*self.notes, note])


@dataclass
class _Found:
    policy: Policy | None = None
    specs: dict[tuple[Kind, str], Spec] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def of(self, spec_type: type[_S]) -> dict[str, _S]:
        return {name: spec for (_, name), spec in sorted(self.specs.items()) if isinstance(spec, spec_type)}


def _read_fixtures(paths: Sequence[Argument]) -> _Found:
    if not paths:
        return _Found()
    contents = read_contents(paths)
    found, has_jobs = _Found(notes=[*(each.text for each in contents.assumptions), *contents.notes]), False
    for cluster in map(Cluster.of, contents.logs):
        found.policy = cluster.config.policy or found.policy
        known = ((kind, each) for kind in _FIXTURES for each in cluster.objects(kind).values())
        found.specs.update(((kind, each.name), each.spec) for kind, each in known if each.spec)
    for after, action in contents.steps:
        if isinstance(action, Configure) and not after:
            found.policy = action.policy
        elif isinstance(action, Apply) and action.kind in _FIXTURES:
            if not after or (action.kind, action.name) not in found.specs:
                found.specs[action.kind, action.name] = action.spec
        elif isinstance(action, Apply):
            has_jobs = True
    if not (found.specs or found.policy):
        nothing = "The inputs hold no node, queue, priority class or scheduler config."
        raise LaharError(" ".join([nothing, *found.notes]))
    if has_jobs:
        found.notes.append("The inputs' jobs and pods are not used: every example has its own.")
    return found


def _varied(nodes: Mapping[str, NodeSpec]) -> list[str]:
    """One of each shape in turn, the commonest shape first. Nodes that take no pods come last."""
    shapes: dict[object, list[str]] = {}
    for name, spec in sorted(nodes.items()):
        shapes.setdefault((tuple(sorted((spec.schedulable or {}).items())), spec.taints), []).append(name)
    turns = chain.from_iterable(zip_longest(*sorted(shapes.values(), key=len, reverse=True)))
    return sorted(filter(None, turns), key=lambda name: nodes[name].cordoned or not nodes[name].ready)


def _scaled_queue(spec: QueueSpec, part: Resources, whole: Resources) -> QueueSpec:
    """Caps round up and promises round down, so that a valid tree stays valid."""

    def scaled(amounts: Resources, sign: int) -> Resources:
        return {
            name: sign * (sign * amount * part.get(name, 0) // whole[name]) if whole.get(name) else amount
            for name, amount in amounts.items()
        }

    promises = {"guarantee": scaled(spec.guarantee, 1), "deserved": scaled(spec.deserved, 1)}
    return spec.model_copy(update={"capability": scaled(spec.capability, -1), **promises})
