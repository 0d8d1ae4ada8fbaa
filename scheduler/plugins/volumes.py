"""The volume filters of the predicates plugin, and the choice of volumes for claims that wait for a consumer."""

from collections.abc import Collection, Iterator
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from lahar.domain.aggregates.storage import PersistentVolume
from lahar.domain.causes import CauseCode
from lahar.domain.cluster import Cluster
from lahar.domain.identity import Kind
from lahar.domain.reasons import Reason
from lahar.domain.specs import PodSpec
from lahar.domain.storage import class_name_of, class_of, free_volumes, is_bound, volume_of
from lahar.domain.volumes import VolumeBinding, VolumeClaimSpec
from lahar.scheduler.nodes import Mask, NodeView
from lahar.scheduler.plugin import NodeFilter
from lahar.scheduler.plugins.attachments import Attachments, attachment_of
from lahar.scheduler.plugins.volume_reach import VolumeReach
from lahar.scheduler.state import ClusterState
from lahar.scheduler.views import TaskView

_UNCOUNTED_DRIVERS = ("rancher.io/local-path", "hostpath.csi.k8s.io")
"""The default of Volcano's --ignored-provisioners."""


class _Offer(NamedTuple):
    volume: str | None
    nodes: Mask


def kinds_lacking(cluster: Cluster, spec: PodSpec) -> Iterator[Kind]:
    """Those in which an object that the evidence does not show could change where the pod may go."""
    for name in spec.claims:
        claim = cluster.volume_claims.get(name)
        if not (claim and claim.status and (claim.spec or claim.status.is_bound)):
            yield from ("pvc", "pv", "storageclass")
        elif not (claim.status.is_bound and volume_of(cluster, name)):
            yield "pv"
            if not (claim.status.is_bound or class_of(cluster, name)):
                yield "storageclass"
        if (attachment := attachment_of(cluster, name)) and _could_be_csi(attachment.driver):
            yield "csinode"


def _could_be_csi(driver: str) -> bool:
    return "/" not in driver


class VolumePlanner:
    """For one cycle."""

    def __init__(self, state: ClusterState, reach: VolumeReach, checks: Collection[str]) -> None:
        self._state, self._cluster, self._reach, self._checks = state, state.cluster, reach, checks
        self._nowhere = ~state.table.everywhere()
        pods = [task for task in state.tasks.values() if task.spec.volumes and task.status != "Pending"]
        self._now = Attachments(state, pods)
        self._later = Attachments(state, (task for task in pods if task.status not in ("Releasing", "Evicted")))
        """Once terminating pods are gone."""
        self._free = cache(partial(free_volumes, self._cluster))
        self.chosen: dict[str, tuple[VolumeBinding, ...]] = {}
        """By pod, in this cycle."""
        self._promised: dict[str, tuple[VolumeBinding, str]] = {}
        """By claim, with the node of the pod that it was chosen for."""
        self._given: set[str | None] = set()
        for pod in (task.source for task in pods):
            if pod.reservation and pod.occupied_node:
                self._promise(pod.reservation.volumes, pod.occupied_node)
        self._promised_earlier = set(self._promised)

    def filters(self, task: TaskView) -> list[NodeFilter]:
        claims = task.spec.claims
        found = [each for claim in claims for each in self._of_claim(claim, task)]
        if self._state.behaviour.provisioner_is_resource:
            found += filter(None, map(self._with_driver, claims))
        for claim, offers in self._offers(task).items():
            passes = np.logical_or.reduce([offer.nodes for offer in offers])
            found.append(_filter("without a free volume that suits its claim", passes, claim))
        found += self._limit(task)
        return [each for each in found if not (each.passes if each.passes_now is None else each.passes_now).all()]

    def check_limit(self, task: TaskView, node: NodeView) -> Reason | None:
        return next((each.reason for each in self._limit(task) if not each.passes[node.row]), None)

    def note_move(self, task: TaskView, node: NodeView) -> None:
        (self._reserve if task.node is node and task.status != "Evicted" else self._release)(task, node)

    def _reserve(self, task: TaskView, node: NodeView) -> None:
        self._now.count(task, node, is_there=True)
        self._later.count(task, node, is_there=True)
        if task.status in ("Allocated", "Pipelined") and node.row >= 0:
            self.chosen[task.name] = tuple(
                VolumeBinding(claim=claim, volume=offer.volume)
                for claim, offers in self._offers(task).items()
                for offer in offers
                if offer.nodes[node.row]
            )
            self._promise(self.chosen[task.name], node.name)

    def _release(self, task: TaskView, node: NodeView) -> None:
        self._now.count(task, node, is_there=task.status == "Evicted")
        self._later.count(task, node, is_there=False)
        for binding in self.chosen.pop(task.name, ()):
            if not (self._now.users[binding.claim] or binding.claim in self._promised_earlier):
                self._promised.pop(binding.claim, None)
                self._given.discard(binding.volume)

    def _limit(self, task: TaskView) -> list[NodeFilter]:
        if "NodeVolumeLimits" not in self._checks:
            return []
        claims = task.spec.claims
        later, now = self._later.have_room(claims), self._now.have_room(claims)
        return [NodeFilter("at the limit of attached volumes", later, True, "volume", claims, passes_now=later & now)]

    def _promise(self, bindings: tuple[VolumeBinding, ...], node: str) -> None:
        for binding in bindings:
            self._promised.setdefault(binding.claim, (binding, node))
            self._given.add(binding.volume)

    def _of_claim(self, name: str, task: TaskView) -> Iterator[NodeFilter]:
        if obstacle := self._obstacle(name, task):
            cause, code = obstacle
            yield NodeFilter(f"ruled out while {cause}", self._nowhere, False, code, (name,))
        claim = self._cluster.volume_claims.get(name)
        if volume := volume_of(self._cluster, name):
            passes = self._reach.by_terms(volume.nodes if "VolumeBinding" in self._checks else None)
            passes = passes & self._reach.by_zone(volume) if "VolumeZone" in self._checks else passes
            yield _filter("out of reach of the volume of its claim", passes, name)
        is_exclusive = claim and claim.spec and "ReadWriteOncePod" in claim.spec.access_modes
        if is_exclusive and not self._state.behaviour.single_pod_claim_shared and self._now.users[name]:
            yield _filter("ruled out while another pod uses its ReadWriteOncePod claim", self._nowhere, name)

    def _obstacle(self, name: str, task: TaskView) -> tuple[str, CauseCode] | None:
        """What keeps a claim from being used on any node."""
        cluster, claim = self._cluster, self._cluster.volume_claims.get(name)
        if "VolumeBinding" not in self._checks:
            return None
        is_ephemeral = any(each.template and each.claim == name for each in task.spec.volumes)
        if claim is None and is_ephemeral and not self._state.is_live:
            return None
        if claim is None:
            return self._absent("pvc", "its claim")
        if not (status := claim.status) or not (claim.spec or status.is_bound):
            return self._unknown("its claim")
        if status.is_deleting or status.phase == "Lost":
            return f"its claim {'is being deleted' if status.is_deleting else 'has lost its volume'}", "volume"
        if is_ephemeral and self._state.is_live and claim.spec and claim.spec.owner_uid != task.source.uid:
            return "the claim of its ephemeral volume belongs to something else", "volume"
        if status.is_bound:
            return None if volume_of(cluster, name) else self._absent("pv", "the volume of its claim")
        if claim.spec and class_name_of(cluster, claim.spec) and not class_of(cluster, name):
            return self._absent("storageclass", "the storage class of its claim")
        if claim.spec and claim.spec.storage_class is None and cluster.coverage.uncollected(["storageclass"]):
            return self._unknown("the default storage class")
        if not self._waits_for_consumer(name):
            return "its claim is not bound", "volume"
        return None

    def _absent(self, kind: Kind, what: str) -> tuple[str, CauseCode] | None:
        return self._unknown(what) if self._cluster.coverage.uncollected([kind]) else (f"{what} is missing", "volume")

    def _unknown(self, what: str) -> tuple[str, CauseCode] | None:
        return (f"{what} cannot be read", "volume") if self._state.is_live else None

    def _waits_for_consumer(self, name: str) -> bool:
        found, claim = class_of(self._cluster, name), self._cluster.volume_claims.get(name)
        return bool(found and found.waits_for_consumer and claim and claim.status and not claim.status.volume)

    def _offers(self, task: TaskView) -> dict[str, list[_Offer]]:
        """What each claim that waits would get on each node. The smallest claim picks first, the smallest volume."""
        waiting = {
            name: spec
            for name in task.spec.claims
            if "VolumeBinding" in self._checks and self._waits_for_consumer(name)
            if (spec := self._cluster.volume_claims[name].spec)
        }
        offers: dict[str, list[_Offer]] = {}
        taken: dict[str, Mask] = {}
        for name, spec in sorted(waiting.items(), key=lambda item: item[1].size):
            volumes, may_provision = self._candidates(name, spec)
            unserved, offers[name] = ~self._nowhere, []
            for volume in volumes:
                terms = volume.spec.nodes if volume.spec else None
                nodes = unserved & self._reach.by_terms(terms) & ~taken.get(volume.name, self._nowhere)
                unserved, taken[volume.name] = unserved & ~nodes, nodes | taken.get(volume.name, self._nowhere)
                offers[name].append(_Offer(volume.name, nodes))
                if not unserved.any():
                    break
            offers[name].append(_Offer(None, unserved & may_provision))
        return offers

    def _candidates(self, name: str, spec: VolumeClaimSpec) -> tuple[list[PersistentVolume], Mask]:
        """The volumes that it may take, and the nodes for which one may be made otherwise."""
        cluster, claim = self._cluster, self._cluster.volume_claims[name]
        binding, node = self._promised.get(name) or (None, claim.status.selected_node if claim.status else None)
        if binding and binding.volume in cluster.volumes:
            return [cluster.volumes[binding.volume]], self._nowhere
        provisionable = self._provisionable(name, spec)
        if node:
            return [], provisionable & np.array([each.name == node for each in self._state.table.nodes], dtype=bool)
        if kept := [each for each in self._kept.get(name, ()) if _is_kept_for(each, claim.uid, spec)]:
            return kept[:1], provisionable
        return [each for each in self._free(spec) if each.name not in self._given], provisionable

    def _provisionable(self, name: str, spec: VolumeClaimSpec) -> Mask:
        cluster, found = self._cluster, class_of(self._cluster, name)
        if not (found and found.can_provision):
            is_trusted = cluster.coverage.uncollected(["pv"]) and not self._state.is_live
            return ~self._nowhere if is_trusted else self._nowhere
        nodes = self._reach.by_terms(found.allowed_topologies or None)
        if self._state.behaviour.storage_capacity_ignored or cluster.coverage.uncollected(["csistoragecapacity"]):
            return nodes
        if (driver := cluster.csi_drivers.get(found.provisioner)) and driver.spec and driver.spec.reports_capacity:
            return nodes & self._reach.with_capacity(cluster, class_name_of(cluster, spec), spec.size)
        return nodes

    @cached_property
    def _kept(self) -> dict[str, list[PersistentVolume]]:
        """The volumes that name a claim, by that claim."""
        kept: dict[str, list[PersistentVolume]] = {}
        for _, volume in sorted(self._cluster.volumes.items()):
            if volume.status and volume.status.claim and not volume.status.is_deleting:
                kept.setdefault(volume.status.claim, []).append(volume)
        return kept

    def _with_driver(self, claim: str) -> NodeFilter | None:
        """Volcano adds the driver to the pod's requests, and only a node whose CSINode lists it offers any."""
        volume, found = volume_of(self._cluster, claim), class_of(self._cluster, claim)
        driver = volume.driver if volume else (found.csi_driver or found.provisioner) if found else None
        if not driver or driver in _UNCOUNTED_DRIVERS or (not volume and is_bound(self._cluster, claim)):
            return None
        if _could_be_csi(driver) and self._cluster.coverage.uncollected(["csinode"]):
            return None
        passes = ~np.isnan(self._now.limits(driver))
        return _filter("without a CSI driver for its claim's provisioner", passes, claim, driver)


def _is_kept_for(volume: PersistentVolume, uid: str, claim: VolumeClaimSpec) -> bool:
    return bool(volume.spec and volume.spec.holds(claim) and volume.status and volume.status.claim_uid in (None, uid))


def _filter(cause: str, passes: Mask, *names: str) -> NodeFilter:
    return NodeFilter(cause, passes, False, "volume", names)
