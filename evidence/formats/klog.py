"""Volcano's scheduler log, line by line. `klog_cycles` then reads the lines in order."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from lahar.domain.instants import SECOND
from lahar.domain.policy import ACTIONS
from lahar.evidence.formats.component_errors import error_in
from lahar.evidence.formats.klog_crashes import frames_of, is_schedulers_crash, other_crash
from lahar.evidence.formats.klog_lines import Line, LocalTime
from lahar.evidence.formats.klog_refusals import NODE_REFUSAL, among_nodes, refusal_line
from lahar.evidence.formats.quotes import Quotes
from lahar.evidence.observations import Observation
from lahar.evidence.records import KlogRecord, Tally
from lahar.evidence.releases import FORMS, Clue
from lahar.evidence.survey import Survey

_HEADER = re.compile(
    r"([IWEF])(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])\s+([01][0-9]|2[0-3]):([0-5][0-9]):([0-5][0-9])(?:\.([0-9]{1,9}))?"
    r"\s+(?:[0-9]+\s+)?(\S+?):[0-9]+\]\s*"
)
_NAME = r"([^\s<>/,]+/[^\s<>/,]+)"
_FORMS = {
    "open": r"Open Session (\S+) with",
    "turn": rf'"?Try to allocate resource(?:" queue="[^"]*" job="([^\s"]+)"| to \d+ tasks of Job <{_NAME}>)?',
    "consider": rf"Considering Task <{_NAME}> on Node <([^\s<>]+)>",
    "preempt": rf"Try to preempt Task <{_NAME}> for Tasks? <{_NAME}>",
    "reclaim": rf"Try to reclaim Task <{_NAME}> for Tasks? <{_NAME}>",
    "unreclaim": rf"Failed to (?:reclaim|preempt) Task <{_NAME}> for",
    "pipelined": rf"After pipelined Task(?: <{_NAME}> to Node <([^\s<>]+)>)?",
    "tried": rf"Preempted <[^<>]*> for Task <{_NAME}>",
    "exhausted": rf"No preemptor task in job <{_NAME}>",
    "commit": r"Committing operations",
    "discard": r"Discarding operations",
    "place": rf"Binding Task <{_NAME}> to node <([^\s<>]+)>",
    "allocated": rf"After allocated Task <{_NAME}> to Node <([^\s<>]+)>",
    "unbound": rf"Failed to bind pod <{_NAME}>(?: to node ([\w.-]+))?",
    "evict": rf"Evicting pod {_NAME}, because of (\w+)",
    "spare": rf"Failed to (?:evict pod <{_NAME}>|update pod <{_NAME}> status)",
    "added": rf"Added pod <{_NAME}> into cache",
    "deleted": rf"Deleted pod <{_NAME}> from cache",
    "group-call": r"Error while updating PodGroup with error: (.*)",
    "group-update": rf"Failed to update job <{_NAME}>: (.*)",
    "queue-call": r"error occurred in updating Queue <([^\s<>/]+)>: (.*)",
    "queue-update": r"failed to update queue <([^\s<>/]+)> status: (.*)",
    "refusal": r"(Operation cannot be fulfilled on (?:podgroups|queues)\.scheduling\..*)",
    "panic": r"((?:\"?Observed a panic|panic: |fatal error: ).*)",
}
_PATTERNS = {form: re.compile(pattern) for form, pattern in _FORMS.items()}
_REFUSAL = re.compile(f"(?P<refusal>{_FORMS['refusal']})")
_MESSAGE = re.compile("|".join(f"(?P<{form.replace('-', '_')}>{pattern})" for form, pattern in _FORMS.items()))

_WORDINGS = {
    r"Try to allocate resource to Jobs in Namespace": (None, "1.7"),
    # Builds from between 1.7.0 and 1.8.0 have this one, and still decide as 1.7 does.
    r"Try to allocate resource to Jobs in Queue": ("1.7.1", "1.13"),
    r"\"Try to allocate resource\"": ("1.14", None),
    r"There are <\d+> Jobs, <\d+> Queues and <\d+> Nodes in total": (None, "1.11"),
    r"\"SnapShot for scheduling": ("1.12", None),
    r"Open Session .* HyperNodesReadyToSchedule": ("1.14", None),
    r"Predicates failed: ": ("1.8.2", None),
    r"Predicates failed for task <\S+> on node <\S+>: ": (None, "1.8.1"),
    r"Preemptor <\S+> failed to preempt Task": ("1.10", None),
    r"Updating pod nominatedNodeName": ("1.9.1", None),
    r"Failed to find Action \S*, ignore it": ("1.12", "1.13"),
    r"Reclaimed <.*availableResources": ("1.14", None),
}
"""Messages that only some releases have, each with the first and the last of them."""
_WORDING = re.compile("|".join(f"({pattern})" for pattern in _WORDINGS))
_CLUES = [Clue(earliest, latest, FORMS) for earliest, latest in _WORDINGS.values()]
_RUNTIME = re.compile(
    r"goroutine \d+ \[|\S+\.go:\d+|\d{4}/\d\d/\d\d \d\d:\d\d:\d\d |created by |\[signal |[\w./*()-]+\(.*\)$"
    r"|(?:finished without leader elect|lost lease)$"
)
_LOADED = re.compile(r"(?:Successfully loaded|Finished loading) [Ss]cheduler conf.*?actions[:=] ?\[([^\]]*)\]")
_FAILURES = ("Failed to ", "Error ", "Event(")
"""Controllers log some errors as information."""
_LOADING = "Successfully loaded Scheduler conf as follows"
_SETTING = re.compile(r" (\s+\S.*|- .*|[\"']?[a-z][\w.]*[\"']?:(?: .*)?)$")
_LONGEST_FOLDED = 400
_ESCAPES = {
    **dict.fromkeys(("&lt;", "\\<", "\\u003c"), "<"),
    **dict.fromkeys(("&gt;", "\\>", "\\u003e"), ">"),
    **dict.fromkeys(("&quot;", "&#34;", '\\"', "\u201c", "\u201d"), '"'),
}
_ESCAPED = re.compile("|".join(map(re.escape, _ESCAPES)))
_SUFFIXES = re.compile(r"(\.(log|txt|jsonl?|out|gz|zst|previous|[0-9-]+)){1,8}$", re.IGNORECASE)


def _local_time(header: re.Match[str]) -> LocalTime:
    _, month, day, hours, minutes, seconds, fraction, _ = header.groups("")
    clock = (int(hours) * 3600 + int(minutes) * 60 + int(seconds)) * SECOND + int(fraction[:6].ljust(6, "0"))
    return LocalTime(int(month), int(day), clock)


def _is_update(severity: str, file: str) -> bool:
    """Whether the scheduler reports a failed write here, in words that a release or a ticket may have changed."""
    return severity == "E" and file in ("job_updater.go", "cache.go", "session.go")


def _as_logged(line: str) -> str:
    """Undoes what HTML, Markdown, JSON and word processors do to brackets and quotes."""
    if "&" in line or "\\" in line or not line.isascii():
        return _ESCAPED.sub(lambda found: _ESCAPES[found[0]], line)
    return line


@dataclass(slots=True)
class _Filtering:
    """The lines that try one pod on node after node, and how many refused it for each reason."""

    first: Line
    pod: str
    reasons: Counter[str]
    last: tuple[KlogRecord, re.Match[str]] | None = None


class KlogReader:
    """Reads one file."""

    def __init__(self, survey: Survey, stage: Callable[[Line], None], observe: Callable[[Observation], None]) -> None:
        self._survey, self._stage_next = survey, stage
        self._filtered: _Filtering | None = None
        self.quotes = Quotes(survey, stage, observe)
        self._local: LocalTime | None = None
        self._extremes: dict[int, tuple[Line, Line]] = {}
        self._schedulers: set[str | None] = set()
        """The pods with a line that is the scheduler's. kubectl, the controllers and the API server write klog too."""
        self._unmatched: tuple[KlogRecord, re.Match[str], list[str]] | None = None
        """The last record and its readings so far, if it may be the start of a folded line."""

    def read(self, record: KlogRecord, tally: Tally) -> None:
        first_line = _as_logged(record.text.partition("\n")[0])
        if header := _HEADER.match(first_line):
            self._read_record(record, header, first_line[header.end() :], tally)
        elif self._completes(first_line) or self._read_refusal(record, first_line.strip("` "), ""):
            tally.used += 1
        elif match := _MESSAGE.search(first_line[:4000]):
            self._unmatched = None
            if match.lastgroup == "panic" and self._sets_crash_aside(record, match[0], tally):
                return
            # Without a header it follows the last line that had one, as a panic does.
            self._stage(self._line(record, None if record.wrapper_time else self._local, match, ""))
            tally.saw("klog")
            tally.used += 1
        elif (self._local and _RUNTIME.match(first_line.strip())) or " maxprocs: " in first_line:
            tally.ignored += 1
        elif not self.quotes.understands(record.place, _as_logged(record.text), tally):
            tally.leave_out(record.place, "not a form that Lahar knows", first_line)

    def date_by(self, record: KlogRecord, observation: Observation) -> None:
        """Stage an object from a dump of the cache, to take the time of the record that showed it."""
        header = _HEADER.match(record.text)
        line = self._line(record, header and _local_time(header), None, "")
        self._schedulers.add(record.pod)
        self._stage(line._replace(form="cached", values=(observation,)))

    def finish(self) -> None:
        """The first and last lines show how far the log reaches, whatever they say."""
        self._stage_filtered()
        for pair in self._extremes.values() if self._schedulers else ():
            for line in pair:
                self._stage(line)
        self.quotes.finish()

    def _read_record(self, record: KlogRecord, header: re.Match[str], message: str, tally: Tally) -> None:
        severity, file = header[1], header[8]
        self._unmatched = None
        if self._filtered and self._goes_on_filtering(record, header, message):
            tally.used += 1
            return
        local = self._local = _local_time(header)
        self._note_reach(record, local)
        if file == "scheduler.go" and self._read_setting(record, header):
            tally.used += 1
            return
        if "  " in message:
            message = " ".join(message.split())
        if wording := _WORDING.match(message):
            self._survey.clues.setdefault(_CLUES[(wording.lastindex or 1) - 1], str(record.place))
        match = _MESSAGE.match(message) or (_REFUSAL.search(message) if _is_update(severity, file) else None)
        is_crash = match.lastgroup == "panic" if match else severity == "F"
        if is_crash and self._sets_crash_aside(record, message, tally):
            return
        if loaded := _LOADED.match(message):
            self._survey.loaded_actions = tuple(action for action in loaded[1].split() if action in ACTIONS)
        elif match:
            self._stage_message(record, header, match)
        elif severity == "F":
            self._stage(self._line(record, local, None, file)._replace(form="panic", values=(message,)))
        elif self._read_refusal(record, message, file):
            self._schedulers.add(record.pod)
        elif (severity != "I" or tally.is_ticket or message.startswith(_FAILURES)) and (
            error := error_in(message, file if severity == "E" else "")
        ):
            self.quotes.note(self._line(record, local, None, ""), error, header[0].split()[-1])
            tally.used += 1
            return
        elif not wording:
            self._unmatched = record, header, [message]
            # A row that begins with a space was taken for part of the record.
            if not any(self._completes(row.strip()) for row in record.text.split("\n", 4)[1:4]):
                tally.ignored += 1
                return
        if severity != "F":
            self._schedulers.add(record.pod)
        tally.used += 1

    def _read_refusal(self, record: KlogRecord, message: str, file: str) -> bool:
        if refusal := NODE_REFUSAL.match(message):
            pod = refusal[1] or refusal[2] or ""
            if self._filtered is None or self._filtered.pod != pod:
                self._stage_filtered()
                self._filtered = _Filtering(self._line(record, self._local, None, file), pod, Counter())
            self._filtered.reasons[refusal[3]] += 1
        elif reason := refusal_line(message, file):
            self._stage(self._line(record, self._local, None, file)._replace(form="passed-over", values=reason))
        return bool(refusal or reason)

    def _goes_on_filtering(self, record: KlogRecord, header: re.Match[str], message: str) -> bool:
        """A line for each pod and node is most of a log, so a pod's are staged as one, and only the last is dated."""
        run, refusal = self._filtered, NODE_REFUSAL.match(message)
        if run is None or refusal is None or run.pod != (refusal[1] or refusal[2] or "") or "  " in message:
            return False
        run.reasons[refusal[3]] += 1
        run.last = record, header
        return True

    def _stage_filtered(self) -> None:
        run, self._filtered = self._filtered, None
        if run:
            if run.last:
                self._note_reach(run.last[0], _local_time(run.last[1]))
            self._stage_next(run.first._replace(form="passed-over", values=("pod", run.pod, among_nodes(run.reasons))))

    def _stage(self, line: Line) -> None:
        self._stage_filtered()
        self._stage_next(line)

    def _sets_crash_aside(self, record: KlogRecord, message: str, tally: Tally) -> bool:
        if is_schedulers_crash(record, follows_its_lines=record.pod in self._schedulers):
            return False
        if error := other_crash(record, message) or error_in(message):
            self.quotes.note(self._line(record, self._local, None, ""), error)
            tally.used += 1
            return True
        tally.ignored += 1
        tally.note("a panic or fatal error is left out, since nothing ties it to Volcano's scheduler")
        return True

    def _stage_message(self, record: KlogRecord, header: re.Match[str], match: re.Match[str]) -> None:
        line = self._line(record, self._local, match, header[8])
        # Up to 1.12 reclaim logs at error level, and evicts at once.
        self._stage(line._replace(form="reclaim-now") if line.form == "reclaim" and header[1] == "E" else line)

    def _completes(self, rest: str) -> bool:
        """A line is unfolded, at a space or within a word, only where that makes a message of it."""
        if self._unmatched is None or _MESSAGE.match(rest):
            return False
        record, header, starts = self._unmatched
        readings = [start + joint + rest for start in starts for joint in (" ", "")]
        match = next(filter(None, map(_MESSAGE.match, readings)), None)
        may_go_on = match is None and len(readings) < 8 and len(readings[0]) < _LONGEST_FOLDED
        self._unmatched = (record, header, readings) if may_go_on else None
        if match:
            self._stage_message(record, header, match)
            self._schedulers.add(record.pod)
        return match is not None

    def _read_setting(self, record: KlogRecord, header: re.Match[str]) -> bool:
        message = header.string[len(header[0].rstrip()) :]
        setting = _SETTING.match(message)
        if setting or _LOADING in message:
            line = self._line(record, self._local, None, header[8])
            self._stage(
                line._replace(form="setting", values=setting.groups()) if setting else line._replace(form="loading")
            )
            self._survey.logs_config = True
        return bool(setting) or _LOADING in message

    def _note_reach(self, record: KlogRecord, local: LocalTime) -> None:
        known = self._extremes.get(local.month)
        if known is None:
            self._extremes[local.month] = (self._line(record, local, None, ""),) * 2
        elif local > (known[1].local or local):
            self._extremes[local.month] = known[0], known[1]._replace(local=local, wrapper_time=record.wrapper_time)
        elif local < (known[0].local or local):
            self._extremes[local.month] = known[0]._replace(local=local, wrapper_time=record.wrapper_time), known[1]

    def _line(self, record: KlogRecord, local: LocalTime | None, match: re.Match[str] | None, file: str) -> Line:
        form = "reach"
        values: tuple[str, ...] = ()
        if match:
            form, first = str(match.lastgroup).replace("_", "-"), match.lastindex or 0
            values = match.groups("")[first : first + _PATTERNS[form].groups]
            if form == "panic":
                values += frames_of(record)
        replica = record.pod or _SUFFIXES.sub("", record.place.file)
        actor = replica if record.pod or "sched" in replica else None
        return Line(replica, local, record.wrapper_time, form, values, file, str(record.place), actor)
