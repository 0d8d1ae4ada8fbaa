"""Keeps the credentials that a message quotes out of the log."""

import re

_KEY = r"(?:token|password|secret|(?:api|access|private)[_-]?key)"
_LABEL = r"(?:token|password)(?=:(?! \d+/\d+ ))"
"""Not the end of a pod's name, which Volcano follows with a colon and a count of nodes."""
_VALUE = r'(?:\\*"[^"]*"?|[^\s"]+)'
_SIGN = re.compile(r"@|\?|bearer|authorization|token|password|secret|key")
_CREDENTIAL = re.compile(
    r"""(?<=://)[^/\s@]+(?=@)|(?<=\w\?)[^\s"]*=[^\s"]*|(?<=bearer )\S+|(?<=authorization: basic )\S+"""
    rf"""|(?P<key>{_KEY}(?==|\\*":)|{_LABEL}|--[a-z-]{{0,40}}{_KEY}(?= ))\\*"?[=: ] ?{_VALUE}""",
    re.IGNORECASE,
)


def without_credentials(message: str) -> str:
    """Leaves out a URL's user and query, and the value of a token, password or key."""
    return _CREDENTIAL.sub(r"\g<key>…", message) if _SIGN.search(message.lower()) else message
