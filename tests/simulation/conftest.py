import pytest

from lahar.domain.policy import INSTALLED_POLICY
from lahar.replay.core.recording import Recording
from lahar.simulation.formats.writing import workload_yaml
from lahar.simulation.scenario import SimulationScenario, play
from lahar.simulation.whatif import whatif
from lahar.store.log import Log
from tests.simulation.workloads import steps_of


@pytest.fixture
def rerun(tmp_path):
    """Of a history that the simulator made."""

    def rerun(*history, change=(), policy=INSTALLED_POLICY, stop=None, **options):
        (manifests := tmp_path / "change.yaml").write_text(workload_yaml(steps_of(*change)))
        with Log.temporary() as log:
            play(SimulationScenario(steps_of(*history), policy), log, stop)
            with Recording(log) as recording:
                return whatif(recording, apply=[manifests] if change else [], **{"runs": 5, **options})

    return rerun
