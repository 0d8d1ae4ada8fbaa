"""Simulating a production trace: 1,523 nodes, 8,152 tasks and 149 days."""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import SHARED, Figure, lahar, side_by_side

NODES = SHARED / "traces" / "openb_node_list_all_node.csv"
PODS = SHARED / "traces" / "openb_pod_list_default.csv"
BUDGET_SECONDS = 30
TIMES = ("creation_time", "scheduled_time", "deletion_time")


def figures() -> Iterator[Figure]:
    if not PODS.is_file():
        print(f"simulation: skipped, since the trace is not in {PODS.parent}", file=sys.stderr)
        return
    with TemporaryDirectory() as name:
        folder = Path(name)
        once = lahar("simulate", NODES, PODS, "--log", folder / "once.db").seconds
        yield Figure("simulate the trace into a log", once, "its budget", BUDGET_SECONDS, at_most=1)
        verified = lahar("verify", "--log", folder / "once.db").seconds
        yield Figure("verify that log, deciding every cycle again", verified, "simulating it", once)
        write_denser(folder / "tenfold.csv", copies=10)
        (tenfold, _), beside = side_by_side(
            lambda: lahar("simulate", NODES, folder / "tenfold.csv", "--log", folder / "tenfold.db"),
            lambda number: lahar("simulate", NODES, PODS, "--log", folder / f"{number}.db"),
        )
        yield Figure("simulate ten times the tasks", tenfold, "the trace, beside it", beside, at_most=12)


def write_denser(path: Path, copies: int) -> None:
    """The copies overlap in time, so ten times as many pods run at once. They are staggered, so few share a cycle."""
    with PODS.open(newline="") as source, path.open("w", newline="") as target:
        rows = list(csv.DictReader(source))
        writer = csv.DictWriter(target, list(rows[0]))
        writer.writeheader()
        for copy in range(copies):
            for row in rows:
                times = {column: int(row[column]) + 997 * copy for column in TIMES if row[column]}
                writer.writerow({**row, **times, "name": f"{row['name']}-{copy}"})
