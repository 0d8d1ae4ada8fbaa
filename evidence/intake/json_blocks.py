"""A JSON document among other text, whole, cut short or broken."""

import re
from collections.abc import Iterator

from lahar.evidence.intake.audit_schemas import AUDIT_OPENING
from lahar.evidence.intake.cursor import Cursor
from lahar.evidence.intake.found import Found, Irrelevant, Unclear
from lahar.evidence.intake.json_values import BrokenJson, JsonReader, Piece
from lahar.evidence.intake.wrappers import found_in_piece, is_unit

_NOTHING = Unclear("JSON that holds no audit event, log line or Kubernetes object")
_MORE_JSON = re.compile(r'\s*(?:["\]}]|\{\s*$|\[\s*$|\.\.\.|$)|\s+\S')


def entries(cursor: Cursor) -> Iterator[tuple[int, list[Found]]]:
    """The findings in the document at the cursor, by line. Raises BrokenJson."""
    last, any_found = None, False
    for last in JsonReader(cursor, is_unit).pieces():
        findings = list(found_in_piece(last))
        if not (findings or last.is_member or _is_heading(last)):
            # The parts of a cache dump about hypernodes are mostly empty.
            findings = [_NOTHING if last.value else Irrelevant()]
        if findings:
            any_found = True
            yield last.line, findings
    if last and not any_found:
        yield last.line, [_NOTHING]


def salvaged(cursor: Cursor) -> Iterator[tuple[int, list[Found]]]:
    """The whole entries of a document that is cut short. The cursor is left at the end of the text."""
    try:
        for piece in JsonReader(cursor, is_unit, salvage=True).pieces():
            if not piece.is_member:
                yield piece.line, list(found_in_piece(piece, complete=False))
    except BrokenJson:
        cursor.advance(len(cursor.text))


def skip_broken(cursor: Cursor) -> bool:
    """Move past a broken document, or to an audit event that was appended to it. Says whether it had several lines."""
    first = cursor.peek() or ""
    if appended := AUDIT_OPENING.search(first, 1):
        cursor.at += appended.start()
        return False
    margin = cursor.at - cursor.text.rfind("\n", 0, cursor.at) - 1 + _margin(first)
    cursor.drop(first)
    lines = 1
    while (line := cursor.peek()) is not None and _MORE_JSON.match(line) and line.rstrip() != "{":
        is_next_record = line.lstrip().startswith('{"') and _margin(line) <= margin
        if is_next_record or (lines == 1 and len(first) > 200):
            break
        cursor.drop(line)
        lines += bool(line.strip())
        if line.rstrip() in ("}", "]"):
            break
    return lines > 1


def _margin(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_heading(piece: Piece) -> bool:
    return bool(piece.within) and piece.within[-1][0] in ("columns", "searchedLogStreams")
