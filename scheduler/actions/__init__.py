"""One module per action, named as in the config."""

from collections.abc import Callable, Mapping
from functools import partial

from lahar.scheduler.actions import allocate, backfill, enqueue, gang_eviction, preempt, reclaim
from lahar.scheduler.session import Session

ACTIONS: Mapping[str, Callable[[Session], None]] = {
    "enqueue": enqueue.run,
    "allocate": allocate.run,
    "backfill": backfill.run,
    "preempt": preempt.run,
    "reclaim": reclaim.run,
    "gangpreempt": partial(gang_eviction.run, "gangpreempt"),
    "gangreclaim": partial(gang_eviction.run, "gangreclaim"),
}
