"""The public names, for type checkers and for the lazy loader."""

from .assertions import assert_finding as assert_finding
from .assertions import assert_no_defects as assert_no_defects
from .fuzzing import fuzz as fuzz
from .machine import ClusterMachine as ClusterMachine
from .moves import Race as Race
from .moves import Submit as Submit
from .moves import Wait as Wait
from .moves import Withdraw as Withdraw
from .scenarios import amounts as amounts
from .scenarios import config as config
from .scenarios import gang as gang
from .scenarios import given as given
from .scenarios import group as group
from .scenarios import hypernode as hypernode
from .scenarios import node as node
from .scenarios import partitions as partitions
from .scenarios import pod as pod
from .scenarios import queue as queue
from .scenarios import quota as quota
from .scenarios import running as running
from .scenarios import within as within
from .setups import Setup as Setup
from .setups import Violation as Violation
from .strategies import jobs as jobs
from .strategies import layouts as layouts
from .trial import Trial as Trial
