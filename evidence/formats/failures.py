"""The API server's refusals, which read the same in an audit log and in the scheduler's log."""

import re

from lahar.domain.events.writes import RejectionCause
from lahar.evidence.scrubbing import without_credentials

_PRECONDITION = re.compile(r"UID in precondition: ([\w-]+), UID in object meta: ?((?:[0-9a-f]{8}[0-9a-f-]*)?)")
_CODES: dict[int | None, RejectionCause] = {404: "deleted", 409: "conflict", 422: "invalid", 403: "forbidden"}
_WORDS = {"Operation cannot be fulfilled": 409, "not found": 404, "is invalid": 422, "is forbidden": 403}
_LONGEST = 600
_GO_FIELDS = re.compile(r"(?<=[\w\]]\{).+")


def read_refusal(message: str, code: int | None = None) -> tuple[RejectionCause, int | None, str, str | None]:
    """The cause, the HTTP code, the part of the message that is safe to keep, and the UID that was written to."""
    code = code or next((code for words, code in _WORDS.items() if words in message), None)
    if match := _PRECONDITION.search(message):
        return "recreated" if match[2] else "deleted", code or 409, message[: match.end()][:_LONGEST].strip(), match[1]
    cause = _CODES.get(code, "other")
    # A validation error quotes the value, and a webhook may quote anything.
    kept = re.split(r"(?<=Invalid value)|(?<=denied the request)|\n", message, maxsplit=1)[0]
    return cause, code, without_secrets(kept[:_LONGEST]).strip(), None


def without_secrets(message: str) -> str:
    """Leaves out credentials, and the fields of a Go value, which may be a whole pod."""
    return without_credentials(_GO_FIELDS.sub("…", message))
