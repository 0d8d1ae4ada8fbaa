"""Text, block by block: each line either begins a document, a table or a quote, or is a line of a log."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from lahar.domain.errors import InputError
from lahar.evidence.intake import csv_exports, json_blocks, json_values, limits, pastes, tables, yaml_blocks
from lahar.evidence.intake.audit_schemas import AUDIT_OPENING, is_audit_line
from lahar.evidence.intake.cache_dump_text import ENTRY, dumped_objects
from lahar.evidence.intake.cursor import Cursor
from lahar.evidence.intake.descriptions import described
from lahar.evidence.intake.found import Found, Object, Unclear
from lahar.evidence.intake.kinds import partial_object
from lahar.evidence.intake.klog import HEADER
from lahar.evidence.intake.log_lines import LogLines
from lahar.evidence.intake.origins import pod_of_path
from lahar.evidence.intake.outlines import Section, take_description
from lahar.evidence.records import AuditRecord, KlogRecord, ObjectRecord, Place, ProseRecord, Record, Tally

_YAML_MARK = re.compile(r"\s*(?:#|---\s*(?:#|$)|\.\.\.\s*$|%YAML )")
_CHROME = re.compile(
    r"\s*(?:Events:\s*(?:<none>)?|No resources found.*|[+-] [a-z0-9.-]+(?: › \S+){1,2}"  # noqa: RUF001
    r"|[-=|: ]{3,}|(?:Binary)?Data|sep=.)\s*$"
)
_METRIC = re.compile(r"[a-z]+_[a-z0-9_]+(?:\{.*\})? (?:[-+]?[\d.]+(?:e[-+]?\d+)?|NaN|[-+]Inf)$")
_MAY_TELL = re.compile(r"(?:volcano|vc-).*\d\.\d|version\W*$|version of volcano|版本|volcano\.sh\"", re.IGNORECASE)
_CUSTOM = ("PodGroup", "Queue", "Job")
_HAS_PAYLOAD = re.compile(rf"{HEADER.pattern}|\{{\\?\"")


def _prose(place: Place, line: str) -> Iterator[Record]:
    return iter([ProseRecord(place, line)] if _MAY_TELL.search(line) else [])


class Scanner:
    """Reads one input. A broken document is fatal unless other things surround it, as in a paste or a stream."""

    def __init__(self, name: str, tally: Tally, is_cut_short: Callable[[], bool]) -> None:
        self._name, self._tally, self._is_cut_short = name, tally, is_cut_short
        self._log = LogLines(tally, self._wrapped_document)
        self._command = pastes.NO_COMMAND
        self._is_one_document = True
        self._fault: InputError | None = None
        self._depth = 0

    def scan(self, cursor: Cursor) -> Iterator[Record]:
        pod = pod_of_path(self._tally.path)
        for record in chain(self._blocks(cursor), self._log.flush()):
            if not isinstance(record, KlogRecord):
                yield record
            elif "): " in record.text and (entry := ENTRY.search(record.text)):
                yield from self._cache_dump(record, entry)
            else:
                yield record._replace(pod=pod) if pod and not record.pod else record
        if self._fault and self._is_one_document and not self._is_cut_short():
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
                self._is_one_document = False
                self._tally.saw("audit")
                yield AuditRecord(place, line.encode())
            elif not line or line.isspace():
                cursor.drop(line)
                cursor.skip_blank_lines()
            elif HEADER.match(line) or self._log.klog.awaits(line):
                yield from self._log_line(cursor, place, line)
            else:
                yield from self._block(cursor, place, line)

    def _block(self, cursor: Cursor, place: Place, line: str) -> Iterator[Record]:
        if yaml_blocks.opens_document(cursor, line):
            return self._yaml(cursor, line)
        if json_values.OPENING.match(line):
            return self._json(cursor, line)
        if fence := pastes.FENCE.match(line):
            cursor.at += fence.end()
            self._tally.is_ticket = True
            return self._boundary(None)
        if pastes.QUOTE.match(line):
            return self._nested(Cursor(pastes.without_prefix(cursor, pastes.QUOTE), cursor.line))
        if _HAS_PAYLOAD.search(line, 0, 4096) and not tables.lone_row(line, self._command):
            return self._log_line(cursor, place, line)
        if (command := pastes.command_in(line)) is not None:
            cursor.drop(line)
            return chain(self._boundary(command), _prose(place, line))
        if _YAML_MARK.match(line) or (len(line) < 1000 and _CHROME.match(line)):
            cursor.drop(line)
            self._tally.ignored += any(map(str.isalpha, line))
            return _prose(place, line)
        return self._printed(cursor, place, line)

    def _printed(self, cursor: Cursor, place: Place, line: str) -> Iterator[Record]:
        """What tools print for people."""
        if tables.is_header(line):
            cursor.drop(line)
            return self._rows((at, row, [found]) for at, row, found in tables.rows(cursor, line, self._command))
        if found := tables.lone_row(line, self._command):
            cursor.drop(line)
            return self._rows([(place.line, line, [found])])
        is_named = self._command.kind in _CUSTOM and bool(self._command.name)
        if description := take_description(cursor, line, is_named=is_named):
            return self._description(place, line, description)
        if header := csv_exports.header_of(line):
            cursor.drop(line)
            return self._rows(csv_exports.rows(cursor, *header))
        if prefix := pastes.document_prefix(cursor, line):
            return self._nested(Cursor(pastes.without_prefix(cursor, prefix), cursor.line))
        if '.conf"' in line and (config := pastes.config_in_string(cursor)):
            return self._wrapped_document(place, config)
        if length := pastes.lead_in(cursor, line):
            cursor.at += length
            return self._boundary(None)
        if _METRIC.match(line):
            cursor.drop(line)
            self._tally.note("Prometheus metrics are not used: `kubectl get queues -o yaml` shows what queues report")
            return self._boundary(None)
        return self._log_line(cursor, place, line)

    def _boundary(self, command: pastes.PastedCommand | None) -> Iterator[Record]:
        self._is_one_document = False
        self._tally.ignored += 1
        self._command = self._command if command is None else command
        return self._log.klog.flush()

    def _log_line(self, cursor: Cursor, place: Place, line: str) -> Iterator[Record]:
        is_unended = cursor.at + len(line) == len(cursor.text)
        cursor.drop(line)
        if "cheduler config " in line:
            line += pastes.end_of_rejection(cursor, line)
        self._is_one_document = False
        if self._command != pastes.NO_COMMAND and not pastes.KUBECTL_WARNING.match(line):
            self._command = pastes.NO_COMMAND
        if is_unended and self._is_cut_short():
            self._tally.leave_out(place, "the last line is cut short", line)
            return iter(())
        return self._log.line(place, line)

    def _rows(self, rows: Iterable[tuple[int, str, list[Found]]]) -> Iterator[Record]:
        self._is_one_document = False
        for line, text, findings in rows:
            yield from self._log.records(Place(self._name, line), findings, text)

    def _description(self, place: Place, line: str, description: Section) -> Iterator[Record]:
        """The events that follow are those of the described object."""
        kind, name, namespace, _ = self._command
        if not description["Name"].key and kind in (*_CUSTOM, "Node"):
            heading = {"Name": name, "Namespace": namespace, "Kind": kind if kind in _CUSTOM else None}
            description.children += [Section("", key, value) for key, value in heading.items() if value]
        findings = list(described(description))
        kind = findings[0].value["kind"] if isinstance(findings[0], Object) else None
        self._command = pastes.PastedCommand(kind, description["Name"].value, description["Namespace"].value or None)
        return self._rows([(place.line, line, findings)])

    def _cache_dump(self, record: KlogRecord, entry: re.Match[str]) -> Iterator[Record]:
        header = record._replace(text=record.text[: entry.start()].rstrip())
        for found in dumped_objects(entry):
            self._tally.saw(found.format)
            yield ObjectRecord(record.place, found.value, partial=True, logged=header if header.text else None)

    def _yaml(self, cursor: Cursor, opening: str) -> Iterator[Record]:
        first_line, shown = cursor.line, opening[:200]
        try:
            for line, findings, fault in yaml_blocks.entries(cursor, opening, self._is_cut_short):
                if fault:
                    self._broken(fault.line, f"broken YAML: {fault.cause}", shown)
                yield from self._log.records(Place(self._name, line), map(self._named, findings), shown)
        except limits.LimitError as error:
            raise InputError(self._tally.path, first_line, str(error)) from None

    def _named(self, found: Found) -> Found:
        """The command that printed it tells a fragment's kind and name, and whether a List is whole."""
        kind, name, namespace, is_filtered = self._command
        if isinstance(found, Object):
            return found._replace(listed=False) if is_filtered else found
        fragment = (found.fragment if isinstance(found, Unclear) else None) or {}
        parts = {key: fragment[key] for key in ("spec", "status") if isinstance(fragment.get(key), dict)}
        if not (parts and kind and name):
            return found
        metadata = fragment.get("metadata")
        metadata = {"name": name, "namespace": namespace, **(metadata if isinstance(metadata, dict) else {})}
        return partial_object("objects", kind, metadata, **parts)

    def _json(self, cursor: Cursor, first_line: str) -> Iterator[Record]:
        place, shown, is_begun = Place(self._name, cursor.line), first_line[:200], False
        try:
            for line, findings in json_blocks.entries(cursor):
                is_begun = True
                yield from self._log.records(Place(self._name, line), map(self._named, findings), shown)
        except json_values.BrokenJson as fault:
            if is_begun and not self._is_cut_short():
                raise InputError(self._tally.path, fault.line, f"broken JSON: {fault}") from None
            yield from self._broken_json(cursor, place, fault, shown)
        else:
            self._is_one_document = False
            cursor.at += cursor.text.startswith(",", cursor.at)

    def _broken_json(self, cursor: Cursor, place: Place, fault: json_values.BrokenJson, shown: str) -> Iterator[Record]:
        if fault.cut_short:
            for line, findings in json_blocks.salvaged(cursor):
                yield from self._log.records(Place(self._name, line), findings, shown)
        elif fault.line - place.line < 30 and (config := pastes.config_in_string(cursor)):
            yield from self._wrapped_document(place, config)
            return
        elif not json_blocks.skip_broken(cursor):
            fault.line = place.line
        self._broken(fault.line, f"broken JSON: {fault}", shown)

    def _broken(self, line: int, cause: str, shown: str) -> None:
        self._fault = self._fault or InputError(self._tally.path, line, cause)
        self._tally.leave_out(Place(self._name, line), cause, shown)

    def _wrapped_document(self, place: Place, text: str) -> Iterator[Record]:
        for record in self._nested(Cursor([text, "\n"], place.line)):
            yield record._replace(place=place) if record.place.line > place.line else record

    def _nested(self, cursor: Cursor) -> Iterator[Record]:
        self._is_one_document = False
        self._depth += 1
        if self._depth > limits.LAYERS:
            raise limits.LimitError(limits.TOO_MANY_LAYERS)
        yield from self._blocks(cursor)
        self._depth -= 1
