"""A position in streamed text, which the readers of blocks move on by lines or by characters."""

import re
from collections.abc import Iterable, Iterator

from lahar.evidence.intake import limits

_SPACE = re.compile(r"\s*")
_BLANK_LINES = re.compile(r"\s*\n")


class Cursor:
    def __init__(self, pieces: Iterable[str], line: int = 1) -> None:
        self._pieces = iter(pieces)
        self.text = ""
        self.at = 0
        self.line = line

    def fill(self, size: int) -> bool:
        """Read on until `size` characters lie ahead, or the text ends. Says whether anything was added."""
        ahead, added = len(self.text) - self.at, []
        while ahead < size and (piece := next(self._pieces, None)) is not None:
            added.append(piece)
            ahead += len(piece)
        if not any(added):
            return False
        self.text, self.at = "".join([self.text[self.at :], *added]), 0
        return True

    def advance(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at = to

    def put_back(self, taken: str) -> None:
        self.text, self.at = taken + self.text[self.at :], 0
        self.line -= taken.count("\n")

    def peek(self, most: int = limits.LINE_LENGTH) -> str | None:
        """The rest of the line, or None at the end of the text. A line longer than `most` is given in part."""
        while (end := self.text.find("\n", self.at)) < 0:
            ahead = len(self.text) - self.at
            if ahead > most or not self.fill(min(2 * ahead, most) + 1):
                return self.text[self.at :] or None
        return self.text[self.at : end]

    def drop(self, line: str) -> None:
        """Move past the whole line that `peek` gave."""
        if len(line) > limits.LINE_LENGTH:
            raise limits.LimitError(limits.LINE_TOO_LONG)
        self.at = min(self.at + len(line) + 1, len(self.text))
        self.line += 1

    def take(self) -> str | None:
        line = self.peek()
        if line is not None:
            self.drop(line)
        return line

    def lines(self) -> Iterator[str]:
        return iter(self.take, None)

    def following(self, count: int = 1) -> list[str]:
        """The starts of the next lines that are not blank, after the current one."""
        self.fill(1 << 14)
        lines = self.text[self.at : self.at + (1 << 14)].split("\n", 4 * count + 1)[1 : 4 * count + 1]
        return [line for line in lines if line.strip()][:count]

    def skip_blank_lines(self) -> None:
        while (self.at < len(self.text) or self.fill(1)) and (blank := _BLANK_LINES.match(self.text, self.at)):
            self.advance(blank.end())

    def next_character(self) -> str:
        """The next one that is not white space, which the cursor is moved to. Empty at the end of the text."""
        while True:
            space = _SPACE.match(self.text, self.at)
            if space and space.end() > self.at:
                self.advance(space.end())
            if self.at < len(self.text) or not self.fill(1):
                return self.text[self.at : self.at + 1]
