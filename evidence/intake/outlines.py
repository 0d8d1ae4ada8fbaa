"""The layout of `kubectl describe`, which looks like YAML and is not."""

import re
from dataclasses import dataclass, field

from lahar.evidence.intake import limits
from lahar.evidence.intake.cursor import Cursor

_OPENING = re.compile(r"( *)Name:\s+[a-z0-9]\S*\s*$")
_EXCERPT = re.compile(r"( *)(?:Capacity|Allocatable|(Spec|Status)):\s*$")
_QUOTA_ROW = re.compile(r"Resource\s+Used\s+Hard$|-+\s+-+\s+-+$|[a-z][\w./-]*\s+\d[\w.]*\s+\d[\w.]*$")
_SECOND_LINE = re.compile(r"\s*(?:Namespace|Roles|Labels|Value|Annotations|API Version|Kind):")
_HEADING = re.compile(r"[A-Z][\w -]{0,40}:(?:\s|$)")
_FIELD = re.compile(r"([\w./-]+(?: [\w-]+){0,8}):(?:\s+|$)")


@dataclass
class Section:
    text: str
    """The whole line, without its indentation."""
    key: str = ""
    value: str = ""
    children: list["Section"] = field(default_factory=list)

    def __getitem__(self, key: str) -> "Section":
        return next((child for child in self.children if child.key == key), Section(""))

    def values(self) -> list[str]:
        """Of a list that begins on the key's own line, as labels and taints do."""
        return [text for text in (self.value, *(child.text for child in self.children)) if text not in ("", "<none>")]


def take_description(cursor: Cursor, line: str, *, is_named: bool) -> Section | None:
    """The description that begins here, up to its events, which are a table. None if there is none.

    `is_named`: a command has said what object a description without its start is about.
    """
    is_description = False
    if opening := _OPENING.match(line):
        is_description = any(map(_SECOND_LINE.match, cursor.following()))
    elif (opening := _EXCERPT.match(line)) and (is_named or not opening[2]):
        is_description = any(map(_FIELD.match, map(str.strip, cursor.following())))
    if opening is None or not is_description:
        return None
    margin, root, length = len(opening[1]), Section(""), 0
    path = [(-1, root)]
    while (text := cursor.peek()) is not None:
        bare, depth = text.strip(), len(text) - len(text.lstrip())
        is_over = not _HEADING.match(bare) or bare.startswith("Events:") or (root.children and bare.startswith("Name:"))
        if bare and depth <= margin and is_over and not _QUOTA_ROW.match(bare):
            break
        cursor.drop(text)
        length += len(text)
        if length > limits.LINE_LENGTH or len(path) > limits.NESTING:
            raise limits.LimitError(limits.LINE_TOO_LONG if length > limits.LINE_LENGTH else limits.TOO_DEEP)
        if bare:
            while path[-1][0] >= depth:
                path.pop()
            named = _FIELD.match(bare)
            section = Section(bare, named[1], bare[named.end() :]) if named else Section(bare)
            path[-1][1].children.append(section)
            path.append((depth, section))
    return root
