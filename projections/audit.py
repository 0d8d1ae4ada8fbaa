"""Checking stored projections against a fresh fold of the log."""

from contextlib import closing
from itertools import zip_longest
from typing import Any

from lahar.domain.progress import Progress
from lahar.projections.fold import Fold
from lahar.projections.history import HistoryFold
from lahar.projections.ledger import LedgerFold
from lahar.projections.projector import Projector
from lahar.projections.table import Table
from lahar.projections.usage import UsageFold

FOLDS: tuple[type[Fold], ...] = (HistoryFold, UsageFold, LedgerFold)

_WINDOW = 20_000


def differences(stored: Projector, progress: Progress | None = None) -> list[str]:
    """For each table that is not what the log gives, the first position at which it differs."""
    found = []
    for fold in FOLDS:
        if (upto := stored.checkpoint_of(fold)) > 0:
            with closing(Projector(stored.log, None, progress)) as fresh:
                for table in fold.tables:
                    if (position := _first_difference(stored, fresh, fold, table, upto)) is not None:
                        found.append(f"The table {table.shown_as} differs from the log at position {position}.")
    return found


def _first_difference(
    stored: Projector, fresh: Projector, fold: type[Fold], table: Table[Any], upto: int
) -> int | None:
    for start in range(0, upto + 1, _WINDOW):
        window = [start, start + _WINDOW - 1]
        rows = (each.select(fold, upto, table, "position BETWEEN ? AND ?", window) for each in (stored, fresh))
        for pair in zip_longest(*rows):
            if pair[0] != pair[1]:
                return int(min(row.position for row in pair if row))
    return None
