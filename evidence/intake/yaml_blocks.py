"""YAML among other text: where a document begins and ends, and the objects in it with their lines."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from lahar.evidence.intake import limits
from lahar.evidence.intake.cursor import Cursor
from lahar.evidence.intake.found import Found, Object, Unclear
from lahar.evidence.intake.objects import item_of, objects_in
from lahar.evidence.intake.wrappers import found_in
from lahar.evidence.intake.yaml_items import read_items
from lahar.evidence.intake.yaml_repairs import has_cuts, is_cut_mark, repairs, without_cuts, without_stray
from lahar.evidence.intake.yaml_values import BrokenYaml, has_anchor, parse_yaml

_FIRST_KEYS = (
    "apiVersion|kind|metadata|items|spec|status|data|actions|tiers|configurations|metrics|object|protoPayload"
    r"|events|insertId|operation|jsonPayload|textPayload|[\w.-]+\.conf"
)
_OPENING = re.compile(
    rf""" *(?:(?:- +)?["']?(?:{_FIRST_KEYS})["']? ?:(?!\s*"actions)(?:\s|$)|type: (?:ADDED|MODIFIED|DELETED)"""
    r"""|[\w.-]+: +&\w|\{ *(?:apiVersion|kind): )"""
)
_KEY = re.compile(r"""["']?([a-z_<][\w./<-]*)["']? ?:(?:\s|$)""")
_WORDY_KEYS = ("description", "message", "actions", "textPayload", "apiVersion", "kind", "metadata", "spec", "status")
"""After any other key, several plain words are taken for prose."""
_ANY_KEY = re.compile(r"\s*(?:- +)?[\w./-]+:(?:\s|$)")
_NOT_YAML = re.compile(r"\s*(?:```|~~~|---|\.\.\.|Name:  |NAME  |[>$])")
_FENCE = re.compile(r" {0,3}(?:```|~~~)")
_CLOSING = re.compile(
    r"(?<=[^\s`])(?:```|\{code\}|\{noformat\}|(?:</code>|</pre>)+|\[[\w.-]+@[\w.-]+ [^\]\n]*\][$#](?: .*)?)\s*\Z"
)
"""A fence or the next prompt, on a document's last line."""
_ITEMS = re.compile(r"^items: *(?:#.*)?\n(?:[ \t]*(?:#.*)?\n)*( *)- ", re.MULTILINE)
_SMALL = 8 * limits.MIB
PART = limits.MIB // 4
"""A List that is longer than this is read as it comes, where its items do not depend on the rest of it."""


class Document(NamedTuple):
    line: int
    text: str


class _Head(NamedTuple):
    """What precedes a List's items, and how each of them begins."""

    listing: dict[str, Any]
    lines: int
    length: int
    dash: re.Pattern[str]


class YamlEntry(NamedTuple):
    line: int
    findings: list[Found]
    fault: BrokenYaml | None = None


def opens_document(cursor: Cursor, line: str) -> bool:
    """A lone brace opens JSON, unless a key without quotes follows, as from `kubectl get -o kyaml`."""
    if line.strip() == "{":
        return any(map(_ANY_KEY.match, cursor.following()))
    return _OPENING.match(line) is not None


def _take_document(cursor: Cursor, opening: str) -> Iterator[YamlEntry | Document]:
    """From the opening line to the last that can belong with it, without their common indentation.

    A long List's items come first, one by one, and the Document has what is left of it.
    """
    bare = opening.lstrip(" ")
    line, indent, is_sequence = cursor.line, opening.removesuffix(bare), bare.startswith("-")
    inner_line = rf"{indent}(?!{_FENCE.pattern})(?:[ \t]|- +[\w\"']+:).*|[ \t]*"
    inner_lines = re.compile(rf"(?:(?:{inner_line})\n)*+")
    parts: list[str] = []
    keys: list[str] = []
    length, is_long, head = 0, False, None
    while (text := cursor.peek()) is not None:
        if parts and not _belongs(cursor, text, indent, keys, is_sequence):
            break
        if head and head.dash.match(text) and has_anchor("".join(parts[1:])):
            head = None
        elif head and head.dash.match(text):
            yield from _streamed_items(cursor, head, Document(line + head.lines, "".join(parts[1:])))
            parts, length, line, text = parts[:1], 0, cursor.line - head.lines, cursor.peek() or ""
        if text.startswith(indent) and (key := _KEY.match(text, len(indent))):
            keys.append(key[1])
        cursor.drop(text)
        matched = inner_lines.match(cursor.text, cursor.at)
        assert matched is not None
        parts += (text, "\n", inner := matched[0])
        cursor.advance(matched.end())
        length += len(text) + len(inner)
        if length > limits.YAML_LENGTH:
            raise limits.LimitError(limits.YAML_TOO_LONG)
        last = -1 if inner and not inner.isspace() else -3
        if closing := _CLOSING.search(parts[last], max(len(parts[last]) - 500, 0)):
            parts[last] = parts[last][: closing.start()]
            break
        if length > PART and not is_long and keys[-1:] == ["items"] and not indent:
            is_long = True
            if head := _head_of(whole := "".join(parts)):
                parts = [whole[: head.length]]
                cursor.put_back(whole[head.length :])
                inner_lines = re.compile(rf"(?:(?!{head.dash.pattern})(?:{inner_line})\n)*+")
    whole = "".join(parts).rstrip().removesuffix("```") + "\n"
    yield Document(line, re.sub(rf"(?m)^ {{1,{len(indent)}}}", "", whole) if indent else whole)


def _streamed_items(cursor: Cursor, head: _Head, taken: Document) -> Iterator[YamlEntry]:
    """The one that was taken line by line, if any, and then as many as are in kubectl's layout."""
    if taken.text:
        yield _marked(_entry(taken.line, taken.text, head.listing), listed=False, partial=False)
    while items := read_items(cursor):
        yield from [YamlEntry(line, list(item_of(head.listing, item, complete=False))) for line, item in items]


def _head_of(text: str) -> _Head | None:
    """None if the List must be read whole.

    It must if an alias may refer back, or if only the List's own kind, which may come last, tells that of its items.
    """
    if (items := _ITEMS.search(text)) and not has_anchor(text):
        start, indent = items.start(1), items[1]
        if re.compile(rf"\n{indent}[- ] kind: ").search(text, start - 1):
            with suppress(BrokenYaml):
                dash = re.compile(rf"{indent}-(?!\S)")
                return _Head(parse_yaml(text[:start]), text.count("\n", 0, start), start, dash)
    return None


def _belongs(cursor: Cursor, text: str, indent: str, keys: list[str], is_sequence: bool) -> bool:
    bare = text.strip()
    if bare.startswith("#") or is_cut_mark(text):
        ahead = (line for line in cursor.following(20) if not (line.lstrip().startswith("#") or is_cut_mark(line)))
        following = next(ahead, None)
        goes_on = following is not None and _fits(following, indent, keys, is_sequence)
        # Three dots also end a document, and a root prompt looks like a comment.
        return goes_on or (bare != "..." and (following is None or is_cut_mark(text)))
    if _fits(text, indent, keys, is_sequence):
        return True
    # A stray line with more of the document after it is a fault in the document, and not its end.
    rest = [line for line in cursor.following() if _ANY_KEY.match(line) and not _NOT_YAML.match(text)]
    is_new = _OPENING.match(text) or any(_OPENING.match(line) and _begins_document(line, keys) for line in rest)
    is_whole = keys[-3:] == ["items", "kind", "metadata"] and not any(line.startswith(indent + " ") for line in rest)
    return not (is_new or is_whole) and any(_fits(line, indent, keys, is_sequence) for line in rest)


def _begins_document(line: str, keys: list[str]) -> bool:
    key = line.lstrip().partition(":")[0]
    return key in ("apiVersion", "kind", "actions") or not line.startswith((" ", "-"))


def _fits(text: str, indent: str, keys: list[str], is_sequence: bool) -> bool:
    if not text.strip():
        return True
    if not text.startswith(indent) or _FENCE.match(text, len(indent)):
        return False
    rest = text[len(indent) :]
    if rest[0] in " \t}]" or rest == "-":
        return True
    if rest.startswith("- "):
        return is_sequence or bool(_ANY_KEY.match(rest)) or " " not in rest[2:].strip() or rest[2] in "{&*\"'"
    key = _KEY.match(rest)
    if key is None or is_sequence or (len(rest.split()) > 4 and key[1] not in _WORDY_KEYS and rest[-1] not in "}]\"'"):
        return False
    # Two copies of an object, before and after, may follow each other with nothing between them.
    is_repeat = key[1] in keys and key[1] in ("apiVersion", "kind", keys[0])
    config_follows = key[1] == "actions" and "kind" in keys
    object_follows = key[1] in ("apiVersion", "kind") and "actions" in keys
    return not (is_repeat or config_follows or object_follows)


def entries(cursor: Cursor, opening: str, is_cut_short: Callable[[], bool]) -> Iterator[YamlEntry]:
    """Only a List's end shows whether it is whole, so in a long one the latest item of each kind waits for that."""
    waiting: dict[str, YamlEntry] = {}
    is_whole = True
    for entry in _take_document(cursor, opening):
        if isinstance(entry, Document):
            document = entry
        elif entry.findings and isinstance(found := entry.findings[0], Object):
            is_whole &= not (entry.fault or found.partial)
            if earlier := waiting.pop(kind := str(found.value.get("kind")), None):
                yield earlier
            waiting[kind] = entry
        else:
            is_whole &= not entry.fault
            yield entry
    rest = _trusted(document, was_interrupted=cursor.peek(1) is None and is_cut_short())
    if is_whole and not waiting:
        yield from rest
        return
    last = list(rest)
    is_whole &= any(isinstance(found, Object) and found.listed for entry in last for found in entry.findings)
    yield from (_marked(entry, listed=is_whole, partial=False) for entry in waiting.values())
    yield from last if is_whole else (_marked(entry, listed=False, partial=False) for entry in last)


def _trusted(document: Document, *, was_interrupted: bool) -> Iterator[YamlEntry]:
    """YAML that is cut anywhere still parses, so after an interruption the last entry cannot be trusted."""
    if not was_interrupted:
        yield from _entries(document)
        return
    *whole, last = _entries(document)
    yield from (_marked(entry, listed=False, partial=False) for entry in whole if entry.line != last.line)
    yield YamlEntry(last.line, [Unclear("the last object is cut short")])


def _entries(document: Document) -> Iterator[YamlEntry]:
    """A List is parsed item by item, which gives each its line and keeps memory flat."""
    text = document.text
    if text.startswith("- "):
        start, end, indent = 0, len(text), ""
    elif items := _ITEMS.search(text):
        start, indent = items.start(1), items[1]
        after = re.compile(r"\n(?=[\w\"'])").search(text, start)
        end = after.end() if after else len(text)
    else:
        yield _entry(document.line, text, None)
        return
    lines = list(_item_spans(document, start, end, indent))
    try:
        listing = _load(text[:start] + text[end:])[0] or {}
    except BrokenYaml as fault:
        if not has_anchor(text):
            yield from _items_of_a_broken_list(document, lines, fault)
            return
        listing = None
    if not isinstance(listing, dict) or ("*" in text and has_anchor(text)):
        whole = _entry(document.line, text, None)
        if len(whole.findings) != len(lines):
            yield whole
            return
        yield from (YamlEntry(line, [found]) for (line, _, _), found in zip(lines, whole.findings, strict=True))
        return
    yield from _items(text, listing, lines)


def _items_of_a_broken_list(
    document: Document, spans: list[tuple[int, int, int]], fault: BrokenYaml
) -> Iterator[YamlEntry]:
    """`fault` is in what surrounds the items. The last of them may be cut by it, and more may have followed."""
    for line, start, end in spans:
        yield _marked(_entry(line, document.text[start:end], {}), listed=False, partial=line == spans[-1][0])
    line = document.line + fault.line - 1
    if line >= spans[0][0]:
        line += document.text.count("\n", spans[0][1], spans[-1][2])
    yield YamlEntry(line, [], BrokenYaml(line, fault.cause))


def _item_spans(document: Document, start: int, end: int, indent: str) -> Iterator[tuple[int, int, int]]:
    text = document.text
    line = document.line + text.count("\n", 0, start)
    for following in re.compile(rf"\n{indent}-(?=\s)").finditer(text, start, end):
        yield line, start, (after := following.start() + 1)
        line += text.count("\n", start, after)
        start = after
    yield line, start, end


def _items(text: str, listing: dict[str, Any], spans: list[tuple[int, int, int]]) -> Iterator[YamlEntry]:
    read: Iterator[YamlEntry] = (_entry(line, text[start:end], listing) for line, start, end in spans)
    # kubectl writes the kind after the items, so a List with no kind was cut off, perhaps within its last item.
    is_cut_off = "items" in listing and "kind" not in listing
    is_complete = "kind" in listing
    if len(text) < _SMALL:
        small = list(read)
        read, is_complete = iter(small), is_complete and not has_cuts(text) and not any(e.fault for e in small)
    for entry in read:
        is_last = entry.line == spans[-1][0]
        yield entry if is_complete else _marked(entry, listed=False, partial=is_cut_off and is_last)
    if is_cut_off:
        yield YamlEntry(spans[-1][0], [Unclear("the List is cut off: this item may be incomplete, and others missing")])


def _entry(line: int, text: str, listing: dict[str, Any] | None) -> YamlEntry:
    try:
        value, was_cut = _load(text)
    except BrokenYaml as fault:
        if mended := without_stray(text):
            with suppress(BrokenYaml):
                findings = _findings(_load(mended[0])[0], listing)
                return YamlEntry(line, findings, BrokenYaml(line + mended[1] - 1, mended[2]))
        return YamlEntry(line, [], BrokenYaml(line + fault.line - 1, fault.cause))
    entry = YamlEntry(line, _findings(value, listing))
    return _marked(entry, listed=False, partial=True) if was_cut else entry


def _findings(value: Any, listing: dict[str, Any] | None) -> list[Found]:
    if listing is not None and isinstance(value, list) and value:
        value = value[0]
    if listing:
        findings = list(item_of(listing, value))
    else:
        findings = list(found_in(value)) or list(objects_in(value) if isinstance(value, dict) else ())
    return findings or [Unclear("YAML that holds no Kubernetes object")]


def _load(text: str) -> tuple[Any, bool]:
    """The value, and whether parts of it were cut out. A fault is that of the text as it came, and not of a repair."""
    was_cut = len(text) < _SMALL and has_cuts(text)
    first_fault = None
    for attempt in repairs(without_cuts(text) if was_cut else text):
        try:
            return parse_yaml(attempt), was_cut
        except BrokenYaml as fault:
            first_fault = first_fault or fault
    assert first_fault is not None
    raise first_fault


def _marked(entry: YamlEntry, *, listed: bool, partial: bool) -> YamlEntry:
    findings = [
        found._replace(listed=listed, partial=found.partial or partial) if isinstance(found, Object) else found
        for found in entry.findings
    ]
    return entry._replace(findings=findings)
