"""One line of a log, unwrapped layer by layer: prefixes, container runtimes' files and JSON, in any order."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from pydantic_core import to_json

from lahar.evidence.intake import limits
from lahar.evidence.intake.audit_schemas import AUDIT_OPENING, is_audit_line
from lahar.evidence.intake.decoding import plain
from lahar.evidence.intake.found import UNWRAPPED, AuditEvent, Found, Irrelevant, Object, Origin, Text, Unclear
from lahar.evidence.intake.json_values import load_json_at
from lahar.evidence.intake.klog import HEADER, KlogJoiner
from lahar.evidence.intake.objects import messages_in
from lahar.evidence.intake.origins import ZONED_TIME, instant_of, origin_of_prefix
from lahar.evidence.intake.prefixes import shape_of, unquoted, without_suffix
from lahar.evidence.intake.split_lines import SplitLines, WholeLine
from lahar.evidence.intake.wrappers import found_in
from lahar.evidence.records import AuditRecord, ObjectRecord, Place, ProseRecord, Record, Tally

_LONGEST_PREFIX = 4096
_PREFIXES_KEPT = 8
_CRI = re.compile(rf"({ZONED_TIME}) (stdout|stderr) ([PF])(?::\S*)?(?: |$)")
_KNOWN_PREFIX = re.compile(rf"\[pod/[^/\]\s]+/[^\]\s]+\](?: |$)|{ZONED_TIME}(?:[ \t]|$)")
# Where JSON begins, unless as the value of a key: then it is a piece of some larger document.
_JSON = re.compile(r'(?<!":)(?<!": )\{ ?"')
_QUOTED = re.compile(rf'(?<="log"=>)"|"(?={HEADER.pattern}|\{{\\?"["\w]|{ZONED_TIME} std)')
_DOCUMENT = re.compile(r"^[ >]*(?:apiVersion:|actions:|```|\{$|NAME  |Name:  )", re.MULTILINE)


class LogLines:
    def __init__(self, tally: Tally, read_document: Callable[[Place, str], Iterator[Record]]) -> None:
        """`read_document` takes what a wrapper holds if that is no log, such as a ticket's body."""
        self._tally, self._read_document = tally, read_document
        self.klog = KlogJoiner()
        self._streams: dict[tuple[int, str | None, str], SplitLines] = defaultdict(SplitLines)
        """By layer, pod and stream."""
        self._prefixes: list[re.Pattern[str]] = []

    def line(self, place: Place, text: str, origin: Origin = UNWRAPPED, depth: int = 0) -> Iterator[Record]:
        if depth > limits.LAYERS:
            raise limits.LimitError(limits.TOO_MANY_LAYERS)
        if HEADER.match(text):
            self._tally.saw("klog")
            return self.klog.header_line(place, text, origin)
        if is_audit_line(text):
            self._tally.saw("audit")
            return iter([AuditRecord(place, text.encode())])
        if known := _KNOWN_PREFIX.match(text):
            if cri := _CRI.match(text):
                return self._from_cri(place, cri, origin, depth)
            return self.line(place, text[known.end() :], origin_of_prefix(known[0]).within(origin), depth + 1)
        return self._behind_any_prefix(place, text, origin, depth)

    def records(self, place: Place, findings: Iterable[Found], shown: str, depth: int = 0) -> Iterator[Record]:
        """`shown` stands for the findings if they turn out to be unclear."""
        for found in findings:
            match found:
                case Object():
                    self._tally.saw(found.format)
                    yield ObjectRecord(place, found.value, found.watch_type, found.listed, found.partial)
                case AuditEvent():
                    self._tally.saw(found.format)
                    yield AuditRecord(place, to_json(found.event, inf_nan_mode="null"))
                case Text():
                    yield from self._joined(place, found, "", depth + 1)
                case Irrelevant():
                    self._tally.ignored += 1
                case Unclear() if messages := list(messages_in(found.fragment)):
                    yield from (ProseRecord(place, message, found.cause) for message in messages)
                case Unclear():
                    self._tally.leave_out(place, found.cause, shown)

    def flush(self) -> Iterator[Record]:
        while self._streams:
            outermost = min(self._streams, key=lambda key: key[0])
            for whole in self._streams.pop(outermost).flush():
                yield from self._unwrapped(whole, outermost[0])
        yield from self.klog.flush()

    def _behind_any_prefix(self, place: Place, text: str, origin: Origin, depth: int) -> Iterator[Record]:
        signs = (HEADER, _JSON, _CRI, _QUOTED)
        starts = [found for sign in signs if (found := sign.search(text, 0, _LONGEST_PREFIX))]
        for start in sorted(starts, key=re.Match.start):
            prefix = text[: start.start()]
            inner = origin_of_prefix(prefix).within(origin)
            if start.re is _JSON:
                if (records := self._from_json(place, text, start.start(), inner, depth)) is not None:
                    return records
            elif start.re is _QUOTED:
                if string := unquoted(text, start.start()):
                    return self._joined(place, Text(string, inner), "", depth + 1)
            else:
                self._learn(prefix)
                return self.line(place, without_suffix(prefix, text[start.start() :]), inner, depth + 1)
        for shape in self._prefixes:
            if known := shape.match(text):
                text, origin = without_suffix(known[0], text[known.end() :]), origin_of_prefix(known[0]).within(origin)
                break
        return self.klog.other_line(place, text, origin)

    def _from_json(self, place: Place, text: str, start: int, origin: Origin, depth: int) -> Iterator[Record] | None:
        if start and is_audit_line(text[start:]):
            return self.line(place, text[start:], origin, depth)
        try:
            findings = list(found_in(load_json_at(text, start), origin))
        except ValueError:
            if (start or '"=>' in text) and not AUDIT_OPENING.match(text, start):
                return None
            findings = [Unclear("broken JSON: the line may be cut short")]
        return self.records(place, findings, text, depth) if findings else None

    def _learn(self, prefix: str) -> None:
        """Lines with no header show no end to their prefix, so it is taken to have the shape of their neighbours'."""
        if not any(shape.fullmatch(prefix) for shape in self._prefixes) and len(prefix) < 1000:
            self._prefixes = [shape_of(prefix), *self._prefixes[: _PREFIXES_KEPT - 1]]

    def _from_cri(self, place: Place, cri: re.Match[str], origin: Origin, depth: int) -> Iterator[Record]:
        fragment = Text(cri.string[cri.end() :], Origin(instant_of(cri[1]), origin.pod), unfinished=cri[3] == "P")
        return self._joined(place, fragment, cri[2], depth + 1)

    def _joined(self, place: Place, fragment: Text, stream: str, depth: int) -> Iterator[Record]:
        for whole in self._streams[depth, fragment.origin.pod, stream].add(place, fragment):
            yield from self._unwrapped(whole, depth)

    def _unwrapped(self, whole: WholeLine, depth: int) -> Iterator[Record]:
        text = plain(whole.text).rstrip("\r\n").replace("\r\n", "\n")
        if "\n" in text and not HEADER.match(text) and _DOCUMENT.search(text):
            yield from self._read_document(whole.place, text)
            return
        for line in text.split("\n"):
            yield from self.line(whole.place, line, whole.origin, depth)
