"""One module per built-in plugin, named as in the config."""

from lahar.scheduler.plugin import Plugins
from lahar.scheduler.plugins.binpack import Binpack
from lahar.scheduler.plugins.capacity import Capacity
from lahar.scheduler.plugins.conformance import Conformance
from lahar.scheduler.plugins.drf import Drf
from lahar.scheduler.plugins.gang import Gang
from lahar.scheduler.plugins.nodeorder import NodeOrder
from lahar.scheduler.plugins.overcommit import Overcommit
from lahar.scheduler.plugins.pdb import Pdb
from lahar.scheduler.plugins.predicates import Predicates
from lahar.scheduler.plugins.priority import Priority
from lahar.scheduler.plugins.proportion import Proportion
from lahar.scheduler.plugins.sla import Sla

BUILT_IN: Plugins = {
    "binpack": Binpack,
    "capacity": Capacity,
    "conformance": Conformance,
    "drf": Drf,
    "gang": Gang,
    "nodeorder": NodeOrder,
    "overcommit": Overcommit,
    "pdb": Pdb,
    "predicates": Predicates,
    "priority": Priority,
    "proportion": Proportion,
    "sla": Sla,
}
