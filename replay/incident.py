"""The main job: from an incident's files to what went wrong."""

import re
from collections.abc import Sequence

from lahar.domain.errors import LaharError
from lahar.domain.events.leadership import MarkedHypothetical
from lahar.domain.instants import EPOCH, Duration
from lahar.domain.progress import Progress
from lahar.evidence.intake.sources import Location as Source
from lahar.replay.core import fetching
from lahar.replay.core.answer import Answer, Time
from lahar.replay.core.assumptions import Assumption
from lahar.replay.core.play import play
from lahar.replay.core.recording import Recording
from lahar.replay.core.replayer import Replayer
from lahar.replay.diagnosis import DEFAULT_GRACE, Diagnosis, diagnose
from lahar.replay.diagnosis.examination import InFull
from lahar.replay.fidelity import Fidelity, fidelity
from lahar.replay.importing.importer import ImportOptions, import_evidence
from lahar.replay.importing.result import ImportResult
from lahar.replay.samples import sample_folder
from lahar.store.log import Location, Log, opened

_MOST_FRAGMENTS = 200
_LEADING_COMMAND = re.compile(r"`([^`]+)`")


class Contents(Answer):
    """What the whole log holds."""

    events: int
    since: Time
    until: Time
    evictions: int


class Fragments(Answer):
    started: tuple[str, ...]
    """The manifests whose pods all start when they are played."""
    assumptions: tuple[Assumption, ...]
    """Of that play."""
    to_settle: str | None
    """The one command whose output would settle the answer, unless the fragments do."""


class Replay(Diagnosis, ImportResult):
    extent: Contents
    fidelity: Fidelity
    fragments: Fragments | None = None
    """Set when the evidence is a few pieces, with no list or history of pods."""


def replay_incident(
    paths: Sequence[Source],
    location: Location | Log,
    options: ImportOptions | None = None,
    grace: Duration = DEFAULT_GRACE,
    progress: Progress | None = None,
    in_full: InFull | None = None,
) -> Replay:
    """Import the files, then diagnose the whole log."""
    imported = import_evidence(paths, location, options, progress)
    with opened(location) as log, Recording(log, progress) as recording:
        release = options.volcano_version if options else None
        diagnosis = diagnose(recording, grace, progress=progress, volcano_version=release, in_full=in_full)
        agreement = fidelity(recording, release, progress)
        extent = Contents(
            events=recording.head.position,
            since=recording.started_at,
            until=recording.head.logged_at,
            evictions=len(recording.eviction_rows()),
        )
        fragments = _fragments(recording, release, diagnosis)
    return Replay(**dict(imported), **dict(diagnosis), extent=extent, fidelity=agreement, fragments=fragments)


def _fragments(recording: Recording, release: str | None, diagnosis: Diagnosis) -> Fragments | None:
    if recording.head.position > _MOST_FRAGMENTS:
        return None
    replayer = Replayer(recording, release)
    shows_pods = replayer.seek(recording.head.position).coverage.covers("pod", "changes")
    # Manifests with a node among them pass for a whole cluster, but they have no times.
    if shows_pods and not (recording.head.logged_at <= EPOCH and any(wait.to_settle for wait in diagnosis.waits)):
        return None
    played = play(replayer)
    suspected = (each.remedy for each in diagnosis.findings if each.verdict == "suspected")
    commands = [
        *(found[1] for remedy in suspected if (found := _LEADING_COMMAND.match(remedy))),
        *(wait.to_settle for wait in diagnosis.waits if wait.to_settle),
    ]
    verdicts = {each.verdict for each in diagnosis.findings}
    is_settled = "suspected" not in verdicts and bool(diagnosis.waits or "defect" in verdicts)
    return Fragments(
        started=tuple(dict.fromkeys(job.submission.name for job in played.jobs if played.is_whole(job)))
        if played
        else (),
        assumptions=tuple(played.assumptions) if played else (),
        to_settle=next(iter(commands), None if is_settled else fetching.SNAPSHOT),
    )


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
