"""Long lines that a container runtime split, put together again, whichever way the log runs."""

from collections.abc import Iterator
from typing import NamedTuple

from lahar.evidence.intake import limits
from lahar.evidence.intake.audit_schemas import AUDIT_OPENING
from lahar.evidence.intake.found import Origin, Text
from lahar.evidence.intake.klog import HEADER, went_back
from lahar.evidence.records import Place


class WholeLine(NamedTuple):
    place: Place
    origin: Origin
    text: str


class SplitLines:
    """Of one stream. A runtime marks every part of a line as unfinished, except the last."""

    def __init__(self) -> None:
        self._parts: list[tuple[Place, Text]] = []
        self._length = 0
        self._latest = Origin()
        self._trend = 0
        """Steps forward in time less steps back. No log is in perfect order."""

    def add(self, place: Place, part: Text) -> list[WholeLine]:
        """The lines that are now whole."""
        self._trend += went_back(part.origin, self._latest) - went_back(self._latest, part.origin)
        self._latest = part.origin
        begins = bool(HEADER.match(part.text) or AUDIT_OPENING.match(part.text))
        is_new = (self._trend > 0 or not part.unfinished) if self._began_at_the_end() else begins
        whole = list(self.flush()) if is_new else []
        self._parts.append((place, part))
        self._length += len(part.text)
        if self._length > limits.LINE_LENGTH:
            raise limits.LimitError(limits.LINE_TOO_LONG)
        # A last part with nothing before it waits, since in a log that runs backwards the others follow it.
        is_whole = (begins or part.origin.time is None) if self._began_at_the_end() else not part.unfinished
        return [*whole, *self.flush()] if is_whole else whole

    def flush(self) -> Iterator[WholeLine]:
        if self._parts:
            parts = self._parts[::-1] if self._began_at_the_end() else self._parts
            self._parts, self._length = [], 0
            yield WholeLine(parts[0][0], parts[0][1].origin, "".join(part.text for _, part in parts))

    def _began_at_the_end(self) -> bool:
        return bool(self._parts) and not self._parts[0][1].unfinished
