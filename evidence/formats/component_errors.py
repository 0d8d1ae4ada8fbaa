"""The errors of Volcano's components, of the API server and of kubelets, wherever they are quoted."""

import re
from typing import NamedTuple

from lahar.domain.events.volcano import ErrorCode
from lahar.domain.identity import Kind
from lahar.evidence.formats.failures import without_secrets

_WEBHOOK = r'failed calling (?:admission )?webhook "[\w.-]*volcano\.sh"'
_OURS = r"\w+\.(?:scheduling|batch|topology|bus)\.volcano\.sh"
_AMOUNTS = r"[\w./-]+=[\w.]*\w(?:,[\w./-]+=[\w.]*\w)*"
_WATCH = r"[Ff]ailed to (?:list|watch) \*[\w.]+: "
_FORMS: dict[ErrorCode, str] = {
    "config-rejected": r"(?:Scheduler config .*)?is invalid: (?:failed to find Action +\S*|proportion and drf [\w ]+)"
    r"|[Ss]cheduler config .*is invalid: yaml: [\w :'-]*|Failed to read the [Ss]cheduler config in '[^']*'"
    r"|failed to find Action +\w+(?![\w,])",
    "plugin-unknown": r"Failed to get plugin [\w-]+",
    "queue-tree": r"Failed to check queue's hierarchical structure, error: [\w <>'.-]+"
    r"|(?:cycle detected in queue hierarchy for|the queue \S+ has invalid parent) queue [\w.-]+",
    "queue-not-leaf": r"The Queue <\S+> of Job <\S+> is not leaf queue",
    "webhook-certificate": rf"{_WEBHOOK}.*?x509: [\w ]+",
    "webhook-down": rf'{_WEBHOOK}.*?(?:connection refused|no endpoints available|service "[\w-]+" not found)',
    "webhook-unreachable": rf"{_WEBHOOK}(?:.*?(?:deadline exceeded|[Tt]imeout exceeded|i/o timeout|no route to host))?",
    "webhook-denied": r'admission webhook "[\w.-]*volcano\.sh" denied the request:[^\n]*',
    "quota-exceeded": rf"exceeded quota: [\w.-]+(?:, requested: {_AMOUNTS}, used: {_AMOUNTS}, limited: {_AMOUNTS})?",
    "quota-unmet": r"failed quota: [\w.-]+: must specify [\w.,/-]*\w",
    "status-invalid": rf'{_OURS} "[\w.-]+" is invalid: \[?status[\w.\[\]/-]*: \w+ value',
    "create-refused": r"(?:Failed to (?:create|process on) (?:pod|PVC|(?:normal )?PodGroup|job)|Error creating|"
    r'Execute plugin when job \w+ failed).*?(?:is (?:forbidden|invalid): [^\n]*|" denied the request)',
    "api-missing": rf"{_WATCH}the server could not find the requested resource(?: \(get [\w.]+\))?"
    r'|no matches for kind "\w+" in version "[\w.]*volcano\.sh/\w+"',
    "api-forbidden": r'User "[\w:-]*volcano[\w:-]*" cannot \w+ resource "[\w/]+"(?: in API group "[\w.]*")?'
    r'|User "[\w:-]+" cannot \w+ resource "[\w/]+" in API group "[\w.]*volcano\.sh"',
    "kubelet-no-room": r"Node didn'{1,2}t have enough resource: [\w./-]+, requested: \d+, used: \d+, capacity: \d+"
    r"|^OutOf[a-z][\w./-]*$",
    "kubelet-device": r"Allocate failed due to [^\n]*?(?:, which is unexpected|$)|^UnexpectedAdmissionError$",
    "gang-veto": r"Can not preempt task <\S+> because job \S+ ready num\(\d+\) <= MinAvailable\(\d+\)",
    "share-veto": r"Queue <\S+> can ?not reclaim(?: by preempt others when considering| for) task <\S+>",
    "priority-veto": r"Can not preempt task <\S+> ?because preemptee \w+ has greater or equal \w+ priority [\w ()-]+",
}
"""The first that matches decides. Each ends where the error does, since what follows may be anybody's text."""

_PATTERNS = {code: re.compile(form) for code, form in _FORMS.items()}
_SIGN = re.compile(
    r"[Ff]ail|invalid|denied|quota|forbidden|enough resource|queue|no matches|Can not pre|not reclaim|^OutOf|^Unexp"
)
_LEAD = re.compile(r'"?\bFailed to |Error creating|\bpods? "')
_GO_STATUS = re.compile(r'&errors\.StatusError\{.*?Message:"(.*?)(?:", Reason:.*|$)')
_VALUE = re.compile(r"(?<=Invalid value)(?:.*?(: must be no more than \d+ characters))?.*|(?:\{|map\[).*")
_CONFIG_TEXT = re.compile(r"(?<=cheduler config ).+(?=is invalid: )")
_SUBJECTS: tuple[tuple[Kind, re.Pattern[str]], ...] = (
    ("podgroup", re.compile(r"of Job <(\S+)> is not leaf")),
    ("pod", re.compile(r"Can not preempt task <(\S+)>")),
    ("vcjob", re.compile(r"(?:for|of) Job <?([\w./-]*\w)")),
    ("queue", re.compile(r'(?:status of Queue |^Queue <|child queue <|Queue\.scheduling\.volcano\.sh ")([\w.-]*\w)')),
    ("pod", re.compile(r'(?:[Pp]ods? "|[Pp]od <)([\w./-]+)')),
)
_VOLCANO_FILE = re.compile(
    r"(?:\w+_controller\w*|\w+_info|allocate|backfill|enqueue|preempt|reclaim|capacity|proportion|deviceshare|session"
    r"|statement|event_handlers|admit_\w+|validate_\w+)\.go"
)
_LONGEST_LINE = 4000
_LONGEST = 500


class QuotedError(NamedTuple):
    code: ErrorCode
    message: str
    about: Kind | None = None
    object_name: str = ""


def error_in(text: str, file: str = "") -> QuotedError | None:
    """`file` is the source file of a line that was logged as an error. Any error of Volcano's own files is kept."""
    text = text[:_LONGEST_LINE]
    if _SIGN.search(text):
        text = _GO_STATUS.sub(r"\1", re.sub(r'\\+"', '"', text))
        for code, pattern in _PATTERNS.items():
            if found := pattern.search(text):
                lead = _LEAD.search(text, 0, found.start()) or found
                return _quoted(code, text[lead.start() : found.end()])
    return _quoted("other", text) if _VOLCANO_FILE.fullmatch(file) else None


def _quoted(code: ErrorCode, text: str) -> QuotedError:
    message = without_secrets(_VALUE.sub(r"\1", _CONFIG_TEXT.sub("", text)))
    message = " ".join(re.sub(r'(?<!volcano\.sh)(" denied the request).*', r"\1", message).split())[:_LONGEST]
    named = ((kind, found[1]) for kind, pattern in _SUBJECTS if (found := pattern.search(message)))
    return QuotedError(code, message, *next(named, (None, "")))
