"""Telling a misspelt name from one that Lahar merely does not know, such as a vendor's plugin."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches
from typing import NamedTuple

_SHORT, _LONG = 3, 10


class Spelling(NamedTuple):
    meant: str
    is_certain: bool
    """The word is one slip away, which nobody would choose as a name. Otherwise it only looks similar."""


def spelling_of(word: str, known: Iterable[str]) -> Spelling | None:
    """The known name that the word was probably meant to be."""
    names = {_letters(name): name for name in known}
    for letters in get_close_matches(_letters(word), names, 3, 0.6):
        if _is_variant(word, names[letters]):
            continue
        if _is_slip(_letters(word), letters):
            return Spelling(names[letters], is_certain=True)
        if SequenceMatcher(None, _letters(word), letters).ratio() >= 0.77:
            return Spelling(names[letters], is_certain=False)
    return None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _is_variant(word: str, name: str) -> bool:
    """Forks are named after the original, as in gpu-binpack, gang-v2 and binpack2."""
    return bool(re.fullmatch(rf"(.+[-_.])?{re.escape(name)}(v?\d+|[-_.].+)?", word)) and word != name


def _is_slip(word: str, name: str) -> bool:
    if len(name) <= _SHORT:
        return sorted(word) == sorted(name)
    shared = sum(block.size for block in SequenceMatcher(None, word, name).get_matching_blocks())
    return max(len(word), len(name)) - shared <= (2 if len(name) >= _LONG else 1)
