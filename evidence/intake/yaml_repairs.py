"""Undoes what pasting does to YAML, where there is only one way to undo it. Lines keep their numbers."""

import html
import re
from collections.abc import Iterator

_CUT = r"[ \t]*(?:- )?(?:[(<\[]?(?:\.{3,}|…+|。{3,}|(?:\. ){2,}\.)[)>\]]?|[<\[(](?:snip|omitted|truncated)[>\])])[ \t]*"
_CUT_LINE = re.compile(rf"^{_CUT}$", re.MULTILINE)
_CUT_VALUE = re.compile(rf"^[ \t]*[\w./-]+: [{{\[]?{_CUT}[}}\]]?$", re.MULTILINE)
_TYPOGRAPHY = str.maketrans({"“": '"', "”": '"', "‘": "'", "’": "'", "：": ": ", "，": ",", "\u3000": "  "})  # noqa: RUF001
_ESCAPED_VALUE = re.compile(r"[:-] +[\[{]?&(?:quot|apos|gt|#34|#39|#x22|#x27);")
_STRAY = re.compile(r"^( *)([\w./-]+:)([^\s#|>]{1,2})(?= *\n\1(?: +[\w./-]+:|- | +- ))", re.MULTILINE)
_LAST_APPLIED = re.compile(
    r"^ *\S+/last-applied-configuration: [|>]\n *\{(?:.*\n){0,200}?.*\}\}$(?=\n *[\w./-]+:(?: |$))", re.MULTILINE
)
_CONFIG_SECTIONS = ("actions", "tiers", "configurations", "metrics")
_TYPESET_VALUE = re.compile(r"^[ \t]*(?:- )?[\w./-]+(?:：|: +[“‘])|^\u3000", re.MULTILINE)  # noqa: RUF001


def is_cut_mark(line: str) -> bool:
    return _CUT_LINE.fullmatch(line) is not None


def has_cuts(text: str) -> bool:
    may_have = any(mark in text for mark in ("...", "…", "。。。", ". . .", "snip", "omitted", "truncated"))
    return may_have and bool(_CUT_LINE.search(text) or _CUT_VALUE.search(text))


def without_cuts(text: str) -> str:
    return _CUT_VALUE.sub("", _CUT_LINE.sub("", text))


def without_stray(text: str) -> tuple[str, int, str] | None:
    """For a slip of the finger after a key that opens a block: the text without it, its line, and what it was."""
    stray = _STRAY.search(text)
    if stray is None:
        return None
    cause = f"{stray[3]!r} after {stray[2]}, where nothing may stand"
    return text[: stray.start(3)] + text[stray.end(3) :], text.count("\n", 0, stray.start()) + 1, cause


def repairs(text: str) -> Iterator[str]:
    """The text, and then what it may have been, most likely first."""
    is_escaped = "&" in text and _ESCAPED_VALUE.search(text) is not None
    # Where some quotes are bare, the escapes may be what a string really holds.
    if is_escaped and '"' not in text:
        text, is_escaped = html.unescape(text), False
    if not text.isascii() and _TYPESET_VALUE.search(text):
        text = "\n".join(
            line.translate(_TYPOGRAPHY) if _TYPESET_VALUE.match(line) else line for line in text.split("\n")
        )
    if text.startswith(_CONFIG_SECTIONS) and not re.search(r"^[ \t]+\S", text, re.MULTILINE):
        yield _indented_config(text)
    yield text
    if is_escaped:
        yield html.unescape(text)
    if "last-applied-configuration" in text:
        # A terminal wraps this long line, and Lahar never reads it.
        yield _LAST_APPLIED.sub(lambda found: "\n" * found[0].count("\n"), text)
    # A selection that began at the first word leaves only the first line without its indentation.
    first, _, rest = text.partition("\n")
    if margin := min((len(line) - len(line.lstrip(" ")) for line in rest.split("\n") if line.strip()), default=0):
        yield " " * margin + first + "\n" + rest


def _indented_config(text: str) -> str:
    """A scheduler config with every line flush left, as Markdown renders one: its keys alone give its structure."""
    lines, margin = [], ""
    for line in text.split("\n"):
        key = line.removeprefix("- ").partition(":")[0]
        if key in _CONFIG_SECTIONS or line.startswith("- plugins"):
            lines.append(line)
            margin = "  "
        elif line.startswith("- name"):
            lines.append("  " + line)
            margin = "    "
        elif key == "arguments" or re.fullmatch(r"enabled?[A-Z]\w*", key):
            lines.append("    " + line)
            margin = "      " if key == "arguments" else "    "
        else:
            lines.append(margin + line)
    return "\n".join(lines)
