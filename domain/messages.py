"""What Volcano's messages mean. To recognise another wording, add a row to `WORDINGS`."""

import re
from functools import lru_cache
from typing import NamedTuple

from lahar.domain.causes import CauseCode
from lahar.domain.resources import CPU, MEMORY, PODS
from lahar.domain.units import describe_amount

WORDINGS: tuple[tuple[CauseCode, str], ...] = (
    ("bind-refused", r"^failed to bind to node|^execute preBind for pod"),
    # Enqueue's Events, and the API server's answer to a controller.
    ("queue-capability", r"^queue resource quota insufficient"),
    ("admission", r"^resource in cluster is overused"),
    ("resource-quota", r"^resource quota insufficient|exceeded quota|failed quota"),
    # The scheduler's log.
    ("queue-closed", r"^Queue <\S+> current state"),
    ("queue-missing", r"^Failed to find Queue|^its queue \S+ is not found|of Job <\S+> does not exist"),
    ("queue-capability", r"^Queue <\S+>: realCapability|^job status is pending"),
    ("queue-share", r"^Queue <\S+>(?:: deserved| is overused)"),
    ("gang-incomplete", r"Not enough valid (?:tasks|pods|subGroups)"),
    ("victims-terminating", r"can possibly be assigned to \S+ once resource is released"),
    # Why nodes are unavailable. Some of these quote a claim's name, so they come before the shorter wordings.
    ("volume", r"persistent ?volume|\bpvc\b|ephemeral volume|plugin (?:Volume|NodeVolume)\w+ "),
    ("volume", r"volume node affinity|volume zone|max volume count|enough free storage|no available disk"),
    ("device", r"resource ?claim|allocate all claims|allocate devices|device class"),
    ("device", r"DeviceSharing|GpuShare|GpuNumber|enough gpu|ascend device|initialized with device"),
    ("topology", r"assigned by numa|hyperNodes are not ready"),
    ("nodegroup", r"node group|^(?:node )?not satisfy$"),
    ("topology-spread", r"topology spread"),
    ("pod-affinity", r"pod affinity(?! terms)|anti-affinity"),
    ("host-port", r"free ports"),
    ("node-resources", r"^Insufficient \S|resource fit failed|pod number exceeded|^Too many pods"),
    ("taint", r"had (?:untolerated )?taint|were unschedulable|were not ready"),
    ("node-selector", r"node affinity|node selector|requested node name|affinity terms conflict"),
)
"""The first row that matches a reason decides. When nodes are refused for several reasons, the earliest row leads."""

_ALSO: dict[str, tuple[CauseCode, ...]] = {
    "job status is pending": ("admission", "resource-quota"),
    ": realCapability": ("node-resources",),
    ": deserved": ("queue-capability", "node-resources"),
    "> is overused": ("queue-capability", "node-resources"),
}
"""The log does not say which gate kept a job out, nor whether a cap or the cluster's size set a queue's limit."""

_COMMON: tuple[CauseCode, ...] = (
    "topology-spread",
    "pod-affinity",
    "host-port",
    "node-resources",
    "taint",
    "node-selector",
)
"""Most clusters have some nodes that these rule out, so beside each other they do not say which one is the cause."""

_ROWS = [(code, re.compile(pattern, re.IGNORECASE)) for code, pattern in WORDINGS]
_RANKS = {code: rank for rank, code in enumerate(dict.fromkeys(code for code, _ in WORDINGS))}
_FIGURES = re.compile(r"\d+")
_AMOUNTS = re.compile(r"<(cpu \d[^<>]*)>")
_AMOUNT = re.compile(r"([\w./-]+) (\d{1,30})\.\d\d")
_NODES = re.compile(r"(?:0/\d+|all) nodes are (?:un)?available: (?P<reasons>.+?)(?:\.? preemption: .*)?$", re.DOTALL)
_NO_REASON = re.compile(r"Pod \S+ can possibly be assigned to \S+(?: once minAvailable|$)|Task \S+ with role spec")
"""These name a pod, whose name must not be taken for a reason."""
_COUNT = re.compile(r"(?:^|, )\d+ ")
_GANG = re.compile(r"(?:pod group|job) is not ready, (?P<counts>[\w ,]+)")
_LIVE = ("Pending", "Allocated", "Pipelined", "Binding", "Bound", "Running", "Succeeded")
_VOLUMES = "attachable-volumes-"
_LONGEST = 2000


class Meaning(NamedTuple):
    codes: tuple[CauseCode, ...]
    """The causes that the message allows, likeliest first."""
    words: str
    """The part of it that says so."""

    @property
    def rank(self) -> int:
        return _RANKS.get(self.codes[0], len(_RANKS))


@lru_cache(maxsize=4096)
def meaning_of(message: str) -> Meaning | None:
    """None for a message that gives no reason, such as "pod group is not ready"."""
    message = message[:_LONGEST]
    if nodes := _NODES.search(message):
        reasons = [reason.rstrip(".") for reason in _COUNT.split(nodes["reasons"]) if reason]
        return Meaning(_causes_among(reasons), nodes["reasons"].rstrip("."))
    if _NO_REASON.match(message):
        return None
    if code := _code_of(message):
        also = next((codes for words, codes in _ALSO.items() if words in message), ())
        return _with_figures((code, *also), message)
    if (gang := _GANG.search(message)) and _is_short_of_pods(gang["counts"]):
        return Meaning(("gang-incomplete",), gang[0])
    return None


def gist_of(message: str) -> str:
    """What stays the same while only the figures move, or the pod that is tried."""
    return _FIGURES.sub("", message.partition(" <cpu ")[0])


def shows_no_pods(message: str) -> bool:
    """Whether this is the gang's message for a group that has none."""
    gang = _GANG.search(message[:_LONGEST])
    return gang is not None and re.fullmatch(r"\d+ minAvailable", gang["counts"].strip()) is not None


def _with_figures(codes: tuple[CauseCode, ...], message: str) -> Meaning:
    """A queue's limit, what it holds and a request are each logged with every resource. Only those over it matter."""
    amounts = [{name: int(whole) for name, whole in _AMOUNT.findall(text)} for text in _AMOUNTS.findall(message)]
    limit, *needs = amounts or [{}]
    asked = [name for name, amount in (needs[-1] if needs else {}).items() if amount]
    over = [name for name in asked if sum(each.get(name, 0) for each in needs) > limit.get(name, 0)]
    if not over:
        return Meaning(codes, message)
    figures = (", ".join(_described(name, each.get(name, 0)) for name in over) for each in amounts)
    is_of_volumes = all(name.startswith(_VOLUMES) for name in over)
    return Meaning(("volume",) if is_of_volumes else codes, _AMOUNTS.sub(lambda _: f"<{next(figures)}>", message))


def _described(resource: str, logged: int) -> str:
    """Volcano logs memory, pods and a pod's volumes as they are, and all else in thousandths."""
    is_as_kept = resource in (CPU, MEMORY, PODS) or resource.startswith(_VOLUMES)
    return describe_amount(resource, logged if is_as_kept else logged / 1000)


def _code_of(reason: str) -> CauseCode | None:
    return next((code for code, pattern in _ROWS if pattern.search(reason)), None)


def _causes_among(reasons: list[str]) -> tuple[CauseCode, ...]:
    """A reason that no row knows may be a vendor's, and then it may well be the cause."""
    found = [_code_of(reason) for reason in reasons]
    codes = sorted({code for code in found if code}, key=_RANKS.__getitem__)
    if codes and codes[0] not in _COMMON:
        return (codes[0],)
    return ("unknown", *codes) if None in found or not codes else tuple(codes)


def _is_short_of_pods(histogram: str) -> bool:
    """No pods at all is normal until a job is admitted."""
    counts = {status: int(count) for count, status in re.findall(r"(\d{1,9}) (\w+)", histogram)}
    return 0 < sum(counts.get(status, 0) for status in _LIVE) < counts.get("minAvailable", 0)
