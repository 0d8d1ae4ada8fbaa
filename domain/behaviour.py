"""How each release of Volcano decides otherwise than Lahar does by itself: one table of flags."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from typing import Any, NamedTuple

from lahar.domain.errors import LaharError

_LAST_PATCH = {7: 1, 8: 2, 9: 1, 10: 2, 11: 2, 12: 4, 13: 3, 14: 4, 15: 1}
RELEASES = tuple(f"1.{minor}.{patch}" for minor, last in _LAST_PATCH.items() for patch in range(last + 1))
"""The tags that the table was checked against. There is no 1.7.1: it stands for the builds between 1.7 and 1.8."""

_VERSION = re.compile(r"v?(\d{1,2}\.\d{1,3}(?:\.\d{1,3})?)(?:[-+][\w.-]+)?", re.ASCII)


def release_number(text: str) -> str:
    """1.12.3 from v1.12.3-eks."""
    if not (match := _VERSION.fullmatch(text.strip())):
        raise LaharError(f"{text!r} is not a Volcano release such as 1.9 or v1.12.3.")
    return match[1]


def lowest(release: str | None) -> tuple[int, ...]:
    """The first release that a bound such as 1.8 takes in. None is no bound."""
    return _padded(release, 0)


def highest(release: str | None) -> tuple[int, ...]:
    return _padded(release, 9999)


def _padded(release: str | None, missing: int) -> tuple[int, ...]:
    return (*map(int, re.findall(r"[0-9]{1,4}", release or "")), missing, missing, missing)[:3]


class Flag(NamedTuple):
    text: str
    since: str | None
    before: str | None
    """The release that ended it. None for a fault that the newest release still has."""
    also: str | None
    """A later release that has it again."""

    def is_in(self, release: str) -> bool:
        number = lowest(release)
        return release == self.also or (
            lowest(self.since) <= number and not (self.before and number >= lowest(self.before))
        )

    @property
    def releases(self) -> str:
        since, before = self.since and f"from {self.since}", self.before and f"before {self.before}"
        return " and ".join(filter(None, (since, before, self.also and f"in {self.also}"))) or "(every release)"

    def describe(self) -> str:
        return f"In Volcano {self.releases}, {self.text}."


def _flag(text: str, since: str | None = None, before: str | None = None, also: str | None = None) -> Any:
    return field(default=False, metadata={"flag": Flag(text, since, before, also)})


@dataclass(frozen=True, repr=False)
class Behaviour:
    """With no flag set, the scheduler decides as the newest release does, without its known faults."""

    release: str | None = None
    """The one that the flags were taken from. Plugins that came after it are skipped."""

    # Admission and queue limits
    inqueue_whole: bool = _flag(
        "admission counts all of an admitted job's minResources, even what it already holds", before="1.15"
    )
    inqueue_drops_gpus: bool = _flag(
        "admission counts almost none of the GPUs that a started job has yet to take", before="1.14.3", also="1.15.0"
    )
    limits_compare_everything: bool = _flag(
        "queue and admission limits also compare resources that the job does not ask for", before="1.10"
    )
    queue_state_ignored: bool = _flag("a closed queue is scheduled like an open one", before="1.12")
    queue_priority_ignored: bool = _flag("a queue's priority is ignored", before="1.10")
    not_ready_dropped: bool = _flag(
        "a node that is not Ready is left out, also from the cluster's total", before="1.11"
    )
    overfull_dropped: bool = _flag(
        "a node that holds more than it offers is left out of the cluster's total", before="1.8"
    )
    sidecars_ignored: bool = _flag("a sidecar counts as an ordinary init container", before="1.10")
    pod_level_requests_ignored: bool = _flag("pod-level requests are ignored", before="1.15")
    queue_gate_ignored: bool = _flag("the queue allocation gate is never lifted", before="1.15")
    # The capacity plugin
    queue_tree_ignored: bool = _flag("capacity treats queues as flat", before="1.11")
    queue_tree_strict: bool = _flag(
        "capacity schedules nothing if child queues are given more than their parent", since="1.11", before="1.14"
    )
    root_is_cluster: bool = _flag(
        "the root queue is limited to the cluster's size, whatever its spec says", since="1.11", before="1.14.2"
    )
    deserved_within_request: bool = _flag(
        "capacity lowers a queue's deserved share to what the queue asks for", before="1.12"
    )
    tree_deserved_clamped: bool = _flag(
        "in a queue tree, a deserved share is lowered to the queue's real capability", since="1.11", before="1.13"
    )
    no_deserved_goes_first: bool = _flag("capacity serves first a queue that deserves nothing", before="1.14")
    reclaim_until_deserved: bool = _flag(
        "capacity lets a queue reclaim until it holds its deserved share of every resource", before="1.10"
    )
    reclaim_within_deserved: bool = _flag(
        "capacity lets a pod reclaim only if all its requests stay within the deserved share",
        since="1.10",
        before="1.13.1",
    )
    reclaim_past_capability: bool = _flag(
        "capacity lets a pod reclaim although its queue's capability refuses it", since="1.11", before="1.15"
    )
    victims_of_any_resource: bool = _flag(
        "capacity takes any pod of a queue that is above its deserved share of anything", before="1.14"
    )
    ancestor_reclaim_ignored: bool = _flag("capacity ignores ancestorReclaimLevel", before="1.15")
    # allocate and backfill
    queue_order: bool = _flag(
        "allocate ranks a queue before its turn and not after, so a queue often gets two turns",
        since="1.7.1",
        before="1.10",
    )
    turn_ends_early: bool = _flag("a job's turn ends at the first pod that finds no node", before="1.10")
    failed_gang_retried: bool = _flag(
        "a gang whose turn failed gets another with the pods that were not tried", since="1.12", before="1.14"
    )
    future_idle_first: bool = _flag(
        "a node that is still being cleared can win over one that is idle now", before="1.8"
    )
    nomination_ignored: bool = _flag("allocate ignores a pod's nominated node", before="1.12")
    nominee_must_be_idle: bool = _flag(
        "allocate prefers a pod's nominated node only once the victims there are gone", since="1.12", before="1.13"
    )
    backfill_first_fit: bool = _flag("backfill takes any node that fits, without scoring", before="1.8.2")
    backfill_stops: bool = _flag("backfill stops at the first pod that finds no node", since="1.8.2", before="1.12")
    # Scores
    score_weights: bool = _flag("node affinity, pod affinity and taints each weigh 1 in a node's score", before="1.8")
    node_affinity_unscaled: bool = _flag(
        "node affinity scores its terms' weights as they are, not on a scale to 100", before="1.15.1"
    )
    best_effort_balanced: bool = _flag("a pod that requests nothing is scored for balance too", before="1.13")
    # From Volcano's commit 463cc4ce2 to 9167045b7, predicates and nodeorder each added them to one shared node map.
    placed_twice: bool = _flag(
        "nodeorder counts twice the pods that the same cycle has placed", since="1.7.1", before="1.8"
    )
    # preempt and reclaim
    never_policy_ignored: bool = _flag("a pod with preemptionPolicy Never evicts like any other", before="1.11")
    preempt_repeats: bool = _flag("a nomination does not stop a pod from preempting again", before="1.13")
    preempt_queue_test: bool = _flag(
        "preempt asks only that the queue is not overused, not that the pod fits its share", before="1.9"
    )
    evictions_kept: bool = _flag(
        "victims on a node that turns out not to suffice are evicted all the same", before="1.15"
    )
    running_victims_only: bool = _flag("preempt takes only pods that are Running", before="1.8.2")
    one_victim_at_least: bool = _flag(
        "a node is passed over unless the plugins allow a victim there, even if it has room", before="1.8"
    )
    own_pods_unprotected: bool = _flag(
        "a job may preempt its own pods although they are marked as not preemptable", before="1.10"
    )
    emptied_victims: bool = _flag(
        "once the plugins' lists of victims have nothing in common, later tiers allow none", before="1.11"
    )
    newer_job_first: bool = _flag("of two equal jobs, the newer one loses its pods first", before="1.15")
    victim_queues_unordered: bool = _flag("victims are ordered by their jobs alone, not by their queues", before="1.10")
    reclaim_unordered: bool = _flag("reclaim takes the allowed victims in any order", before="1.9")
    no_dry_run: bool = _flag("enableTopologyAwarePreemption is ignored", before="1.13")
    reclaim_beyond_minimum: bool = _flag(
        "any job with a Pending pod may reclaim, even one that has its minimum", before="1.11"
    )
    reclaim_pod_by_pod: bool = _flag(
        "reclaim evicts for one pod at a time, whether or not its gang can then start", before="1.14"
    )
    reclaim_ignores_idle: bool = _flag(
        "reclaim ignores idle room, and evicts until the victims alone cover the request", before="1.14"
    )
    reclaim_evicts_first: bool = _flag(
        "reclaim evicts one pod before it looks whether the node has room", since="1.14", before="1.15"
    )
    victim_queue_must_cover: bool = _flag(
        "reclaim spares a queue that holds less of any resource than the pod asks for", before="1.11.1"
    )
    no_gang_eviction: bool = _flag("there is no gangpreempt or gangreclaim", before="1.15")
    # Network topology
    topology_ignored: bool = _flag("a job's network topology is ignored", before="1.12")
    subgroups_ignored: bool = _flag("subgroups are ignored", before="1.14")
    topology_unpacked: bool = _flag(
        "HyperNodes are chosen without regard to how full they are, and a hard topology needs one to exist",
        "1.12",
        "1.14",
    )
    soft_topology_only_scores: bool = _flag(
        "a soft topology only scores nodes, and does not try the lowest tier first", "1.12", "1.14.3"
    )
    preempt_ignores_topology: bool = _flag("preempt evicts for a job on nodes outside its topology", "1.12", "1.14")
    # Shared GPUs and DRA
    card_parts_uncounted: bool = _flag(
        "vGPU memory and cores are left out of all sums, so a queue's limit on them does nothing", before="1.13"
    )
    # nodegroup and cdp
    node_groups_by_pod: bool = _flag(
        "nodegroup reads the queue from the pod's own annotation, and has no strict argument and no tree",
        since="1.9",
        before="1.13",
    )
    node_groups_unordered: bool = _flag("nodegroup ignores enablePreferredOrder", since="1.9", before="1.15")
    reclaim_ignores_cooldown: bool = _flag("cdp protects a pod from preempt, and not from reclaim", before="1.12")
    percentage_sized_once: bool = _flag(
        "a percentage of vGPU memory is sized by one card and then asked of every card", before="1.14"
    )
    last_card_first: bool = _flag("a node's cards are tried from the last, whatever the policy", before="1.15")
    claims_ignored: bool = _flag(
        "ResourceClaims are ignored unless predicate.DynamicResourceAllocationEnable is set", before="1.15"
    )
    # Volumes
    provisioner_is_resource: bool = _flag(
        "a claim's provisioner counts as a resource, so an unbound local volume fits no node", since="1.8.2"
    )
    single_pod_claim_shared: bool = _flag("several pods are bound although their claim is ReadWriteOncePod")
    storage_capacity_ignored: bool = _flag("CSIStorageCapacity is ignored, unless the scheduler has --csi-storage")
    # A PodGroup's phase
    running_once_placed: bool = _flag("a PodGroup is Running in the cycle that binds it", before="1.13")
    failed_pods_uncounted: bool = _flag("failed pods do not count toward a PodGroup's phase", before="1.11")
    # Faults that the newest release still has
    role_error_cache: bool = _flag("a node that refuses one pod is not tried for the rest of its role in that turn")
    new_anti_affinity_unseen: bool = _flag("the anti-affinity of a pod placed in the same cycle can go unseen")
    gated_best_effort_counts: bool = _flag("a gated pod that requests nothing counts toward its gang's minimum")
    scores_need_predicates: bool = _flag(
        "without the predicates plugin, nodeorder does not see the cycle's own placements", since="1.7.1"
    )
    backfill_skips_the_wait: bool = _flag(
        "backfill binds a pod that requests nothing without waiting for its victims to go", since="1.9"
    )
    reclaim_repeats: bool = _flag("reclaim evicts again while the pod's earlier victims are still terminating")
    dry_run_ignores_limit: bool = _flag(
        "a dry run evicts although the queue's limit still refuses the pod", since="1.13"
    )
    devices_not_freed: bool = _flag("preempt and reclaim evict no pod just to free a DRA device or room on a card")
    reclaim_ignores_topology: bool = _flag("reclaim evicts for a job on nodes outside its topology", since="1.12")
    topology_needs_all_pods: bool = _flag(
        "a HyperNode must have room for all pending pods of a job or subgroup, not only for its minimum", since="1.14"
    )
    gang_eviction_ignores_never: bool = _flag("gangpreempt and gangreclaim ignore preemptionPolicy Never", "1.15")
    gang_eviction_skips_filters: bool = _flag(
        "gangpreempt and gangreclaim evict although a port, pod affinity or spread still refuses the pod", "1.15"
    )
    unhealthy_cards_given: bool = _flag("a shared GPU is given out though it is registered as unhealthy")
    percentage_summed: bool = _flag("a percentage of vGPU memory counts as a resource that no node has", since="1.13")
    cardless_nodes_pass: bool = _flag("a pod that asks for vGPUs may go where no card is registered", since="1.14")
    spread_scores_nothing: bool = _flag("deviceshare's spread policy gives no node any points", since="1.15")
    rollback_marks_running: bool = _flag("a Bound pod whose eviction is rolled back counts as Running")
    rollback_hides_victim: bool = _flag(
        "filters and scores no longer see a pod whose eviction was rolled back", since="1.15"
    )

    @classmethod
    def having(cls, names: Iterable[str], release: str | None = None) -> "Behaviour":
        return cls(release, **{name.replace("-", "_"): True for name in names})

    @cached_property
    def flags(self) -> tuple[str, ...]:
        """The names of those that are set. They are stored in the log, so none is ever renamed."""
        return tuple(name for name in FLAGS if getattr(self, name.replace("-", "_")))

    @property
    def rollback_leaves_traces(self) -> bool:
        """Then even a turn that comes to nothing bears on the rest of the cycle."""
        return self.rollback_hides_victim or self.rollback_marks_running

    def toggled(self, name: str) -> "Behaviour":
        return self.having({*self.flags} ^ {name}, self.release)

    def predates(self, release: str | None) -> bool:
        return self.release is not None and lowest(self.release) < lowest(release)

    def __repr__(self) -> str:
        return f"Behaviour.having({self.flags}, {self.release!r})"


FLAGS: Mapping[str, Flag] = {
    each.name.replace("_", "-"): each.metadata["flag"] for each in fields(Behaviour) if each.metadata
}

OWN_BEHAVIOUR = Behaviour()


def releases_between(earliest: str | None, latest: str | None) -> tuple[str, ...]:
    """Oldest first. For a range that lies outside the table, the nearest release."""
    known = [release for release in RELEASES if lowest(release) <= highest(latest)] or [RELEASES[0]]
    if latest == "1.7":
        return (RELEASES[0],)
    return tuple(release for release in known if lowest(release) >= lowest(earliest)) or (known[-1],)


@cache
def behaviour_of(version: str | None) -> Behaviour:
    """Of a release, or of the last patch of one such as 1.12. None is Lahar's own."""
    if version is None:
        return OWN_BEHAVIOUR
    release = releases_between(None, release_number(version))[-1]
    return Behaviour.having((name for name, flag in FLAGS.items() if flag.is_in(release)), release)
