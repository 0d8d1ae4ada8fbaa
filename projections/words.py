"""Whose each word of the log is. Only a server that hides teams from each other asks for this table."""

from typing import NamedTuple

from lahar.domain.events.base import Entry
from lahar.projections.fold import Fold
from lahar.projections.table import Table
from lahar.store.redaction.owners import owned_words


class WordRow(NamedTuple):
    position: int
    """Of its latest use."""
    word: str
    owner: str
    is_name: int


WORDS = Table("words", WordRow, key=("word", "owner", "is_name"), indexes=(("position",),))
SCOPES = Table("scopes", WordRow, key=("word", "owner"), indexes=(("position",),))
"""The namespaces, and who uses each queue."""


class WordsFold(Fold):
    name = "words"
    tables = (WORDS, SCOPES)

    def advance(self, entry: Entry) -> None:
        for each in set(owned_words(entry.event)):
            self.rows(SCOPES if each.word.endswith("/") else WORDS).append(WordRow(entry.position, *each))
