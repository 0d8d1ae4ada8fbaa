"""What a ticket's own sentences give: Volcano's release, the messages that they quote, and the complaint."""

import re

from lahar.domain.messages import meaning_of
from lahar.evidence.releases import MENTION, TICKET, Clue

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NUMBER = r"[vV]?([01]\.\d{1,2}(?:\.\d{1,2})?)(?!\.?\d)"
_VOLCANO = r"(?<![\w-])volcano(?:[ -]scheduler)?"
_QUESTION = rf"(?:{_VOLCANO}[ -]*(?:version|的?版本号?)|version of volcano(?: are you using)?)"
_STATED = re.compile(rf"{_QUESTION}(?:\W|is|是|为){{0,10}}?(?:volcano\W)?{_NUMBER}", re.IGNORECASE | re.ASCII)
_ASKED = re.compile(rf"(?:{_QUESTION}|^\W*(?:version|版本))\W*$", re.IGNORECASE | re.ASCII)
_ANSWER = re.compile(rf"\W*(?:volcano\W+|release-)?{_NUMBER}", re.IGNORECASE)
_MENTIONED = re.compile(
    rf"(?:{_VOLCANO}(?:[ :(`*@-]+(?:from \S+ to |to )?|/(?:release-|tree/|blob/)?)"
    r"|\b(?:vc|volcano)-(?:scheduler|controller-manager|webhook-manager)(?:-\w+)?:"
    rf"|helm .*volcano.* --version[ =]){_NUMBER}(?: (?:to|->) {_NUMBER})?",
    re.IGNORECASE | re.ASCII,
)
_OF_ANOTHER = re.compile(r"\b(?:fix\w*|work\w*|fine|since|until|before|unlike|than)\W+(?:\w+ ){0,3}$", re.IGNORECASE)
_LINES_TO_ANSWER = 4
_BUILD = re.compile(
    r"\b(?:master|main|latest)\b[^.]{0,40}?"
    rf"(?:\b({'|'.join(_MONTHS)})[a-z]*\.?(?: \d\d?,?)? (20\d\d)|\b(20\d\d)[-/](\d\d))\b",
    re.IGNORECASE,
)
_FIRST_RELEASED = {
    "1.5": 202202, "1.6": 202206, "1.7": 202301, "1.8": 202308, "1.9": 202405, "1.10": 202409, "1.11": 202501,
    "1.12": 202505, "1.13": 202509, "1.14": 202601, "1.15": 202606,
}  # fmt: skip
"""As year and month, by the dates of Volcano's tags."""

_REFUSAL = re.compile(
    r"(?:\d+/\d+ tasks in gang unschedulable: |pod group is not ready, |(?:0/\d+|all) nodes are unavailable: "
    # Without "queue" or "requested", a quote may be of a queue's message or of a ResourceQuota's.
    r"|queue resource quota insufficient|resource quota insufficient, requested"
    r"|resource in cluster is overused)[ -!#-_a-~]*"
)
_NEXT_SENTENCE = re.compile(r"\. (?!Origin reason).*|'$")
_EVICTION = r"preempt|reclaim|evict|抢占|回收|驱逐"
_NOT = r"(?:\bnot|n't|\bcannot|\bnever|\bfail(?:s|ed)? to|\bunable to)"
_WAITS = re.compile(
    r"\b(?:stay|remain|keep|stuck|still|always|leaves|is|are|was|were)\w* (?:\w+ ){0,3}\W?(?:pending|inqueue)\b"
    rf"|{_NOT} (?:\w+ ){{0,2}}(?:scheduled|admitted|enqueued|start|{_EVICTION})"
    rf"|(?:{_EVICTION})\w* (?:\w+ )?(?:does ?|is ?|did ?)?{_NOT}"
    rf"|(?:一直|始终|处于).{{0,6}}(?:pending|inqueue|等待)|(?:无法|不能|没有|不会).{{0,4}}(?:调度|{_EVICTION})",
    re.IGNORECASE,
)
_NO_COMPLAINT = re.compile(
    r"\b(?:if|whether|will|would|should|must|could|might|no(?:thing|ne)?|expect\w*|want\w*|so that|sure)\b|如果|是否",
    re.IGNORECASE,
)
_SENTENCE = re.compile(
    r"[^\W\d_]{2}[,.:]? [^\W\d_]+[,.:]? [^\W\d_]{2}|[\u3040-\u9fff\uac00-\ud7af]{2}"
    r"|^(?:\*\*|/kind |!\[|\d\. |[-*] [A-Z]|[A-Z][\w' ]{2,40}[:\uff1a]$)"
)
_LOGGED = re.compile(r"<[\w./-]+>|\d\d:\d\d:\d\d|\.go:\d|\w=\S|[{}]|(?i:^\W*(?:error|fatal|failed)\b)")


class ReleaseStatements:
    """An issue template asks for the version in a heading, and the answer stands some lines below."""

    def __init__(self) -> None:
        self._asked_at: int | None = None

    def clue_in(self, text: str, line: int) -> Clue | None:
        is_awaited = self._asked_at is not None and 0 < line - self._asked_at <= _LINES_TO_ANSWER
        if stated := _STATED.search(text) or (_ANSWER.match(text) if is_awaited else None):
            self._asked_at = None
            return Clue(stated[1], stated[1], TICKET)
        if _ASKED.search(text):
            self._asked_at = line
        elif is_awaited:
            self._asked_at = None
        for found in _MENTIONED.finditer(text):
            if not _OF_ANOTHER.search(text[: found.start()][-60:]):
                return Clue(found[2] or found[1], found[2] or found[1], MENTION)
        return _around_build(text)


def _around_build(text: str) -> Clue | None:
    """A build from the main branch lies between the releases on either side of its date."""
    if not (build := _BUILD.search(text)) or not re.search(r"(?i)build|built|branch|image|volcano", text):
        return None
    month = int(build[2] or build[3]) * 100 + (_MONTHS.index(build[1].lower()) + 1 if build[1] else int(build[4]))
    before = [release for release, made in _FIRST_RELEASED.items() if made < month]
    after = [f"{release}.0" for release, made in _FIRST_RELEASED.items() if made > month]
    return Clue(before[-1] if before else None, after[0] if after else None, MENTION)


def refusal_in(text: str) -> str | None:
    """The message of a scheduling Event or condition, if it gives a reason."""
    found = _REFUSAL.search(text)
    message = _NEXT_SENTENCE.sub("", found[0].strip()) if found else ""
    return message if meaning_of(message) else None


def tells_of_a_wait(text: str) -> bool:
    """As a fact. A wish, a supposition or a quoted message tells of none."""
    clauses = re.split(r"[.;:,!。，] ?| (?:but|and) ", text) if is_prose(text) else ()  # noqa: RUF001
    return any((found := _WAITS.search(each)) and not _NO_COMPLAINT.search(each, 0, found.end()) for each in clauses)


def speaks_of_eviction(text: str) -> bool:
    return is_prose(text) and re.search(_EVICTION, text, re.IGNORECASE) is not None


def is_prose(text: str) -> bool:
    """Somebody's sentence, as against a piece of a log or of a document."""
    return _SENTENCE.search(text) is not None and _LOGGED.search(text) is None
