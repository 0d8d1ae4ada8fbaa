"""Opens a command's arguments, and gives the records and the tally of each file or archive member."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cached_property

from lahar.domain.errors import InputError
from lahar.domain.progress import Progress
from lahar.evidence.intake.blocks import Scanner
from lahar.evidence.intake.containers import CHUNK, HEAD, Member, Unpacker, container_of
from lahar.evidence.intake.cursor import Cursor
from lahar.evidence.intake.decoding import decode_stream, why_skipped
from lahar.evidence.intake.limits import LimitError
from lahar.evidence.intake.sources import Location, Source, rereadable, unreadable
from lahar.evidence.records import Record, Tally

ACCEPTED = (
    "Lahar reads API audit logs, Volcano's scheduler log, config and cache dumps, manifests, and the output of "
    "kubectl get (-o yaml, -o json, --watch, tables) and describe: as files, archives, pastes or cloud exports. "
    "docs/evidence.md has the commands that collect them."
)
_CUT_SHORT = "cut short: the compressed file or archive ends early, and was read as far as it goes"


class Input:
    """One file or archive member, as text. It can be read once, as records or as lines."""

    def __init__(self, member: Member, unpacker: Unpacker) -> None:
        self.name = member.name
        self.tally = Tally(member.path)
        self._unpacker = unpacker
        if skipped := why_skipped(member.head):
            self.tally.saw("skipped")
            self.tally.note(f"skipped: {skipped}")
        self._cursor = Cursor(() if skipped else self._text(member))

    @cached_property
    def first_lines(self) -> list[str]:
        """The start of the text, from the first line that is not blank. The last one may be cut short."""
        self._cursor.fill(HEAD)
        return self._cursor.text[:HEAD].lstrip().split("\n")

    @property
    def first_line(self) -> str:
        return self.first_lines[0]

    def records(self) -> Iterator[Record]:
        try:
            yield from Scanner(self.name, self.tally, lambda: self._unpacker.cut_short).scan(self._cursor)
        except LimitError as error:
            raise InputError(self.tally.path, self._cursor.line, str(error)) from None

    def lines(self) -> Iterator[str]:
        try:
            yield from self._cursor.lines()
        except LimitError as error:
            raise InputError(self.tally.path, self._cursor.line, str(error)) from None

    def _text(self, member: Member) -> Iterator[str]:
        yield from decode_stream(member.head, member.chunks)
        if self._unpacker.cut_short:
            self.tally.note(_CUT_SHORT)


def open_inputs(paths: Iterable[Location], progress: Progress | None = None) -> Iterator[Input]:
    """Every file and archive member, in an order that does not depend on the order of `paths`."""
    with rereadable(paths) as sources:
        done, total = 0, sum(source.size for source in sources)

        def reported(chunks: Iterator[bytes], done: int) -> Iterator[bytes]:
            for chunk in chunks:
                yield chunk
                done += len(chunk)
                if progress:
                    progress(min(done, total), total)

        for source in sources:
            yield from _inputs_in(source, reported(_chunks(source), done))
            done += source.size
            if progress:
                progress(done, total)


def digest(paths: Iterable[Location]) -> str:
    """Of the contents alone, in any order. Skipped files do not count, so a log beside its inputs keeps its name."""
    digests = set()
    with rereadable(paths) as sources:
        for source in sources:
            chunks = _chunks(source)
            first = next(chunks, b"")
            if container_of(first) or not why_skipped(first[:HEAD]):
                content = hashlib.sha256(first)
                for chunk in chunks:
                    content.update(chunk)
                digests.add(content.digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def _chunks(source: Source) -> Iterator[bytes]:
    with source.open() as file:
        try:
            while chunk := file.read(CHUNK):
                yield chunk
        except OSError as error:
            raise unreadable(source.path, error) from None


def _inputs_in(source: Source, chunks: Iterator[bytes]) -> Iterator[Input]:
    unpacker, last = Unpacker(source.path, source.name, chunks), None
    for member in unpacker.members():
        last = Input(member, unpacker)
        yield last
    if last is None or (unpacker.cut_short and _CUT_SHORT not in last.tally.notes):
        rest = Input(Member(source.path, source.name, b"", iter(())), unpacker)
        if unpacker.cut_short:
            rest.tally.notes = [_CUT_SHORT]
        yield rest
