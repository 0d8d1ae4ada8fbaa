"""Checking the hash chain."""

from collections.abc import Callable

from lahar.store.log import Log
from lahar.store.mapper import FIRST_LINK, is_linked, link_of


def first_break(log: Log, upto: int, on_event: Callable[[int], None] | None = None) -> tuple[int, str] | None:
    """The first position that is not as it was written, and what is wrong with it."""
    link = FIRST_LINK
    for position, stored in enumerate(log.read_stored(upto=upto), 1):
        if stored.id != position:
            return position, "it was removed"
        if not isinstance(stored.state, bytes) or not is_linked(stored, link):
            return position, "it does not match its hash: it was altered, or an event before it was removed"
        link = link_of(stored)
        if on_event:
            on_event(position)
    return None
