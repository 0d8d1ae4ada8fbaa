"""Questions about a full cluster with a backlog, as whole processes, in CPU seconds."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.full_cluster import write_snapshot
from benchmarks.harness import Figure, cpu_seconds, lahar, run

_NODES = 1000
_REPLAYED_NODES = 120


def figures() -> Iterator[Figure]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        yield from _replay(folder)
        small, large = (_imported(folder, nodes) for nodes in (_NODES // 10, _NODES))
        questions = {
            "why": (3, ["pg", "wait-7"]),
            "diagnose": (20, []),
            "report": (40, [folder / "report.html"]),
        }
        for command, (budget, words) in questions.items():
            # A copy has no projections, so each is the first question asked of its log.
            tenth, whole = (
                cpu_seconds(partial(lahar, command, *words, "--log", shutil.copy(log, f"{log}-{command}.db")))
                for log in (small, large)
            )
            yield Figure(f"`{command}`, {_NODES:,} nodes", whole, "its budget", budget, at_most=1)
            yield Figure("the same", whole, f"{_NODES // 10} nodes", tenth, at_most=12)
        again = cpu_seconds(partial(lahar, "why", "pg", "wait-7", "--log", f"{large}-diagnose.db"))
        yield Figure("`why` after `diagnose`", again, "its budget", questions["why"][0])


def _replay(folder: Path) -> Iterator[Figure]:
    if not (earlier := os.environ.get("LAHAR_BASELINE")):
        print("Skipped `replay`: set LAHAR_BASELINE to the `lahar` command of commit fc97146.")
        return
    dump = write_snapshot(folder / "replayed.yaml", _REPLAYED_NODES)
    before = cpu_seconds(partial(run, earlier, "replay", dump, "--log", folder / "before.db"))
    now = cpu_seconds(partial(lahar, "replay", dump, "--log", folder / "now.db"))
    yield Figure(f"`replay` at commit fc97146, {_REPLAYED_NODES} nodes", before, "now", now, at_least=8)
    # JSON has every remedy, where the screen has only those that fit.
    whole = cpu_seconds(partial(lahar, "replay", dump, "--log", folder / "whole.db", "--output", "json"))
    yield Figure("the same", before, "now, as JSON", whole)


def _imported(folder: Path, nodes: int) -> Path:
    lahar("import", write_snapshot(folder / f"{nodes}.yaml", nodes), "--log", log := folder / f"{nodes}.db")
    return log
