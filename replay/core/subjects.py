"""Finding an object by the names that kubectl accepts."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, NamedTuple

from lahar.domain.errors import LaharError
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupRespecified
from lahar.domain.identity import Kind, bare_name, namespace_of, subject
from lahar.domain.kinds import KINDS, NAMESPACED, SPELLINGS
from lahar.domain.units import listed
from lahar.replay.core import fetching

if TYPE_CHECKING:
    from lahar.replay.core.recording import Recording

_KINDS: dict[str, Kind] = {
    **SPELLINGS,
    "task": "pod",
    "tasks": "pod",
    "policy": "policy",
    "config": "policy",
    "scheduler": "scheduler",
    "evidence": "evidence",
}
_UNDECODED_BYTE = re.compile(r"[\ud800-\udfff]")
_UID_SUFFIX = re.compile(r"(?<!/podgroup)-([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|derived:[0-9a-f]+)$")


class Reference(NamedTuple):
    """An object as someone typed it."""

    kind: Kind
    name: str | None


class Incarnation(NamedTuple):
    kind: Kind
    name: str
    uid: str
    first_position: int
    last_position: int

    def __str__(self) -> str:
        return subject(self.kind, self.name)


def parse_reference(words: Sequence[str], namespace: str | None = None) -> Reference:
    """`pod ml/train-0`, `pod/train-0` with a namespace, `pod/ml/train-0`, or a kind alone."""
    spelling, _, name = "/".join(words).partition("/")
    kind = _KINDS.get(spelling.lower().partition(".")[0])
    if kind is None:
        raise LaharError(f"{spelling!r} is not a kind. Name one of {listed(list(KINDS)[::-1], 'or')}, then the object.")
    if _UNDECODED_BYTE.search(f"{name}{namespace}"):
        raise LaharError(f"The name of the {kind} is not valid UTF-8.")
    if name and namespace and kind in NAMESPACED:
        if namespace_of(name) not in ("", namespace):
            raise LaharError(f"{name} is not in the namespace {namespace}.")
        name = f"{namespace}/{bare_name(name)}"
    return Reference(kind, name or None)


def job_name_of(group: str) -> str:
    """A PodGroup's name without the UID that Volcano's job controller appends. One named podgroup-UID keeps it."""
    return _UID_SUFFIX.sub("", group)


def find(recording: "Recording", reference: Reference, uid: str | None = None) -> list[Incarnation]:
    """Every incarnation that the reference names, newest first. `uid` may be cut short. Raises LaharError for none."""
    kind, wanted = reference
    if wanted is None:
        raise LaharError(f"Name the {kind}, as in `{kind} {'NAMESPACE/' if kind in NAMESPACED else ''}NAME`.")

    def incarnations(names: list[str]) -> list[Incarnation]:
        return [Incarnation(kind, name, *span) for name in names for span in recording.spans(kind, name)]

    found = incarnations([wanted]) or incarnations(_names_meant(recording, kind, wanted))
    found.sort(key=lambda each: -each.first_position)
    if chosen := [each for each in found if each.uid.startswith(uid or "")]:
        return chosen
    raise LaharError(f"No {kind} {wanted} has the UID {uid}. The log has {listed([each.uid for each in found])}.")


def _names_meant(recording: "Recording", kind: Kind, wanted: str) -> list[str]:
    known = recording.names(kind)
    if not known:
        command = fetching.command_for([kind]) if kind in KINDS else None
        raise LaharError(f"The log holds no {kind} object, so it cannot say how {wanted} stood.", command)
    names = [name for name in known if wanted == bare_name(name)]
    if not names and kind == "podgroup":
        names = _groups_of_job(recording, wanted, known)
    if not names:
        raise LaharError(_not_found(kind, wanted, known))
    if len({namespace_of(name) for name in names}) > 1:
        raise LaharError(f"{wanted} is in several namespaces: {listed(names)}. Name one.")
    return names


def _groups_of_job(recording: "Recording", job: str, groups: list[str]) -> list[str]:
    if by_name := [group for group in groups if job in (job_name_of(group), bare_name(job_name_of(group)))]:
        return by_name
    owned: dict[str, None] = {}
    for entry in recording.entries(topics=[PodGroupCreated.topic, PodGroupRespecified.topic]):
        event = entry.event
        owner = event.spec.owner if isinstance(event, PodGroupCreated | PodGroupRespecified) and event.spec else None
        if owner and job in (owner.name, f"{namespace_of(event.name)}/{owner.name}"):
            owned[event.name] = None
    return list(owned)


def _not_found(kind: Kind, wanted: str, known: list[str]) -> str:
    by_bare_name: dict[str, list[str]] = {}
    for name in dict.fromkeys(map(job_name_of, known)):
        by_bare_name.setdefault(bare_name(name), []).append(name)
    close = get_close_matches(bare_name(wanted), by_bare_name, n=3)
    suggestions = [name for bare in close for name in by_bare_name[bare]][:3]
    hint = f"Did you mean {listed(suggestions, 'or')}?" if suggestions else f"`lahar events {kind}` shows what it has."
    return f"The log has no {kind} {wanted}. {hint}"
