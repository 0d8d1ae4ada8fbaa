"""Pseudonyms for the words of names. They are numbered in order, not hashed, so a guess cannot be tested on them.

Names keep their separators and their alphabetical order. So a pod is still called after its job, and ties that the
scheduler breaks by name fall the same way.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import groupby
from string import ascii_lowercase

from lahar.store.redaction import public

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_AFTER_ANY_UID = "g"
_ADDRESS = r"\d{1,3}(?:[-.]\d{1,3}){3}\b"
_PART = re.compile(
    rf"(?P<public>{public.PARTS})|(?P<uuid>{_UUID}\b)|(?P<index>(?!{_ADDRESS})[0-9]{{1,4}}\b)"
    rf"|(?P<derived>derived:[0-9a-f]+\b)|(?P<word>{_ADDRESS}|[^-./:@,\s]+)"
)


class Pseudonyms:
    """Is shown every name, then `assign`ed, and then translates."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._kept: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __call__(self, name: str) -> str:
        return self._names.setdefault(name, "")

    def keep(self, word: str) -> None:
        self._kept.add(word)

    def assign(self) -> None:
        private = [name for name in self._names if not self._is_public(name)]
        parts = [part for name in private for part in _PART.finditer(name)]
        anchors = {name for name in self._names if self._is_public(name) and not re.fullmatch(_UUID, name)}
        anchors |= {part[0] for part in parts if part["public"] or part["index"]} | self._deciding_uids(parts)
        words = {part[0] for part in parts if part.lastgroup in ("word", "uuid")} - self._kept
        table = dict(_numbered(sorted(words), sorted(anchors)))
        # A derived UID is a hash of the name, which a guess could be tested on.
        derived = sorted({part[0] for part in parts if part["derived"]})
        table |= {uid: f"derived:{number:020x}" for number, uid in enumerate(derived)}

        def translated(part: re.Match[str]) -> str:
            return part[0] if part["public"] or part["index"] else table.get(part[0], part[0])

        self._names = {name: name if self._is_public(name) else _PART.sub(translated, name) for name in self._names}

    def _deciding_uids(self, parts: list[re.Match[str]]) -> set[str]:
        """Those that order two names, as train-UID and train-b-UID. Sorting around all would betray first letters."""
        contested = {part.string[: part.start()] for part in parts if part["word"] and part[0] < _AFTER_ANY_UID}
        kept = (part for part in parts if part["uuid"] and part[0] in self._kept)
        return {_AFTER_ANY_UID, *(part[0] for part in kept if part.string[: part.start()] in contested)}

    def _is_public(self, name: str) -> bool:
        return public.WHOLE.fullmatch(name) is not None or name in self._kept


def uuids_in(text: str) -> Iterable[str]:
    return re.findall(_UUID, text)


def _numbered(words: list[str], anchors: list[str]) -> Iterator[tuple[str, str]]:
    """Each pseudonym sorts between the same two kept words as its word does."""
    width = max(3, len(str(len(words))))
    for gap, neighbours in groupby(enumerate(words, 1), key=lambda pair: bisect_right(anchors, pair[1])):
        stem = _stem(anchors[gap - 1] if gap else "", anchors[gap] if gap < len(anchors) else None)
        for number, word in neighbours:
            yield word, f"{stem}{number:0{width}}"


def _stem(after: str, before: str | None) -> str:
    """A start that sorts between the two whatever follows it, and that depends on nothing else."""
    shared = next(size for size in range(len(after), -1, -1) if (before or "").startswith(after[:size]))
    starts = ["", *(after[:end] for end in range(shared, len(after) + 1))]
    starts += [(before or "")[:end] for end in range(shared, len(before or ""))]
    stems = (start + letter for start in starts for letter in (*ascii_lowercase, "0a", "-a"))
    fitting = (stem for stem in stems if after < stem and (before is None or stem < before[: len(stem)]))
    return next(fitting, "x")
