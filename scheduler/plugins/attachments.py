"""Which pods use which claims, and how many volumes each node has attached."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from lahar.domain.cluster import Cluster
from lahar.domain.storage import class_of, volume_of
from lahar.scheduler.nodes import Mask, NodeView, Numbers
from lahar.scheduler.state import ClusterState
from lahar.scheduler.views import TaskView

_MIGRATED_TO = {
    "awsElasticBlockStore": "ebs.csi.aws.com",
    "azureDisk": "disk.csi.azure.com",
    "azureFile": "file.csi.azure.com",
    "cinder": "cinder.csi.openstack.org",
    "gcePersistentDisk": "pd.csi.storage.gke.io",
    "portworxVolume": "pxd.portworx.com",
    "vsphereVolume": "csi.vsphere.vmware.com",
}


class Attachment(NamedTuple):
    driver: str
    handle: str


def attachment_of(cluster: Cluster, claim: str) -> Attachment | None:
    """A claim that has no volume yet counts as one of its class's provisioner."""
    if volume := volume_of(cluster, claim):
        driver = volume.driver or _MIGRATED_TO.get(volume.in_tree_plugin or "")
        return Attachment(driver, volume.handle or claim) if driver else None
    found = class_of(cluster, claim)
    return Attachment(found.provisioner, claim) if found else None


class Attachments:
    """For one cycle. Adding or removing a pod twice does no harm."""

    def __init__(self, state: ClusterState, pods: Iterable[TaskView]) -> None:
        self._cluster, self._table = state.cluster, state.table
        self.users: defaultdict[str, set[str]] = defaultdict(set)
        """The pods on nodes, by claim."""
        self._holders: defaultdict[Attachment, dict[NodeView, set[str]]] = defaultdict(dict)
        self._counts: defaultdict[str, Numbers] = defaultdict(lambda: np.zeros(len(state.table)))
        self.limits = cache(self._limits)
        for task in pods:
            if task.node:
                self.count(task, task.node, is_there=True)

    def count(self, task: TaskView, node: NodeView, *, is_there: bool) -> None:
        change = set.add if is_there else set.discard
        for claim in task.spec.claims:
            change(self.users[claim], task.name)
            if node.row >= 0 and (attachment := attachment_of(self._cluster, claim)):
                pods = self._holders[attachment].setdefault(node, set())
                was_attached = bool(pods)
                change(pods, task.name)
                self._counts[attachment.driver][node.row] += bool(pods) - was_attached

    def have_room(self, claims: Iterable[str]) -> Mask:
        wanted = {attachment for claim in claims if (attachment := attachment_of(self._cluster, claim))}
        mask = self._table.everywhere()
        for driver, count in Counter(each.driver for each in wanted).items():
            new = np.full(len(self._table), count)
            for attachment in (each for each in wanted if each.driver == driver):
                new[[node.row for node, pods in self._holders[attachment].items() if pods]] -= 1
            mask &= (new == 0) | ~(self._counts[driver] + new > self.limits(driver))
        return mask

    def _limits(self, driver: str) -> Numbers:
        """NaN for a node that does not list the driver."""
        known = (self._cluster.csi_nodes.get(node.name) for node in self._table.nodes)
        limits = (each.spec.drivers.get(driver, np.nan) if each and each.spec else np.nan for each in known)
        return np.array([np.inf if limit is None else limit for limit in limits], dtype=float)
