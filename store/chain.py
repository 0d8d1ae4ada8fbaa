"""Checking the hash chain."""

from collections.abc import Callable

from lahar.store.log import Log
from lahar.store.mapper import FIRST_LINK, is_linked, link_of


def first_break(log: Log, upto: int, progress: Callable[[int, int], None] | None = None) -> tuple[int, str] | None:
    """The first position that is not as it was written, and what is wrong with it."""
    link = FIRST_LINK
    for position, stored in enumerate(log.read_stored(upto=upto), 1):
        if stored.id != position:
            return position, "it was removed"
        if not is_linked(stored, link):
            return position, "it does not match its hash: it was altered, or an event before it was removed"
        link = link_of(stored)
        if progress and position % 5000 == 0:
            progress(position, upto)
    return None
