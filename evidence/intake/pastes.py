"""What surrounds evidence in a ticket or a terminal: fences, prompts, quotes and prefixes. None of it is ever run."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lahar.evidence.intake.cursor import Cursor
from lahar.evidence.intake.kinds import kind_called
from lahar.evidence.intake.klog import HEADER
from lahar.evidence.intake.prefixes import shape_of

FENCE = re.compile(
    r"\s*(?:`{3,}+|~{3,}+)(?:[\w +-]{0,20}$)?"
    r"|\s*(?:\{code(?::[^}]*)?\}|\{noformat\}|</?(?:details|pre|code)>|EOF|END)\s*$"
)
QUOTE = re.compile(r" {0,8}> ?")
KUBECTL_WARNING = re.compile(r"Warning: |[IWE]\d{4} [\d:. ]+(?:memcache|request|warnings|loader|gcp)\.go:")
"""What kubectl may print between a command and its output."""

_PROMPT = re.compile(
    r"\s*(?:\(\S+\) )?(?:\[[^\]\s]+@[^\]]*\] ?[$#%] ?|[\w.-]+@[\w.-]+[: ][^$#%]{0,200}[$#%](?: |$)|PS [^>]{0,200}> "
    r"|[A-Z]:\\[^>]{0,200}>|[$%❯➜] |\S{1,200} ?[$#] (?=\w)|(?=cat .{0,200}<<))"  # noqa: RUF001
)
_KUBECTL = re.compile(
    r"(?<![\w/-])(kubectl(?:\.exe)?|vcctl|oc|k|kc) +(?=-|get|describe|events|logs|apply|create|job|queue)"
)
_FLAGS_WITH_VALUES = ("-n", "--namespace", "-o", "--output", "-l", "--selector", "--context", "--kubeconfig", "-f")
_SELECTOR = re.compile(r" (?:-l|--selector|--field-selector)")
_PREFIXED_DOCUMENT = re.compile(r"([^#]{0,200}?[ \t])(?:apiVersion: \S+|actions: .*|\{)$")
_LEAD_IN = re.compile(r"[^#]{1,300}?(?<![\w\"'.-])(?=(?:apiVersion|kind): \S+$|actions: \S)")
_REJECTION = re.compile(r" is invalid: .*")
_KEY = re.compile(r"\s*[a-z]\w*:(?:\s|$)")
_ESCAPED_CONFIG = re.compile(r'\.conf"?\s*:\s*"(?:\\n|\s)*(actions:.{0,20000}?)"\s*(?:[,}]|\Z)', re.DOTALL)


class PastedCommand(NamedTuple):
    """What a pasted command says about the output that follows it."""

    kind: str | None = None
    name: str | None = None
    namespace: str | None = None
    is_filtered: bool = False
    """It picks objects by name, label or field, so a List that it prints is not whole."""


NO_COMMAND = PastedCommand()


def command_in(line: str) -> PastedCommand | None:
    """None unless the line is a shell prompt or a call of kubectl."""
    if len(line) > 2000:
        return None
    call = _KUBECTL.search(line)
    if call is None or len(line[: call.start()].split()) > 6:
        return NO_COMMAND if _PROMPT.match(line) else None
    words = iter(re.split(r"[|;&>`]", line[call.end() :])[0].split())
    arguments: list[str] = []
    namespace = None
    for word in words:
        flag, _, value = ("-n", "", word[2:]) if re.match(r"-n\w", word) else word.partition("=")
        if flag in _FLAGS_WITH_VALUES:
            value = value or next(words, "")
            namespace = value.strip("\"'") if flag in ("-n", "--namespace") else namespace
        elif not word.startswith("-"):
            arguments += word.split("/")
    if namespace and not re.fullmatch(r"[a-z0-9-]+", namespace):
        namespace = None
    if len(arguments) < 2 or arguments[0] not in ("get", "describe"):
        return PastedCommand(namespace=namespace)
    is_filtered = len(arguments) > 2 or _SELECTOR.search(line, call.end() - 1) is not None
    return PastedCommand(
        kind_called(arguments[1]), arguments[2] if len(arguments) == 3 else None, namespace, is_filtered
    )


def document_prefix(cursor: Cursor, line: str) -> re.Pattern[str] | None:
    """The shape of what stands before each line of a document, as in a CI log, `cat -n` or a shell's heredoc."""
    opening = _PREFIXED_DOCUMENT.match(line)
    if opening is None:
        return None
    shape = shape_of(opening[1])
    following = cursor.following(2)
    return shape if len(following) == 2 and all(map(shape.match, following)) else None


def lead_in(cursor: Cursor, line: str) -> int:
    """The length of the words or markup before a document that begins within the line, or 0."""
    found = _LEAD_IN.match(line)
    return found.end() if found and any(map(_KEY.match, cursor.following())) else 0


def without_prefix(cursor: Cursor, prefix: re.Pattern[str]) -> Iterator[str]:
    """The lines from the cursor on that have the prefix, and the blank ones among them."""
    while (line := cursor.peek()) is not None and ((found := prefix.match(line)) or not line.strip()):
        cursor.drop(line)
        yield (line[found.end() :] if found else "") + "\n"


def config_in_string(cursor: Cursor) -> str | None:
    """A scheduler config within the JSON at the cursor, although its quotes or line ends are not escaped."""
    cursor.fill(1 << 15)
    ahead = cursor.text[cursor.at : cursor.at + (1 << 15)].partition("```")[0]
    found = _ESCAPED_CONFIG.search(ahead.rstrip())
    if found is None or ahead.count("\n", 0, found.start()) > 20:
        return None
    cursor.advance(cursor.at + found.end())
    return found[1].replace("\\n", "\n").replace('\\"', '"')


def end_of_rejection(cursor: Cursor, line: str) -> str:
    """A scheduler that rejects a config prints all of it, then the reason. This skips to that, and gives it."""
    if "is invalid: " in line or not HEADER.match(line):
        return ""
    cursor.fill(1 << 15)
    ahead = cursor.text[cursor.at : cursor.at + (1 << 15)]
    reason, following = _REJECTION.search(ahead), HEADER.search(ahead)
    if reason is None or (following and following.start() < reason.start()):
        return ""
    cursor.advance(cursor.at + reason.end())
    return reason[0]
