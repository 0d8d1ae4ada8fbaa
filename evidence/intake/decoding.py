"""Bytes to text, whatever the editor, shell or terminal that they went through."""

import codecs
import io
import re
from collections.abc import Iterator

# Left to choose among all encodings, a detector takes a short line with one accent for Hebrew or Polish.
_ENCODINGS = ("utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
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
_NOT_ASCII = bytes(range(128, 256))


def encoding_of(data: bytes) -> str:
    import chardet

    return chardet.detect(data, include_encodings=_ENCODINGS, compat_names=False)["encoding"] or "utf-8"


def why_skipped(head: bytes) -> str | None:
    """What a file is, if it is not text."""
    if not head:
        return "empty"
    for signature, description in _NOT_EVIDENCE:
        if signature.match(head):
            return description
    # A log that was truncated under its writer begins with a run of NULs, and one that met a crash may end in one.
    text = head.decode(_wide_encoding(head) or "latin-1", errors="replace").strip("\x00")
    binary = len(_CONTROL.findall(text)) > max(len(text) // 20, 2)
    return "not text" if binary and not re.search(r"[ -~]{60}\r?\n", text) else None


def decode(data: bytes) -> str:
    """A whole file that is small, such as a config."""
    return "".join(decode_stream(data, iter([data])))


def decode_stream(head: bytes, chunks: Iterator[bytes]) -> Iterator[str]:
    """Pieces of text, with plain line ends and no colours or invisible marks."""
    wide = _wide_encoding(head)
    decoder = io.IncrementalNewlineDecoder(None, translate=True)
    text = ""
    for piece in codecs.iterdecode(chunks, wide, "replace") if wide else _line_by_line(chunks):
        text += decoder.decode(piece)
        if len(text) >= _PIECE:
            unfinished_code = text.rfind("\x1b", -50)
            end = len(text) if unfinished_code < 0 else unfinished_code
            yield plain(text[:end])
            text = text[end:]
    yield plain(text + decoder.decode("", final=True))


def _wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, whose lines cannot be split before they are decoded."""
    return encoding if b"\x00" in head and (encoding := encoding_of(head)).startswith(("utf-16", "utf-32")) else None


def _line_by_line(chunks: Iterator[bytes]) -> Iterator[str]:
    """So that one bad byte in a UTF-8 log spoils no other line, and an accent counts however late it comes."""
    rest = b""
    for chunk in chunks:
        data = rest + chunk
        end = data.rfind(b"\n") + 1 or len(data.rstrip(_NOT_ASCII)) or len(data)
        yield _lines(data[:end])
        rest = data[end:]
    yield _lines(rest)


def _lines(data: bytes) -> str:
    encoding = "ascii" if data.isascii() else encoding_of(data := data.replace(b"\x00", b""))
    if encoding == "cp1252" and len(lines := data.splitlines(keepends=True)) > 1:
        return "".join(map(_lines, lines))
    return data.decode(encoding, "replace")


def plain(text: str) -> str:
    if "\x1b" in text:
        text = _TERMINAL_CODE.sub("", text)
    for character, replacement in _STAND_INS.items():
        if character in text:
            text = text.replace(character, replacement)
    return text
