"""A job with a hard network topology runs across more of the network than that allows.

Quiet where the HyperNodes were not collected, and for pods that request nothing, which backfill places anywhere.
"""

from lahar.domain.invariants import network_of, topology_breaches
from lahar.domain.topology import PLUGIN
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Judgement
from lahar.replay.diagnosis.rule import StateRule


class TopologyViolated(StateRule):
    name = "topology-violated"
    kind = "podgroup"
    rank = 72
    purpose = "A job's pods are further apart than its hard network topology allows"
    requires = (needs.snapshot_of("podgroup"),)
    verdicts = ("suspected", "policy")
    fix = "Restart the job, or add the plugin"

    def holds(self, name: str) -> bool:
        return bool(self._breach(name))

    def _breach(self, name: str) -> str | None:
        cluster, spec = self.cluster, self.cluster.groups[name].spec
        if not (spec and spec.topologies) or cluster.coverage.uncollected(["hypernode"]):
            return None
        return next(topology_breaches(cluster, network_of(cluster), name), None)

    def judge(self, name: str, lasted: bool) -> Judgement:
        summary = f"PodGroup {job_name_of(name)} has a hard network topology, yet {self._breach(name)}."
        evidence = [self.cluster.groups[name].position]
        if self.scene.knows_config and not self.scene.policy.plugin(PLUGIN):
            return Judgement("policy", summary, f"Add the {PLUGIN} plugin, then restart the job.", evidence)
        remedy = "Check whether the HyperNodes changed after it started. Restart the job to have it placed again."
        return Judgement("suspected", summary, remedy, evidence)
