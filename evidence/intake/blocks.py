"""Text, block by block: each line either begins a document, a table or a quote, or is a line of a log."""

import re
from collections.abc import Callable, Iterator

from lahar.domain.errors import InputError
from lahar.evidence.intake import json_blocks, json_values, limits, yaml_blocks
from lahar.evidence.intake.audit_schemas import AUDIT_OPENING, is_audit_line
from lahar.evidence.intake.cursor import Cursor
from lahar.evidence.intake.klog import HEADER
from lahar.evidence.intake.log_lines import LogLines
from lahar.evidence.records import AuditRecord, Place, Record, Tally

_YAML_MARK = re.compile(r"\s*(?:#|---(?:\s|$)|\.\.\.\s*$|%YAML )")


class Scanner:
    """Reads one input. A broken document is fatal only if the input holds nothing but documents, as a paste does."""

    def __init__(self, name: str, tally: Tally, is_cut_short: Callable[[], bool]) -> None:
        self._name, self._tally, self._is_cut_short = name, tally, is_cut_short
        self._log = LogLines(tally, self._wrapped_document)
        self._is_mixed = False
        self._json_documents = 0
        self._fault: InputError | None = None
        self._depth = 0

    def scan(self, cursor: Cursor) -> Iterator[Record]:
        yield from self._blocks(cursor)
        yield from self._log.flush()
        if self._fault and not (self._is_mixed or self._json_documents or self._is_cut_short()):
            raise self._fault

    def _blocks(self, cursor: Cursor) -> Iterator[Record]:
        while (line := cursor.peek(json_values.WINDOW)) is not None:
            if len(line) > json_values.WINDOW:
                if json_values.OPENING.match(line) and not AUDIT_OPENING.match(line):
                    yield from self._json(cursor, line)
                    continue
                line = cursor.peek() or ""
            place = Place(self._name, cursor.line)
            if is_audit_line(line):
                cursor.drop(line)
                self._is_mixed = True
                self._tally.saw("audit")
                yield AuditRecord(place, line.encode())
            elif HEADER.match(line):
                yield from self._log_line(cursor, place, line)
            elif not line or line.isspace():
                cursor.drop(line)
                cursor.skip_blank_lines()
            else:
                yield from self._block(cursor, place, line)

    def _block(self, cursor: Cursor, place: Place, line: str) -> Iterator[Record]:
        if json_values.OPENING.match(line):
            return self._json(cursor, line)
        if opening := yaml_blocks.OPENING.match(line):
            return self._yaml(yaml_blocks.take_document(cursor, opening))
        if _YAML_MARK.match(line):
            cursor.drop(line)
            return iter(())
        return self._log_line(cursor, place, line)

    def _log_line(self, cursor: Cursor, place: Place, line: str) -> Iterator[Record]:
        is_unended = cursor.at + len(line) == len(cursor.text)
        cursor.drop(line)
        self._is_mixed = True
        if is_unended and self._is_cut_short():
            self._tally.puzzled(place, "the last line is cut short", line)
            return iter(())
        return self._log.line(place, line)

    def _yaml(self, document: yaml_blocks.Document) -> Iterator[Record]:
        shown = document.text[:200].partition("\n")[0]
        for line, findings, fault in yaml_blocks.entries(document):
            if fault:
                self._broken(fault.line, f"broken YAML: {fault.cause}", shown)
            yield from self._log.records(Place(self._name, line), findings, shown)

    def _json(self, cursor: Cursor, first_line: str) -> Iterator[Record]:
        shown, start, is_begun = first_line[:200], cursor.line, False
        try:
            for line, findings, _ in json_blocks.entries(cursor):
                is_begun = True
                yield from self._log.records(Place(self._name, line), findings, shown)
        except json_values.BrokenJson as fault:
            cause = f"broken JSON: {fault}"
            if is_begun and not self._is_cut_short():
                raise InputError(self._tally.path, fault.line, cause) from None
            if fault.cut_short:
                for line, findings, _ in json_blocks.salvaged(cursor):
                    yield from self._log.records(Place(self._name, line), findings, shown)
            elif not json_blocks.skip_broken(cursor):
                fault.line = start
            self._broken(fault.line, cause, shown)
        else:
            self._json_documents += 1
            if cursor.text.startswith(",", cursor.at):
                cursor.at += 1

    def _broken(self, line: int, cause: str, shown: str) -> None:
        self._fault = self._fault or InputError(self._tally.path, line, cause)
        self._tally.puzzled(Place(self._name, line), cause, shown)

    def _wrapped_document(self, place: Place, text: str) -> Iterator[Record]:
        self._is_mixed = True
        for record in self._nested(Cursor([text], place.line)):
            yield record._replace(place=place)

    def _nested(self, cursor: Cursor) -> Iterator[Record]:
        self._depth += 1
        if self._depth > limits.LAYERS:
            raise limits.LimitError(limits.TOO_MANY_LAYERS)
        yield from self._blocks(cursor)
        self._depth -= 1
