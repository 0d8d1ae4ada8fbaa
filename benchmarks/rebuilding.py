"""Rebuilding the cluster from a log of a million events, and travelling to a moment within it."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.harness import Figure, lahar, seconds
from benchmarks.history import history, write_history
from benchmarks.stock import StockLog
from lahar.domain.cluster import Cluster
from lahar.projections.snapshots import MIN_INTERVAL
from lahar.store.log import Log

EVENTS = 1_000_000


def rebuild(path: Path) -> Cluster:
    with Log.open(path) as log:
        return Cluster.of(entry.event for entry in log.read())


def figures() -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        path = write_history(Path(folder, "lahar.db"), EVENTS)
        stock = StockLog(Path(folder, "stock.db"))
        stock.write(history(EVENTS))
        turns = [(seconds(lambda: rebuild(path)), seconds(stock.rebuild)) for _ in range(3)]
        ours, theirs = map(fmean, zip(*turns, strict=True))
        yield Figure("Rebuild from 1,000,000 events", ours, "stock `@event` aggregates", theirs, at_most=0.5)
        stock.close()

        yield Figure(
            "The first question, which builds the index", lahar("evictions", "--log", path).seconds, "the rebuild", ours
        )
        furthest_from_a_snapshot = EVENTS - MIN_INTERVAL - 1
        travel = lahar("state", "--log", path, "--at", furthest_from_a_snapshot, "-o", "json")
        yield Figure("`state --at`, whole process", travel.seconds, "the rebuild", ours, at_most=0.2)
