"""The time and the pod that a wrapper names, whether it is a prefix or a JSON object."""

import re
from typing import Any

from lahar.domain.instants import SECOND, Instant, parse_instant
from lahar.evidence.intake.found import Origin

TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
ZONED_TIME = TIME + r"(?:Z| ?[+-]\d\d:?\d\d)"

_ZONED_TIME = re.compile(ZONED_TIME)
_UTC_TIME = re.compile(rf"({TIME})(?: UTC)?")
_UNIX_TIME = re.compile(r"(\d{10})(?:\.?(\d{0,9})|(\d{3})\.(\d{1,9}))")
_POD_IN_PREFIX = re.compile(
    r"""\bpod(?:_?name)?(?:/|="?)([a-z0-9][\w.-]*)"""
    r"""|(?<![\w.-])(?=[a-z0-9-]{0,60}(?:sched|volcano))([a-z][a-z0-9-]{0,240}-(?:[a-z0-9]{5}|\d{1,3}))"""
    r"""(?=[\s\]/_|:]|\.log|$)"""
)
_KUBELET_PATH = re.compile(
    r"(?:^|/)(?:[a-z0-9-]+_([a-z0-9.-]+)_[0-9a-f-]{32,36}/[a-z0-9-]+/\d+"
    r"|([a-z0-9.-]+)_[a-z0-9-]+_[a-z0-9-]+-[0-9a-f]{64})\.log[^/]*$"
)
# In order of how near to the writer each was stamped.
_TIME_KEYS = (
    "time", "ts", "_source_realtime_timestamp", "__realtime_timestamp", "timestamp", "@timestamp", "tsns", "date",
    "_time", "timegenerated",
)  # fmt: skip
ALWAYS_UTC = ("@timestamp", "timegenerated")
_POD_KEYS = (
    "pod_name", "podname", "pod", "k8s.pod.name", "k8s_pod_name", "kubernetes.pod_name", "kubernetes.pod.name",
    "resource.labels.pod_name",
)  # fmt: skip
_LABEL_KEYS = ("kubernetes", "labels", "stream", "resource", "fields", "pod", "attributes", "resources")


def instant_of(value: Any, *, utc: bool = False) -> Instant | None:
    """From RFC 3339 or from a Unix time in any unit. A time with no zone is of no use unless it is known to be UTC."""
    if not isinstance(value, str | int | float):
        return None
    text = str(value)
    if unix := _UNIX_TIME.fullmatch(text):
        seconds, *fraction = unix.groups("")
        return int(seconds) * SECOND + int("".join(fraction)[:6].ljust(6, "0"))
    if (bare := _UTC_TIME.fullmatch(text)) and (utc or text.endswith("UTC")):
        text = bare[1] + "Z"
    try:
        return parse_instant(text.replace(" +", "+").replace(" -", "-"))
    except (ValueError, OverflowError):
        return None


def origin_of_prefix(prefix: str) -> Origin:
    times, pod = _ZONED_TIME.findall(prefix), _POD_IN_PREFIX.findall(prefix)
    named = next((labelled for labelled, _ in pod if labelled), pod[0][1] if pod else None)
    return Origin(instant_of(times[-1]) if times else None, named)


def pod_of_path(path: str) -> str | None:
    """Under /var/log/pods every replica's log is called 0.log, and only its folder tells whose it is."""
    found = _KUBELET_PATH.search(path)
    return found and (found[1] or found[2])


def origin_of_wrapper(wrapper: dict[str, Any]) -> Origin:
    members = {key.lower(): value for key, value in wrapper.items()}
    times = (instant_of(members[key], utc=key in ALWAYS_UTC) for key in _TIME_KEYS if key in members)
    return Origin(next(filter(None, times), None), _pod(members))


def _pod(members: dict[str, Any], depth: int = 0) -> str | None:
    for key in _POD_KEYS:
        if isinstance(name := members.get(key), str) and name:
            return name
        if isinstance(name, dict) and isinstance(name.get("name"), str):
            return str(name["name"])
    for key in _LABEL_KEYS if depth < 2 else ():
        if isinstance(labels := members.get(key), dict) and (name := _pod(labels, depth + 1)):
            return name
    return None
