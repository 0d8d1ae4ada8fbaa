"""Deletes that a finalizer held up, in an audit log without response bodies."""

from lahar.evidence.merging.context import time_of
from lahar.evidence.merging.copies import request_span
from lahar.evidence.observations import Observation


def with_finalizers(observations: list[Observation]) -> list[Observation]:
    """A write cannot create an object, so one that succeeds after a delete shows that the object was still there.

    The object then goes with its last write, if that one can have cleared the finalizers.
    """
    if not any(each.may_remove and each.act == "gone" for each in observations):
        return observations
    requests = (each for each in observations if each.origin == "audit" and each.act in ("create", "write", "gone"))
    deletes: list[Observation] = []
    held_up: set[int] = set()
    removal: Observation | None = None
    removals: list[Observation | None] = []
    for each in sorted(requests, key=time_of):
        if each.act == "gone" and each.may_remove:
            deletes.append(each)
        elif each.act != "write" or (deletes and _is_of_successor(each, deletes[0])):
            removals.append(removal)
            deletes, removal = [], None
        elif earlier := [delete for delete in deletes if time_of(delete) < request_span(each)[0]]:
            held_up.update(map(id, earlier))
            removal = each._replace(act="gone", version=None, detail=None) if each.may_remove else None
    return [each for each in observations if id(each) not in held_up] + list(filter(None, [*removals, removal]))


def _is_of_successor(write: Observation, delete: Observation) -> bool:
    if write.uid and delete.uid:
        return write.uid != delete.uid
    return write.version is not None and (write.version.created_at or 0) > time_of(delete)
