"""Turning the files that people hold into events in a log."""

import gc
import logging
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from lahar.domain.errors import InputError, LaharError
from lahar.domain.events.base import Event
from lahar.domain.instants import format_instant
from lahar.domain.progress import Progress
from lahar.domain.units import counted
from lahar.evidence import releases
from lahar.evidence.formats.configs import loadable
from lahar.evidence.formats.klog_skew import misdated_eviction
from lahar.evidence.formats.klog_time import parse_zone
from lahar.evidence.intake.inputs import ACCEPTED, open_inputs
from lahar.evidence.intake.sources import Location as Source
from lahar.evidence.merging.context import MergeContext
from lahar.evidence.merging.history import MergedHistory
from lahar.evidence.merging.log_contents import ChangesThePast, LogContents, stage_logged
from lahar.evidence.merging.version_clock import VersionClock
from lahar.evidence.reading import Reading
from lahar.evidence.records import Tally
from lahar.evidence.staging import Spool, Stage
from lahar.evidence.survey import ConfigSighting
from lahar.replay.importing.result import ImportResult, assumptions_of, missing_from, summary_of
from lahar.store.export import is_export, read_export
from lahar.store.log import Location, Log
from lahar.store.mapper import EncodedEvent, encode

logger = logging.getLogger(__name__)


class ImportOptions(NamedTuple):
    config: Source | None = None
    """A scheduler config that overrides any among the inputs."""
    year: int | None = None
    """Of the first line of the scheduler's log."""
    zone: str | None = None
    """Of the scheduler's log: UTC, +08:00 or Asia/Shanghai."""
    volcano_version: str | None = None


class _Export(NamedTuple):
    path: str
    events: Spool[tuple[int, Event]]

    def after(self, position: int) -> Iterator[Event]:
        return map(itemgetter(1), islice(self.events, position, None))


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Staging makes no reference cycles, and the collector would walk the staged objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_cycle_collection()
def import_evidence(
    paths: Sequence[Source],
    location: Location | Log | None,
    options: ImportOptions | None = None,
    progress: Progress | None = None,
    *,
    keep: list[Event] | None = None,
) -> ImportResult:
    """Append what is new in one transaction. Bad input raises LaharError, and leaves no new file and no change.

    `progress` is given the bytes read so far and their total. The new events are also added to `keep`, if given.
    With no location, they go only there.
    """
    options = options or ImportOptions()
    zone = parse_zone(options.zone) if options.zone else None
    if options.year is not None and not 1971 <= options.year <= 9990:
        raise LaharError(f"{options.year} is not a year such as 2026.")
    with ExitStack() as resources:
        stage = resources.enter_context(Stage())
        reading = Reading(stage)
        if options.volcano_version:
            reading.survey.clues[releases.from_option(options.volcano_version)] = ""
        override = _read_override(options.config, stage) if options.config else None
        tallies, exports = _read_inputs(paths, reading, stage, progress)
        if override:
            reading.survey.configs = [override]

        log = _opened(location, resources) if location is not None and _exists(location) else None
        position = log.head.position if log else 0
        export = _longest(exports, log, position)
        in_log = (entry.event for entry in log.read(upto=position)) if log else ()
        logged = stage_logged(chain(in_log, export.after(position) if export else ()), reading.observations.add)
        release = releases.conclude(reading.survey.clues) or logged.release
        reading.survey.configs = list(loadable(reading.survey, release, tallies))
        for tally in tallies:
            _warn_of_losses(tally)
        calendar = reading.finish(options.year, zone, logged.head if logged.is_dated else None)
        context = MergeContext(reading.survey, VersionClock(reading.survey, logged.head), logged)
        try:
            _refuse_misdated(reading, logged)
            # Where the observations fit in memory, so do the events that take their place.
            overflow = stage if keep is None and reading.observations.has_spilled else None
            pack: Callable[[Event], Any] = encode if keep is None else lambda event: event
            history = MergedHistory(reading.observations.drain(), context, overflow, pack)
        except ChangesThePast as refusal:
            raise (_mixing() if logged.is_hypothetical else _refusal(refusal, logged, tallies, paths)) from None
        extends_log = export is not None and 0 < position < len(export.events)
        if logged.is_hypothetical and (extends_log or any(history)):
            raise _mixing()

        exported = export.after(position) if export else ()
        if keep is None:
            encoded: Iterable[EncodedEvent] = chain(map(encode, exported), history)
        else:
            keep.extend(events := [*exported, *history])
            encoded = map(encode, events)
        if location is None:
            added = len(keep or ())
        else:
            log = log or _opened(location, resources)
            added = log.append_encoded(encoded, after=position).position - position
        return ImportResult(
            log=log.name if log else "",
            events=added,
            inputs=tuple(map(summary_of, tallies)),
            assumptions=tuple(assumptions_of(context, calendar)),
            missing=tuple(missing_from(history.coverage, context)),
        )


def _read_inputs(
    paths: Sequence[Source], reading: Reading, stage: Stage, progress: Progress | None
) -> tuple[list[Tally], list[_Export]]:
    tallies, exports = [], []
    for each in open_inputs(paths, progress):
        tallies.append(each.tally)
        if is_export(each.first_line.encode()):
            exports.append(export := _Export(each.tally.path, Spool(stage, itemgetter(0))))
            for numbered in enumerate(read_export((line.encode() for line in each.lines()), each.tally.path)):
                export.events.add(numbered)
            each.tally.saw("export")
            each.tally.used = len(export.events)
        else:
            reading.read(each.records(), each.tally)
    if not exports and not any(tally.used for tally in tallies):
        raise _nothing_usable(tallies)
    return tallies, exports


def _warn_of_losses(tally: Tally) -> None:
    """Logged, so that it reaches standard error whichever command or program asked for the import."""
    for note in tally.notes:
        logger.warning("%s: %s", tally.path, note)
    for place, cause, text in tally.samples:
        logger.warning("%s:%d: left out, %s: %r", tally.path, place.line, cause, text)
    if more := tally.not_understood - len(tally.samples):
        logger.warning("%s: left out %s that Lahar did not understand", tally.path, counted(more, "more record"))


def _nothing_usable(tallies: list[Tally]) -> LaharError:
    for tally in tallies:
        for place, cause, _ in tally.samples:
            return InputError(tally.path, place.line, f"{cause}, and nothing else in the input is usable. {ACCEPTED}")
    names = ", ".join(tally.path for tally in tallies[:5]) or "the input"
    notes = "".join(f" ({note})" for tally in tallies[:5] for note in tally.notes)
    return LaharError(f"Nothing in {names} is about scheduling{notes}. {ACCEPTED}")


def _read_override(path: Source, stage: Stage) -> ConfigSighting:
    reading, name = Reading(stage), str(path)
    for each in open_inputs([path]):
        name = each.tally.path
        reading.read(each.records(), each.tally)
    if not reading.survey.configs:
        raise InputError(name, None, "this holds no scheduler config, which has `actions` and `tiers`")
    return reading.survey.configs[-1]._replace(at=None, actor=None)


def _exists(location: Location | Log) -> bool:
    """A file that is yet to be created stays uncreated until there is something to append."""
    return isinstance(location, Log) or "://" in str(location) or Path(location).exists()


def _opened(location: Location | Log, resources: ExitStack) -> Log:
    return location if isinstance(location, Log) else resources.enter_context(Log.open(location, create=True))


def _longest(exports: list[_Export], log: Log | None, position: int) -> _Export | None:
    """An export is a whole log, so it can only repeat or continue the one that it is imported into."""
    longest = max(exports, key=lambda export: len(export.events), default=None)
    for export in exports:
        others: list[Iterable[Event]] = [longest.after(0)] if longest and longest is not export else []
        others += [(entry.event for entry in log.read(upto=position))] if log else []
        for other in others:
            for line, (ours, theirs) in enumerate(zip(export.after(0), other, strict=False), 2):
                if ours != theirs:
                    command = shlex.join(["lahar", "import", export.path, "--log", "new.db"])
                    cause = "this export is of another history. Import it into a log of its own:"
                    raise InputError(export.path, line, cause, command)
    return longest


def _mixing() -> LaharError:
    return LaharError(
        "A hypothetical run cannot share a log with real evidence, so nothing was imported. Name a new log with --log."
    )


def _refuse_misdated(reading: Reading, logged: LogContents) -> None:
    has_klog = logged.coverage.covers("scheduler", "changes")
    if has_klog and (repeat := misdated_eviction(reading.observations, reading.survey)):
        what = f"pod {repeat.name} was evicted at another time than the scheduler's log gave"
        raise ChangesThePast(repeat.source, what)


def _refusal(refusal: ChangesThePast, logged: LogContents, tallies: list[Tally], paths: Sequence[Source]) -> LaharError:
    given = [str(getattr(path, "path", path)) for path in paths]
    present = {Path(tally.path).name for tally in tallies}
    earlier = [_beside(name, given) for name in sorted(logged.files) if name not in present]
    command = shlex.join(["lahar", "replay", *earlier, *given, "--log", "new.db"])
    return LaharError(
        f"{refusal.source}: {refusal.what}, but the log already reaches {format_instant(logged.head or 0)} "
        f"and its past cannot change. Nothing was imported. Replay all of the files into a new log:",
        command,
    )


def _beside(name: str, paths: list[str]) -> str:
    """The log keeps only base names, and earlier files usually lie beside the later ones."""
    return next((str(guess) for path in paths if (guess := Path(path).parent / name).is_file()), name)
