"""The errors, refusals and releases that one file quotes, in log lines or in prose."""

import re
from collections import Counter
from collections.abc import Callable

from lahar.domain.aggregates.coverage import Room
from lahar.domain.events.volcano import ErrorReported
from lahar.domain.instants import EPOCH
from lahar.domain.resources import Resources, total
from lahar.evidence.formats.component_errors import QuotedError, error_in
from lahar.evidence.formats.klog_cycles import about_scheduler
from lahar.evidence.formats.klog_lines import Line
from lahar.evidence.formats.notices import quoted_notice
from lahar.evidence.formats.prose import ReleaseStatements, is_prose, refusal_in, speaks_of_eviction, tells_of_a_wait
from lahar.evidence.formats.room import MOST_NODES, node_in, room_in
from lahar.evidence.observations import Observation
from lahar.evidence.records import Place, ProseRecord, Tally
from lahar.evidence.survey import Survey

_MOST_OF_A_CODE = 50
_LONGEST = 4000
_DIGITS = re.compile(r"\d+")


class Quotes:
    """An error that repeats for hours is kept twice: as it first and last appeared."""

    def __init__(self, survey: Survey, stage: Callable[[Line], None], observe: Callable[[Observation], None]) -> None:
        self._survey, self._stage, self._observe = survey, stage, observe
        self._statements = ReleaseStatements()
        self._repeats: dict[tuple[str, ...], Line | None] = {}
        self._counts: Counter[str] = Counter()
        self._nodes: list[Resources] = []

    def read(self, record: ProseRecord, tally: Tally) -> None:
        if not self.understands(record.place, record.text, tally, is_counted=bool(record.doubt)) and record.doubt:
            tally.leave_out(record.place, record.doubt, record.text)

    def understands(self, place: Place, text: str, tally: Tally, *, is_counted: bool = True) -> bool:
        """Of text that is no log line. Sentences make the file a ticket, and are passed over in silence."""
        text = " ".join(text[:_LONGEST].split())
        if room := None if self._survey.room else room_in(text):
            self._survey.room = room, str(place)
        elif len(self._nodes) < MOST_NODES and (node := node_in(text)):
            room = self._with_node(node, place)
        if clue := self._statements.clue_in(text, place.line):
            self._survey.clues.setdefault(clue, str(place))
        if error := error_in(text):
            self.note_undated(place, error)
        elif refusal := refusal_in(text):
            self._observe(quoted_notice(refusal, str(place)))
        elif is_counted and (clue or room or (is_prose(text) and (tally.is_ticket or not text[0].islower()))):
            tally.is_ticket = True
            if not self._survey.wait_told_at and tells_of_a_wait(text):
                self._survey.wait_told_at = str(place)
            self._survey.speaks_of_eviction |= speaks_of_eviction(text)
            tally.ignored += 1
            return True
        else:
            return False
        tally.saw("quotes")
        tally.used += 1
        return True

    def _with_node(self, size: Resources, place: Place) -> Room:
        """Rows of nodes override a sentence. Nodes of several sizes count as one of their sum."""
        self._nodes.append(size)
        is_alike = all(each == size for each in self._nodes)
        room = Room(nodes=len(self._nodes), each=size) if is_alike else Room(each=total(self._nodes))
        self._survey.room = room, str(place)
        return room

    def note(self, line: Line, error: QuotedError, logged_at: str = "") -> None:
        """`logged_at` is the place in Volcano's source, which is all that tells one unknown error from another."""
        is_known = error.code != "other"
        key = (error.code, error.object_name, _DIGITS.sub("", error.message)) if is_known else (logged_at,)
        line, is_dated = line._replace(form="error", values=(error,)), bool(line.local or line.wrapper_time)
        self._survey.rejects_config |= error.code == "config-rejected"
        if key in self._repeats:
            self._repeats[key] = line if is_known and is_dated else self._repeats[key]
        elif self._counts[error.code] < _MOST_OF_A_CODE:
            self._counts[error.code] += 1
            self._repeats[key] = None
            if is_dated:
                self._stage(line)
            else:
                event = ErrorReported(occurred_at=EPOCH, precision="assumed", sources=(line.source,), **error._asdict())
                self._observe(about_scheduler(event, "notice"))

    def note_undated(self, place: Place, error: QuotedError) -> None:
        self.note(Line("", None, None, "", (), "", str(place), None), error)

    def finish(self) -> None:
        for line in filter(None, self._repeats.values()):
            self._stage(line)
