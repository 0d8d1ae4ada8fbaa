"""What is left of an input once its containers, wrappers and prose are off: the units that the readers take."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from lahar.domain.instants import Instant

GKE_AUDIT = "GKE audit"
"""The name of a format, in a tally."""

TRUNCATED = "audit.k8s.io/truncated"
"""The annotation on an audit event whose bodies were left out for their size."""


class Place(NamedTuple):
    file: str
    """The base name: of the member, inside an archive."""
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class AuditRecord(NamedTuple):
    """One audit.k8s.io Event, still unparsed, since most of its bytes are never needed."""

    place: Place
    json: bytes


class KlogRecord(NamedTuple):
    """One record of a scheduler log, with its continuation lines."""

    place: Place
    text: str
    """From the klog header on. The header may be missing, as in a paste or a panic."""
    wrapper_time: Instant | None = None
    """From a wrapper that has a year and a zone, such as CRI or `kubectl logs --timestamps`."""
    pod: str | None = None
    """The replica, when a wrapper names it."""


class ObjectRecord(NamedTuple):
    """One Kubernetes object, or a scheduler config, as parsed JSON or YAML. Lists arrive item by item."""

    place: Place
    value: dict[str, Any]
    watch_type: str | None = None
    """ADDED, MODIFIED or DELETED, in a watch stream."""
    listed: bool = False
    """It came in a List, which holds every object of its kind."""
    partial: bool = False
    """Rebuilt from a table or a description: an absent field is unknown, and does not take its default."""
    logged: KlogRecord | None = None
    """The header of the log record that showed it, in a cache dump: it was so at that time."""


class ProseRecord(NamedTuple):
    """A heading, a command, or a message from a fragment that names no object."""

    place: Place
    text: str
    doubt: str | None = None
    """Why it counts as left out, if nothing in it is understood."""


Record: TypeAlias = AuditRecord | KlogRecord | ObjectRecord | ProseRecord


@dataclass
class Tally:
    """What became of one input's records. The intake counts what it cannot place; the readers count the rest."""

    path: str
    formats: list[str] = field(default_factory=list)
    used: int = 0
    ignored: int = 0
    not_understood: int = 0
    samples: list[tuple[Place, str, str]] = field(default_factory=list)
    """The first few that were not understood: where, why, and how they begin. For the terminal only."""
    notes: list[str] = field(default_factory=list)
    """What the user should know of the input as a whole: that it was skipped, or cut short."""
    is_ticket: bool = False
    """It has fences or sentences, so one broken fragment is no reason to refuse the rest."""

    def saw(self, format_name: str) -> None:
        if format_name not in self.formats:
            self.formats.append(format_name)

    def leave_out(self, place: Place, cause: str, text: str) -> None:
        self.not_understood += 1
        if len(self.samples) < 3:
            self.samples.append((place, cause, text[:120]))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
