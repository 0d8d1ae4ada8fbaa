"""Texts that select other names: CEL, regular expressions and parts of a card's type.

A pseudonym in their place would select something else. So they are rewritten to select the same, or left unreadable.
"""

import re
from collections import defaultdict
from collections.abc import Callable

from lahar.domain.events.base import Event
from lahar.domain.identity import Kind
from lahar.domain.topology import HyperNodeMember
from lahar.domain.vgpu import VGpuOptions, is_of_type

_CEL_TOKEN = re.compile(
    r"""(?P<kept>\s+|[-+*%!<>=&|?:,()\[\]]|\d{1,19}(?:\.\d{1,9})?\b|(?:true|false|null|in)\b
        |device\s*\.\s*(?:driver|attributes|capacity|allowMultipleAllocations)\b
        |quantity\(\s*(?:"[\d.]{1,20}(?:[KMGTPE]i|[mkMGTPE])?"|'[\d.]{1,20}(?:[KMGTPE]i|[mkMGTPE])?')|semver\(
        |\.(?:compareTo|isGreaterThan|isLessThan|asInteger|major|minor|patch|orValue|hasValue)\()
    |(?P<text>"[^"\\\n]*"(?!")|'[^'\\\n]*'(?!'))
    |\.(?P<optional>\??)(?P<member>[A-Za-z_]\w*)\b(?!\s*\()
    |(?P<other>.)""",
    re.VERBOSE,
)


class PatternRedactor:
    """Is shown every event and card in the first pass, so that in the second it knows what a pattern can select."""

    def __init__(self, name: Callable[[str], str]) -> None:
        self._name = name
        self._names: defaultdict[Kind, set[str]] = defaultdict(set)
        self._card_types: set[str] = set()

    def note(self, event: Event) -> None:
        if event.kind in ("node", "hypernode"):
            self._names[event.kind].add(event.name)

    def card_type(self, card_type: str) -> str:
        self._card_types.add(card_type)
        return self._name(card_type)

    def attribute(self, qualified: str) -> str:
        """CEL names an attribute's domain apart from the rest."""
        return "/".join(map(self._name, qualified.split("/")))

    def expression(self, cel: str) -> str:
        """Empty, which is unknown, unless it only compares whole values."""
        parts = []
        for token in _CEL_TOKEN.finditer(cel):
            if token["other"]:
                return ""
            if token["member"]:
                parts.append(f'[{token["optional"]}"{self.attribute(token["member"])}"]')
            else:
                parts.append(token["kept"] or f'"{self.attribute(token["text"][1:-1])}"')
        return "".join(parts)

    def pattern(self, member: HyperNodeMember) -> str | None:
        if member.pattern is None:
            return None
        matching = filter(member.matches_pattern, self._names["node" if member.is_node else "hypernode"])
        return f"^(?:{'|'.join(sorted(self._name(name).replace('.', '[.]') for name in matching))})$"

    def options(self, options: VGpuOptions) -> dict[str, tuple[str, ...] | None]:
        def whole(parts: tuple[str, ...] | None) -> tuple[str, ...] | None:
            if parts is None:
                return None
            return tuple(sorted(self._name(each) for each in self._card_types if is_of_type(each, parts)))

        return {"only_types": whole(options.only_types), "except_types": whole(options.except_types)}
