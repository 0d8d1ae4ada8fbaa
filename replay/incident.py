"""The main job: from an incident's files to what went wrong."""

from collections.abc import Sequence
from contextlib import ExitStack

from lahar.domain.instants import Duration
from lahar.evidence.intake import Location as Source
from lahar.evidence.intake import Progress
from lahar.replay.answer import Answer, Time
from lahar.replay.diagnosis import DEFAULT_GRACE, Diagnosis, diagnose
from lahar.replay.fidelity import Fidelity, fidelity
from lahar.replay.import_result import ImportResult
from lahar.replay.importing import ImportOptions, import_evidence
from lahar.replay.recording import Recording
from lahar.store.log import Location, Log


class Extent(Answer):
    """What the whole log holds."""

    events: int
    since: Time
    until: Time
    evictions: int


class Replay(Diagnosis, ImportResult):
    extent: Extent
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
    with ExitStack() as opened:
        log = location if isinstance(location, Log) else opened.enter_context(Log.open(location))
        recording = opened.enter_context(Recording(log, progress))
        diagnosis = diagnose(recording, grace, progress=progress)
        agreement = fidelity(recording, options.volcano_version if options else None, progress)
        extent = Extent(
            events=recording.head.position,
            since=recording.started_at,
            until=recording.head.logged_at,
            evictions=len(recording.eviction_rows()),
        )
    return Replay(**dict(imported), **dict(diagnosis), extent=extent, fidelity=agreement)
