"""What `fuzz` makes for a config that shares GPUs and allocates DRA devices."""

from hypothesis import HealthCheck, Phase, find, settings
from hypothesis import strategies as st

from lahar.domain.cluster import Cluster
from lahar.domain.events.decisions import BindDecided
from lahar.simulation.formats.writing import workload_yaml
from lahar.simulation.workload import TimedAction
from lahar.store.log import Log
from lahar.testing import Setup, config, jobs, layouts
from lahar.testing.moves import actions_of
from tests.support import lahar

DRA = {"name": "predicates", "arguments": {"predicate.DynamicResourceAllocationEnable": True}}
VGPU = {"name": "deviceshare", "arguments": {"deviceshare.VGPUEnable": True}}
SETUP = Setup(config("enqueue, allocate", ["gang", DRA, VGPU]))


def test_a_saved_workload_gives_its_pods_cards_and_devices(tmp_path):
    examples = layouts(SETUP).flatmap(lambda layout: st.tuples(st.just(layout), jobs(layout)))
    first = settings(phases=[Phase.generate], database=None, suppress_health_check=list(HealthCheck))
    layout, job = find(examples, lambda _: True, settings=first)
    steps = [TimedAction(0, action) for action in (*layout.manifests(), *actions_of(job, Cluster()))]
    (saved := tmp_path / "workload.yaml").write_text(workload_yaml(steps, SETUP.policy))
    lahar("simulate", saved, "--until", "5s", "--log", log := tmp_path / "run.db")
    with Log.open(log) as opened:
        (chosen,) = [entry.event.reservation for entry in opened.read() if isinstance(entry.event, BindDecided)]
    assert ([len(shares) for shares in chosen.cards], [len(c.allocation.devices) for c in chosen.claims]) == ([1], [3])
