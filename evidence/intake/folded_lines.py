"""The API server's refusal, folded by e-mail or a terminal. It is the line that people send alone."""

import re

_UNFINISHED = re.compile(r"(?:Failed to update job|with error:|Operation cannot)(?!.*(?:try again|meta: ?[\w-]{36}))")
_REST = re.compile(
    r"<\S+/\S+>:|Operation|fulfilled|podgroups\.|StorageError|/registry/|ResourceVersion|AdditionalErrorMsg"
    r"|Code:|Key:|[Pp]recondition|meta:|^[0-9a-f-]{36}\b|^\"[\w.-]+\":"
)
_WIDTHS = range(60, 400)


def is_rest_of(parts: list[str], text: str) -> bool:
    """Its wording is fixed, and a terminal fills every row but the last."""
    start = unfolded(parts)
    if len(start) > 1000 or not _UNFINISHED.search(start):
        return False
    if any(words in text and words in start for words in ("Operation", "StorageError")):
        return False
    rest = text.strip()
    is_row = _are_full_rows([*parts, text]) or (_are_full_rows(parts) and not start.rstrip().endswith("meta:"))
    return is_row or (len(rest) < _WIDTHS.stop and _REST.search(rest) is not None)


def unfolded(parts: list[str]) -> str:
    """A terminal cuts anywhere, and e-mail only at spaces."""
    if _are_full_rows(parts[:-1]):
        width = max(map(len, parts))
        return "".join(part.ljust(width) for part in parts).rstrip()
    return " ".join(part.strip() for part in parts)


def _are_full_rows(parts: list[str]) -> bool:
    """A space at the end of a row is not copied."""
    widths = [len(part) for part in parts]
    return len(parts) > 1 and max(widths) in _WIDTHS and max(widths) - min(widths) <= 1
