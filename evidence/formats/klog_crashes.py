"""Whose a panic or a fatal error is. Tickets also quote those of controllers, compilers and the jobs themselves."""

import re

from lahar.evidence.records import KlogRecord

_OWN = re.compile(r"/(?:pkg|cmd)/scheduler\b|/cmd/kube-batch\b|resource is not sufficient to do operation")
_FOREIGN = re.compile(r"/(?:pkg|cmd)/(?:controller|webhook|agent|descheduler)|\.(?:c|cc|cpp|cu|h):\d+")
_LINKED = re.compile(r"k8s\.io/|volcano\.sh/")


def is_schedulers_crash(record: KlogRecord, *, follows_its_lines: bool) -> bool:
    """By its stack, else by the log that it is in."""
    if _OWN.search(record.text):
        return True
    has_stack = "\ngoroutine " in record.text
    if _FOREIGN.search(record.text) or (has_stack and not _LINKED.search(record.text)):
        return False
    return follows_its_lines or "sched" in (record.pod or record.place.file)
