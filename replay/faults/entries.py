"""The catalogue's entries, and what a release makes of each."""

import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from lahar.domain.behaviour import FLAGS, RELEASES, highest, lowest
from lahar.domain.causes import CauseCode
from lahar.domain.units import capitalised, listed
from lahar.replay.core.answer import Answer
from lahar.replay.core.releases import UNKNOWN_RELEASE, Release

_PROJECT = "https://github.com/volcano-sh/volcano"


class Fault(Answer):
    name: str
    harm: Literal["wait", "eviction", "placement", "status", "crash"]
    releases: tuple[tuple[str | None, str | None], ...]
    """Each range from its first release to the one that fixed it. The file writes one as 1.12..1.12.3."""
    builds: str | None = None
    """In words, for a fault that no tagged release has."""
    issue: int | None = None
    fix: int | None = None
    """The pull request."""
    text: str
    trigger: str
    """In words. The keys from `flag` on say how it is checked."""
    way_round: str
    strength: Literal["proof", "hint", "weak"] = "hint"
    """proof: on an affected release, the trigger settles it. weak: sound clusters meet it too, so it counts only
    once the release is known."""
    flag: str | None = None
    """The scheduler can rerun with it. `behaviour.FLAGS` then gives its text and its releases."""
    rule: str | None = None
    """The rule that finds it, where that takes a history."""
    wait: str | None = None
    state: str | None = None
    eviction: str | None = None
    """These three name a function in wait_triggers.py, state_triggers.py and eviction_triggers.py."""
    says: str | None = None
    frame: str | None = None
    """Patterns for an error's message, and for a crash's stack."""
    stalls: str | None = None
    """A function in wait_triggers.py: the jobs that wait once `state` or `says` has found the fault."""
    always_blocks: bool = False
    """A manifest that meets `wait` is taken to wait, although nothing shows it in a cluster."""
    causes: tuple[CauseCode, ...] = ()
    """Those of the waits that it can be behind. A wait of no known cause gets the first."""

    def may_affect(self, release: Release) -> bool:
        if self.builds and release.is_known and release.earliest == release.latest:
            return self.affects(release)
        return any(release.may_be(since, before) for since, before in self.releases)

    def affects(self, release: Release) -> bool:
        """Whether every release that the evidence allows has it."""
        return release.is_known and any(
            lowest(since) <= lowest(release.earliest) and (before is None or highest(release.latest) < lowest(before))
            for since, before in self.releases
        )

    def fixed_in(self, after: Release = UNKNOWN_RELEASE) -> list[str]:
        ends = (before for _, before in self.releases if before)
        return [end for end in ends if lowest(after.earliest) < lowest(end) <= lowest(RELEASES[-1])]

    @property
    def aliases(self) -> list[str]:
        """What a user may call it."""
        return [str(each) for each in (self.name, self.issue, self.fix) if each]

    @property
    def links(self) -> list[str]:
        return [
            f"{_PROJECT}/{kind}/{number}" for kind, number in (("issues", self.issue), ("pull", self.fix)) if number
        ]

    @property
    def affected(self) -> str:
        return self.builds or "; ".join(_describe_range(*each) for each in self.releases)

    def describe(self) -> str:
        fix = f"fixed in {listed(self.fixed_in())}" if self.fixed_in() else f"still present in {RELEASES[-1]}"
        source = f"Volcano issue {self.issue}; " if self.issue else f"Volcano PR {self.fix}; " if self.fix else ""
        return f"{self.text} ({source}{fix})"

    def remedy(self, release: Release = UNKNOWN_RELEASE) -> str:
        fixes = self.fixed_in(release)
        upgrade = f" To be rid of it, upgrade Volcano to {listed(fixes, 'or')}, or later." if fixes else ""
        return f"{capitalised(self.way_round)}.{upgrade}"


class FaultMatch(Answer):
    """A fault whose trigger the evidence meets."""

    name: str
    seen: str
    """What meets it, as a clause."""
    is_certain: bool
    """The trigger proves it, and the release is known to have it."""
    needs_release: bool
    """The evidence also allows a release that does not have it."""
    remedy: str
    evidence: tuple[int, ...] = ()

    @property
    def fault(self) -> Fault:
        return known_faults()[self.name]

    def describe(self) -> str:
        """A sentence without its full stop."""
        verb = "is" if self.is_certain else "may be"
        where = f" ({self.fault.affected})" if self.needs_release else ""
        return f"That {verb} a known fault{where}: {self.fault.describe()}"


@cache
def known_faults() -> Mapping[str, Fault]:
    entries = tomllib.loads(files(__package__).joinpath("faults.toml").read_text(encoding="utf-8"))
    return {name: _read(name, entry) for name, entry in entries.items()}


def _read(name: str, entry: dict[str, Any]) -> Fault:
    if "flag" in entry:
        flag = FLAGS[entry["flag"]]
        return Fault(name=name, text=flag.text, releases=((flag.since, flag.before),), **entry)
    ranges = [[bound or None for bound in each.split("..")] for each in entry["releases"]]
    return Fault.model_validate({**entry, "name": name, "releases": ranges})


def _describe_range(since: str | None, before: str | None) -> str:
    if since and before:
        return f"from {since} and before {before}"
    return f"from {since}" if since else f"before {before}" if before else "every release"
