"""Which releases of Volcano may have made a log."""

from typing import TYPE_CHECKING, NamedTuple

from lahar.domain.behaviour import OWN_BEHAVIOUR, Behaviour, behaviour_of, highest, lowest, releases_between
from lahar.domain.events.volcano import ReleaseIdentified
from lahar.evidence.releases import from_option

if TYPE_CHECKING:
    from lahar.replay.core.recording import Recording


class Release(NamedTuple):
    """The releases that the evidence allows. A bound such as 1.8 takes in all of its patches."""

    earliest: str | None = None
    latest: str | None = None
    clues: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.earliest and self.latest:
            is_one = lowest(self.earliest) == lowest(self.latest)
            return f"Volcano {self.latest}" if is_one else f"Volcano {self.earliest} to {self.latest}"
        if self.is_known:
            return f"Volcano {self.earliest} or later" if self.earliest else f"Volcano {self.latest} or earlier"
        return "an unknown release of Volcano"

    @property
    def is_known(self) -> bool:
        return bool(self.earliest or self.latest)

    @property
    def behaviour(self) -> Behaviour:
        """The one to rerun with: the newest release's, or Lahar's own when nothing is known."""
        return self.behaviours()[0] if self.is_known else OWN_BEHAVIOUR

    def behaviours(self) -> list[Behaviour]:
        """Newest first, and one for each set of releases that decide alike."""
        alike = {behaviour_of(each).flags: behaviour_of(each) for each in releases_between(self.earliest, self.latest)}
        return list(alike.values())[::-1]

    def narrowed(self, sign: ReleaseIdentified) -> "Release":
        """A sign that contradicts what was known replaces it: the scheduler was upgraded."""
        told = Release(sign.earliest, sign.latest, (sign.clue,) if sign.clue else ())
        both = Release(
            max(self.earliest, told.earliest, key=lowest),
            min(self.latest, told.latest, key=highest),
            tuple(dict.fromkeys(self.clues + told.clues)),
        )
        return both if lowest(both.earliest) <= highest(both.latest) else told

    def may_be(self, since: str | None, before: str | None) -> bool:
        return highest(self.latest) >= lowest(since) and (before is None or lowest(self.earliest) < lowest(before))


UNKNOWN_RELEASE = Release()


def named_release(version: str) -> Release:
    clue = from_option(version)
    return Release(clue.earliest, clue.latest, (clue.by,))


def release_of(recording: "Recording", override: str | None = None) -> Release:
    from lahar.projections.history import HISTORY, HistoryFold

    if override:
        return named_release(override)
    rows = recording.rows(HistoryFold, HISTORY, "kind = 'scheduler' AND topic = ?", [ReleaseIdentified.topic])
    release = UNKNOWN_RELEASE
    for entry in recording.log.entries(row.position for row in rows):
        if isinstance(entry.event, ReleaseIdentified):
            release = release.narrowed(entry.event)
    return release
