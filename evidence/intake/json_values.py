"""JSON, streamed: a document of any size comes in pieces, each with its own line.

A streaming parser such as ijson gives no line numbers, and cannot read JSON that stands among other text.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

from pydantic_core import from_json

from lahar.evidence.intake import limits
from lahar.evidence.intake.cursor import Cursor

WINDOW = 4 * limits.MIB
"""A value up to this long is parsed whole. The API server takes no object over 3 MiB."""

OPENING = re.compile(r'\s*(?:\{\s*(?:"|\}|$)|\[\s*(?:[{\["]|\]\s*$|$))')

_decode = json.JSONDecoder().raw_decode
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_STRING_OR_TRAILING_COMMA = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|(?<![\[{,]),(?=\s*+[}\]])')
_AT_TRAILING_COMMA = re.compile(r",?\s*+[}\]]")
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*\{")
_UNFINISHED = re.compile(r"[\w\\.+-]{0,12}\s*+\Z")
_IN_PARTS: Any = object()
_MEMBERS_KEPT = 20
_ENDS_EARLY = "it ends before it is complete"


class BrokenJson(ValueError):
    def __init__(self, line: int, cause: str, *, cut_short: bool = False) -> None:
        super().__init__(cause)
        self.line, self.cut_short = line, cut_short


Within: TypeAlias = tuple[tuple[str, dict[str, Any]], ...]
"""The objects around a value, outermost first: the key that it is under, and their members as far as they are known."""


class Piece(NamedTuple):
    line: int
    value: Any
    within: Within
    is_member: bool
    """It is one member of an object, and not a document or an element of an array."""


def load_json(text: str | bytes, cache_strings: Literal["all", "keys"] = "all") -> Any:
    """One whole value. Raises ValueError."""
    try:
        return from_json(text, cache_strings=cache_strings)
    except ValueError as error:
        if str(error).startswith("trailing comma"):
            written = text if isinstance(text, str) else text.decode(errors="replace")
            if (mended := _without_trailing_commas(written)) != written:
                return load_json(mended)
        if str(error).startswith("recursion limit"):
            raise limits.LimitError(limits.TOO_DEEP) from None
        raise


def _without_trailing_commas(text: str) -> str:
    """The one slip of hand-edited JSON that has a single meaning. Every character keeps its position."""
    return _STRING_OR_TRAILING_COMMA.sub(lambda found: " " if found[0] == "," else found[0], text)


def load_json_at(text: str, start: int) -> Any:
    """The value that begins at `start`, whatever follows it. Raises ValueError."""
    try:
        return load_json(text[start:])
    except ValueError as error:
        if not str(error).startswith("trailing characters"):
            raise
    text = _without_trailing_commas(text[start:])
    return load_json(text[: _decode(text)[1]])


class JsonReader:
    """Reads the value at the cursor. It is taken apart if it is long, or if its parts have lines of their own."""

    def __init__(self, cursor: Cursor, is_unit: Callable[[Any], bool], *, salvage: bool = False) -> None:
        """With `salvage`, a value that is cut short is taken apart too, for the parts that are whole."""
        self._cursor, self._is_unit, self._salvage = cursor, is_unit, salvage

    def pieces(self, within: Within = (), depth: int = 0, *, is_member: bool = False) -> Iterator[Piece]:
        """Raises BrokenJson, which for a value within the window leaves the cursor at its start."""
        if depth > limits.NESTING:
            raise limits.LimitError(limits.TOO_DEEP)
        cursor = self._cursor
        opening = cursor.next_character()
        if is_member and _ARRAY_OF_OBJECTS.match(cursor.text, cursor.at):
            value, end = _IN_PARTS, 0
        else:
            value, end = self._container() if opening in ("{", "[") else self._scalar()
        if value is not _IN_PARTS and (cursor.text.find("\n", cursor.at, end) < 0 or self._is_unit(value)):
            line = cursor.line
            cursor.advance(end)
            yield Piece(line, value, within, is_member)
        elif opening == "[":
            for _ in self._elements("]"):
                yield from self.pieces(within, depth + 1)
        else:
            yield from self._members({} if value is _IN_PARTS else value, within, depth)

    def _members(self, known: dict[str, Any], within: Within, depth: int) -> Iterator[Piece]:
        cursor = self._cursor
        for _ in self._elements("}"):
            if cursor.next_character() != '"':
                raise self._expected("a name in double quotes")
            key, end = self._scalar()
            cursor.advance(end)
            self._expect(":")
            for piece in self.pieces((*within, (key, known)), depth + 1, is_member=True):
                if piece.is_member and len(piece.within) == len(within) + 1 and len(known) < _MEMBERS_KEPT:
                    known.setdefault(key, piece.value)
                yield piece

    def _elements(self, closing: str) -> Iterator[None]:
        self._cursor.at += 1
        if self._cursor.next_character() == closing:
            self._cursor.at += 1
            return
        yield
        while self._expect("," + closing) == ",":
            if self._cursor.next_character() != closing:
                yield

    def _expect(self, characters: str) -> str:
        found = self._cursor.next_character()
        if not found or found not in characters:
            raise self._expected(" or ".join(map(repr, characters)))
        self._cursor.at += 1
        return found

    def _expected(self, what: str) -> BrokenJson:
        if self._cursor.next_character():
            return BrokenJson(self._cursor.line, f"expecting {what}")
        return BrokenJson(self._cursor.line, _ENDS_EARLY, cut_short=True)

    def _container(self) -> tuple[Any, int]:
        try:
            return self._value(WINDOW)
        except BrokenJson as error:
            if self._salvage and error.cut_short:
                return _IN_PARTS, 0
            raise

    def _scalar(self) -> tuple[Any, int]:
        value, end = self._value(limits.LINE_LENGTH)
        if value is _IN_PARTS:
            raise limits.LimitError(limits.LINE_TOO_LONG)
        return value, end

    def _value(self, most: int) -> tuple[Any, int]:
        cursor = self._cursor
        cursor.fill(4096)
        while True:
            try:
                value, end = _decode(cursor.text, cursor.at)
                self._vet(end)
            except json.JSONDecodeError as error:
                if _AT_TRAILING_COMMA.match(cursor.text, error.pos) and self._drop_trailing_commas(error.pos):
                    continue
                ran_out = error.msg.startswith("Unterminated") or bool(_UNFINISHED.match(cursor.text, error.pos))
                line, ahead = cursor.line + cursor.text.count("\n", cursor.at, error.pos), len(cursor.text) - cursor.at
                if ran_out and ahead > most:
                    return _IN_PARTS, 0
                if not (ran_out and cursor.fill(min(16 * ahead, most) + 1)):
                    cause = _ENDS_EARLY if ran_out else error.msg.removesuffix(" at").lower()
                    raise BrokenJson(line, cause, cut_short=ran_out) from None
            except RecursionError:
                raise limits.LimitError(limits.TOO_DEEP) from None
            except ValueError as error:
                raise BrokenJson(cursor.line, str(error)) from None
            else:
                return value, end

    def _drop_trailing_commas(self, fault: int) -> bool:
        """Says whether that mends the fault."""
        cursor = self._cursor
        mended = cursor.text[: cursor.at] + _without_trailing_commas(cursor.text[cursor.at :])
        if mended[: fault + 1] == cursor.text[: fault + 1]:
            return False
        cursor.text = mended
        return True

    def _vet(self, end: int) -> None:
        """The standard library's parser knows where a value ends, but lets half a character and any depth through."""
        text, start = self._cursor.text, self._cursor.at
        brackets = text.count("{", start, end) + text.count("[", start, end) if end - start > limits.NESTING else 0
        if brackets > limits.NESTING or _SURROGATE.search(text, start, end):
            load_json(text[start:end])
