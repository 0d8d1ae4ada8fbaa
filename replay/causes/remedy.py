"""What to do about a cause."""

from collections.abc import Sequence

from lahar.replay.causes.cause import Cause, Waiter
from lahar.replay.causes.finder import CauseFinder
from lahar.replay.causes.wording import advice, particular_advice
from lahar.replay.core.recording import Recording
from lahar.replay.remedies import Remedy, find_remedies, known_remedy
from lahar.replay.remedies.changes import CONFIG_CHANGES, COSTS


def can_try_changes(finder: CauseFinder, job: Waiter, cause: Cause) -> bool:
    """A trial can only lift an obstacle that it meets too. It starts with the job's PodGroup and pods created."""
    if not (cause.obstacle and finder.has_nodes) or cause.obstacle.limit == "reported":
        return False
    if cause.obstacle.action == "create" or cause.obstacle.is_oversized:
        return False
    is_lifted = finder.lacks_objects(job) and cause.code in ("podgroup-missing", "gang-incomplete")
    return not is_lifted and cause.code != "other-scheduler"


def remedies_for(
    recording: Recording, finder: CauseFinder, job: Waiter, cause: Cause, limit: int = 3
) -> tuple[Remedy, ...]:
    if not can_try_changes(finder, job, cause):
        return ()
    sandbox, goal = finder.sandbox(job), finder.goal(job)
    # The default config never evicts, so an eviction proves that it is not the one to change.
    is_config_wrong = not sandbox.knows_config and bool(recording.eviction_rows())
    kinds = COSTS.keys() - CONFIG_CHANGES if is_config_wrong else None
    return tuple(find_remedies(sandbox, goal.group, limit, pod=goal.pod, kinds=kinds))


def shared_remedies(finder: CauseFinder, job: Waiter, cause: Cause) -> tuple[Remedy, ...]:
    """What was found for another job, if it starts this one too."""
    if not (can_try_changes(finder, job, cause) and finder.shares_sandbox(job)):
        return ()
    return (found,) if (found := known_remedy(finder.sandbox(job), finder.goal(job))) else ()


def describe_remedy(cause: Cause, remedies: Sequence[Remedy]) -> str | None:
    if cause.fault:
        return cause.fault.remedy
    first = particular_advice(cause.obstacle) if cause.obstacle else None
    if remedies:
        return f"{first} {remedies[0].describe('Or')}" if first else remedies[0].describe()
    if cause.forecast and cause.forecast.evicts:
        return "If the scheduler does not evict for it soon, see the missed-preemption rule of `lahar diagnose`."
    return advice(cause)
