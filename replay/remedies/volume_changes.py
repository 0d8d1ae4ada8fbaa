"""Changes that give a claim a volume."""

from collections.abc import Iterator
from functools import partial

from lahar.domain import reasons as r
from lahar.domain.events.storage import VolumeBindingReported, VolumeCreated
from lahar.domain.storage import class_name_of, class_of, is_bound
from lahar.domain.units import figure, some_of
from lahar.domain.volumes import VolumeSpec, VolumeStatus
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.remedies.candidate_changes import BlockedJob, Candidate
from lahar.replay.remedies.changes import Change


def volume_changes(blocked: BlockedJob) -> Iterator[Candidate]:
    if all(reason.cause_code != "volume" for reason in blocked.reasons(r.NoNode)):
        return
    cluster = blocked.cluster
    unbound = sorted({name for spec in blocked.waiting for name in spec.claims if not is_bound(cluster, name)})
    classes = {name: found for name in unbound if (found := class_of(cluster, name)) and found.waits_for_consumer}
    if manual := [name for name, found in classes.items() if not found.can_provision]:
        yield Candidate("create", "volumes", partial(_add_volumes, manual), len(manual))
    if classes and blocked.sandbox.behaviour.provisioner_is_resource:
        names = sorted({found.csi_driver or found.provisioner for found in classes.values()})
        yield Candidate("switch", "ignored-provisioners", partial(_ignore_provisioners, names))


def _add_volumes(claims: list[str], sandbox: Sandbox, step: int) -> Change:
    """For the largest claims first. The rest may take volumes that are there."""
    cluster = sandbox.cluster
    specs = {name: spec for name in claims if (spec := cluster.volume_claims[name].spec)}
    served = sorted(specs, key=lambda name: -specs[name].size)[: step + 1]
    for name in served:
        asked = specs[name].model_dump(include={"size", "access_modes", "is_block", "attributes_class"})
        made = VolumeSpec(**asked, storage_class=class_name_of(cluster, specs[name]))
        sandbox.create(VolumeCreated, name, spec=made)
        sandbox.write(VolumeBindingReported, cluster.volumes[name], status=VolumeStatus(phase="Available", claim=name))
    sized = [f"{name} ({figure('storage', specs[name].size)})" for name in served]
    return Change(kind="create", text=f"create a PersistentVolume, on a node with room, for claim {some_of(sized)}")


def _ignore_provisioners(names: list[str], sandbox: Sandbox, _: int) -> Change:
    sandbox.behaviour = sandbox.behaviour.toggled("provisioner-is-resource")
    return Change(kind="switch", text=f"start the scheduler with --ignored-provisioners={','.join(names)}")
