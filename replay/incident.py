"""The main job: from an incident's files to what went wrong."""

from collections.abc import Sequence

from lahar.domain.errors import LaharError
from lahar.domain.events.leadership import MarkedHypothetical
from lahar.domain.instants import Duration
from lahar.domain.progress import Progress
from lahar.evidence.intake import Location as Source
from lahar.replay.core.answer import Answer, Time
from lahar.replay.core.recording import Recording
from lahar.replay.diagnosis import DEFAULT_GRACE, Diagnosis, diagnose
from lahar.replay.fidelity import Fidelity, fidelity
from lahar.replay.importing.importer import ImportOptions, import_evidence
from lahar.replay.importing.result import ImportResult
from lahar.replay.samples import sample_folder
from lahar.store.log import Location, Log, opened


class Contents(Answer):
    """What the whole log holds."""

    events: int
    since: Time
    until: Time
    evictions: int


class Replay(Diagnosis, ImportResult):
    extent: Contents
    fidelity: Fidelity


def replay_incident(
    paths: Sequence[Source],
    location: Location | Log,
    options: ImportOptions | None = None,
    grace: Duration = DEFAULT_GRACE,
    progress: Progress | None = None,
) -> Replay:
    """Import the files, then diagnose the whole log."""
    imported = import_evidence(paths, location, options, progress)
    with opened(location) as log, Recording(log, progress) as recording:
        release = options.volcano_version if options else None
        diagnosis = diagnose(recording, grace, progress=progress, volcano_version=release)
        agreement = fidelity(recording, release, progress)
        extent = Contents(
            events=recording.head.position,
            since=recording.started_at,
            until=recording.head.logged_at,
            evictions=len(recording.eviction_rows()),
        )
    return Replay(**dict(imported), **dict(diagnosis), extent=extent, fidelity=agreement)


def replay_sample(name: str, location: Location | Log, progress: Progress | None = None) -> Replay:
    """A log that holds anything else is refused, since what is appended can never be taken out."""
    folder = sample_folder(name)
    with opened(location, create=True) as log:
        is_new = not log.head.position
        if not (is_new or _begins_with(log, folder)):
            raise LaharError(f"{log.name} holds other events, and was left alone. Name a new file with --log.")
        result = replay_incident([folder], log, progress=progress)
        if is_new:
            log.append([MarkedHypothetical(occurred_at=log.head.logged_at, basis="assumed")], after=result.events)
        return result


def _begins_with(log: Log, evidence: Source) -> bool:
    with Log.temporary() as alone:
        import_evidence([evidence], alone)
        return alone.head.position <= log.head.position and alone.head == log.head_at(alone.head.position)
