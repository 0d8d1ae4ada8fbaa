"""How often what really happened lies in the band that `whatif` gives with nothing changed."""

import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from statistics import median

import lahar
from benchmarks.harness import SHARED, Figure
from lahar.domain.events.job import JobSubmitted
from lahar.domain.events.podgroup import PodGroupCreated
from lahar.domain.instants import SECOND, format_instant
from lahar.simulation.bands import Band

BUSY = [SHARED / "recordings-1.15" / "busy", SHARED / "recordings" / "busy-cluster"]
QUIET = [
    *(
        SHARED / "recordings" / name
        for name in ("healthy", "multi-queue-preempt", "preempt-priority", "reclaim-queues")
    ),
    *(SHARED / "recordings-1.15" / name for name in ("calm", "queue-tree")),
]
MEASURES = ("evictions", "lost", "wait_p50", "wait_p95", "finished", "never_started", "utilisation")
STEP = 5 * SECOND
SHORTEST = 15 * SECOND


def figures() -> Iterator[Figure]:
    if not all(path.is_dir() for path in (*BUSY, *QUIET)):
        print(f"whatif: skipped, since the recordings are not in {SHARED}", file=sys.stderr)
        return
    busy = [bands for path in BUSY for bands in backtest(path)]
    yield _coverage("two busy recordings", [band for bands in busy for band in bands.values()], at_least=0.7)
    yield _coverage("their evictions alone", evictions := [bands["evictions"] for bands in busy])
    quiet = [band for path in QUIET for bands in backtest(path) for band in bands.values()]
    yield _coverage("quiet recordings", quiet, at_least=0.7)
    width, real = median(band.high - band.low for band in evictions), median(band.happened for band in evictions)
    yield Figure("median width of the busy eviction bands", width, "median real count", real, unit="evictions")


def backtest(path: Path) -> Iterator[dict[str, Band]]:
    """From the first job's submission, and from each step after it that leaves enough of the log."""
    with lahar.Log.temporary() as log:
        lahar.import_evidence([path], log)
        with lahar.Recording(log) as recording:
            submissions = (recording.entries(topics=[kind.topic]) for kind in (JobSubmitted, PodGroupCreated))
            first = next(chain.from_iterable(submissions)).logged_at
            for at in range(first, recording.head.logged_at - SHORTEST, STEP):
                bands = lahar.whatif(recording, format_instant(at)).bands
                yield {name: bands[name] for name in MEASURES if name in bands and bands[name].happened is not None}


def _coverage(what: str, bands: Sequence[Band], at_least: float | None = None) -> Figure:
    held = sum(band.low <= band.happened <= band.high for band in bands)
    return Figure(f"real figures inside the band: {what}", held, "all", len(bands), at_least=at_least, unit="figures")
