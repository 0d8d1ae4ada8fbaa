"""Bytes to text, whatever the editor, shell or terminal that they went through."""

import codecs
import io
import re
from collections.abc import Iterator

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_NOT_EVIDENCE = (
    (
        re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL),
        "a screenshot or other image; for the text, use `kubectl get -o yaml` or `kubectl logs`",
    ),
    (re.compile(rb"SQLite format 3\x00|\x37\x7f\x06[\x82\x83]"), "a database, such as Lahar's own log or projections"),
    (re.compile(rb"%PDF-"), "a PDF; save its text instead"),
    (re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE), "a web page; save its text instead"),
    (re.compile(rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18"), "a 7z, rar or lz4 archive; unpack it first"),
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]|\x1b\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)")
_STAND_INS = {"\ufeff": "", "\u200b": "", "\x00": "", "\xa0": " "}
_PIECE = 1 << 16


def encoding_of(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0:512:2].count(0), head[1:512:2].count(0)
    if max(even, odd) > len(head[:512]) // 3 and min(even, odd) < max(even, odd) // 10:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def why_skipped(head: bytes) -> str | None:
    """What a file is, if it is not text."""
    if not head:
        return "empty"
    for signature, description in _NOT_EVIDENCE:
        if signature.match(head):
            return description
    # A log that was truncated under its writer begins with a run of NULs, and one that met a crash may end in one.
    text = head.decode(encoding_of(head), errors="replace").strip("\x00")
    binary = len(_CONTROL.findall(text)) > max(len(text) // 20, 2)
    return "not text" if binary and not re.search(r"[ -~]{60}\r?\n", text) else None


def decode(head: bytes, chunks: Iterator[bytes]) -> Iterator[str]:
    """Pieces of text, with plain line ends and no colours or invisible marks."""
    characters = codecs.getincrementaldecoder(encoding_of(head))(errors="replace")
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    text = ""
    for chunk in chunks:
        text += decoder.decode(chunk)
        if len(text) >= _PIECE:
            unfinished_code = text.rfind("\x1b", -50)
            end = len(text) if unfinished_code < 0 else unfinished_code
            yield plain(text[:end])
            text = text[end:]
    yield plain(text + decoder.decode(b"", final=True))


def plain(text: str) -> str:
    if "\x1b" in text:
        text = _TERMINAL_CODE.sub("", text)
    for character, replacement in _STAND_INS.items():
        if character in text:
            text = text.replace(character, replacement)
    return text
