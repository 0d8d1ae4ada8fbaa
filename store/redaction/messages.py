"""Which characters of a message are the wording of Volcano or Kubernetes, and so say nothing of a cluster."""

import re

from lahar.domain.messages import WORDINGS
from lahar.store.redaction import public

_WORD = re.compile(r"[a-z]+|-", re.IGNORECASE)


def _spelt_out(pattern: str) -> re.Pattern[str]:
    """Matches the words that a pattern spells out, and not what its wildcards let through."""
    return re.compile("(?:{})+".format("|".join(_WORD.findall(re.sub(r"\\.", " ", pattern)))), re.IGNORECASE)


# Without anchors, since a wording may begin any of the reasons that a message lists.
_WORDINGS = [(re.compile(re.sub("[$^]", "", each), re.IGNORECASE), _spelt_out(each)) for _, each in WORDINGS]


def public_offsets(message: str) -> set[int]:
    spans = [found.span() for found in public.PHRASES.finditer(message)]
    for wording, words in _WORDINGS:
        for found in wording.finditer(message):
            spans += (word.span() for word in _WORD.finditer(message, *found.span()) if words.fullmatch(word[0]))
    return {offset for start, end in spans for offset in range(start, end)}
