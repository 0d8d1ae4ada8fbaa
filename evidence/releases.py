"""Which release of Volcano made the evidence."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from packaging.version import Version

from lahar.domain.behaviour import release_number

OPTION, IMAGE, AGENT, FORMS = "--volcano-version", "the scheduler's image", "the user agent", "the log's wording"
TICKET, MENTION = "what the ticket says", "a mention in the ticket"

_NUMBER = r"(\d{1,2}\.\d{1,3}(?:\.\d{1,3})?)"
_IMAGE = re.compile(rf"(?:vc|volcano)-scheduler(?:-\w+)?:v?{_NUMBER}(?![\d.])")
# Most builds leave the agent's version at 0.0.0.
_AGENT = re.compile(rf"vc-scheduler/v(?!0\.){_NUMBER}")


class Clue(NamedTuple):
    """Inclusive bounds on the release."""

    earliest: str | None
    latest: str | None
    by: str


def from_option(version: str) -> Clue:
    number = release_number(version)
    return Clue(number, number, OPTION)


def from_image(image: str) -> Clue | None:
    return Clue(match[1], match[1], IMAGE) if (match := _IMAGE.search(image)) else None


def from_agent(agent: str) -> Clue | None:
    return Clue(match[1], match[1], AGENT) if (match := _AGENT.match(agent)) else None


def conclude(clues: Iterable[Clue]) -> Clue | None:
    """From the most direct kind of clue. Where clues disagree, as across an upgrade, the range covers them all."""
    found = list(clues)
    for by in (OPTION, IMAGE, AGENT, TICKET, MENTION, FORMS):
        if alike := [clue for clue in found if clue.by == by]:
            earliest = max(filter(None, (clue.earliest for clue in alike)), key=Version, default=None)
            latest = min(filter(None, (clue.latest for clue in alike)), key=Version, default=None)
            if earliest and latest and Version(earliest) > Version(latest) and not earliest.startswith(f"{latest}."):
                earliest, latest = latest, earliest
            return Clue(earliest, latest, by)
    return None


def describe(clue: Clue) -> str:
    if clue.earliest and clue.latest:
        return clue.earliest if clue.earliest == clue.latest else f"{clue.earliest} to {clue.latest}"
    return f"{clue.earliest} or later" if clue.earliest else f"{clue.latest} or earlier"
