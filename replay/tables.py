"""The projection tables, for people who query them with SQL."""

from lahar.domain.errors import LaharError
from lahar.projections.audit import FOLDS
from lahar.replay.core.answer import Answer
from lahar.replay.core.recording import Recording


class Tables(Answer):
    file: str
    position: int
    rows: dict[str, int]


def refresh_tables(recording: Recording) -> Tables:
    """Other questions fold only the tables that they need. This folds them all."""
    wanted = recording.projector.path
    if wanted is None:
        raise LaharError("The tables have nowhere to go. Set XDG_CACHE_HOME to a folder that you can write to.")
    rows = {
        table.shown_as: recording.query(fold, f"SELECT count(*) AS n FROM {table.shown_as}")[0]["n"]
        for fold in FOLDS
        for table in fold.tables
    }
    if recording.projector.path is None:
        raise LaharError(f"{wanted} could not be written: it is locked or read-only, or its disk is full.")
    return Tables(file=str(wanted), position=recording.head.position, rows=rows)
