"""Diagnosing a history, against importing it and against a history a tenth as long."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Figure, lahar, side_by_side
from benchmarks.history import write_history
from benchmarks.importing import write_audit_log

_CONFIG = Path(__file__).resolve().parents[1] / "examples" / "configs" / "evicting.yaml"
_AUDIT_SIZES = {"40 MiB": 40 * 2**20, "400 MiB": 400 * 2**20}
_EVENTS = 50_000


def figures() -> Iterator[Figure]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        diagnosed = []
        # Each copy of the busy period leaves its nodes and waiting jobs behind, so the cluster grows with the history.
        for label, size in _AUDIT_SIZES.items():
            write_audit_log(audit := folder / "audit.log", size)
            imported = lahar("import", audit, _CONFIG, "--log", log := folder / f"{size}.db").seconds
            diagnosed.append(lahar("diagnose", "--log", log).seconds)
            yield Figure(f"diagnose {label} of audit log", diagnosed[-1], "importing it", imported, at_most=3)
        yield Figure("diagnose 400 MiB of audit log", diagnosed[1], "a tenth of it", diagnosed[0], at_most=12)
        small, large = (write_history(folder / f"{events}.db", events) for events in (_EVENTS, 10 * _EVENTS))
        (long, _), short = side_by_side(
            lambda: lahar("diagnose", "--log", large),
            # A copy has no projections yet, as the long log has none.
            lambda number: lahar("diagnose", "--log", shutil.copy(small, folder / f"copy-{number}.db")),
        )
        yield Figure(f"diagnose {10 * _EVENTS:,} events of one cluster", long, "a tenth, beside it", short, at_most=12)
