"""Whose a panic or a fatal error is. Tickets also quote those of controllers, compilers and the jobs themselves."""

import re

from lahar.evidence.formats.component_errors import QuotedError
from lahar.evidence.formats.failures import without_secrets
from lahar.evidence.records import KlogRecord

_OWN = re.compile(r"/(?:pkg|cmd)/scheduler\b|/cmd/kube-batch\b|resource is not sufficient to do operation")
_FOREIGN = re.compile(r"/(?:pkg|cmd)/(?:controller|webhook|agent|descheduler)|\.(?:c|cc|cpp|cu|h):\d+")
_GO_ERROR = re.compile(r'(?<=panic: )&errors\.errorString\{s:"([^"]*)"\}.*')
_LINKED = re.compile(r"k8s\.io/|volcano\.sh/")
_FRAME = re.compile(r"volcano\.sh/volcano/(?:pkg|cmd)/[\w/-]*?([\w-]+)\.(?:\(\*?\w+\)\.)?(\w+)(?:\.func[\d.]+)?\(")
_COMPONENT = re.compile(r"volcano\.sh/volcano/pkg/(controller|webhook)s/")
_MOST_FRAMES = 8


def frames_of(record: KlogRecord) -> tuple[str, ...]:
    frames = (f"{package}.{function}" for package, function in _FRAME.findall(record.text))
    return tuple(dict.fromkeys(frames))[:_MOST_FRAMES]


def other_crash(record: KlogRecord, message: str) -> QuotedError | None:
    """Of Volcano's controller or webhook."""
    if (component := _COMPONENT.search(record.text)) is None:
        return None
    place = "".join(f" in {frame}" for frame in frames_of(record)[:1])
    return QuotedError("component-crashed", f"{component[1]}{place}: {crash_message(message)}")


def crash_message(message: str) -> str:
    return without_secrets(_GO_ERROR.sub(r"\1", message.partition(" stacktrace=")[0]))[:300]


def is_schedulers_crash(record: KlogRecord, *, follows_its_lines: bool) -> bool:
    """By its stack, else by the log that it is in."""
    if _OWN.search(record.text):
        return True
    has_stack = "\ngoroutine " in record.text
    if _FOREIGN.search(record.text) or (has_stack and not _LINKED.search(record.text)):
        return False
    return follows_its_lines or "sched" in (record.pod or record.place.file)
