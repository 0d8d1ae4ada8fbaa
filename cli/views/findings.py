"""A diagnosis on one screen, worst first."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import typer

from lahar.cli.terminal import Tone, complain, say, suggest
from lahar.cli.views.waits import show_impact, show_waits
from lahar.domain.instants import DAY, EPOCH, SECOND, format_clock, format_duration, to_datetime
from lahar.domain.units import counted, listed, some_of, times
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis.findings import Crash, Diagnosis, Finding, Unchecked, Verdict

_TONES: dict[Verdict, Tone] = {"defect": "bad", "suspected": "warning", "policy": "strong"}
_NOUNS: dict[Verdict, str] = {"defect": "defect", "suspected": "suspected fault", "policy": "policy effect"}
_SCREEN_LINES = 20
_SCREEN_WIDTH = 110
_SOURCES_SHOWN = 3
_CRASHES_SHOWN = 2


class _FindingLine(NamedTuple):
    text: str
    tone: Tone = "plain"
    indent: int = 2


def show_findings(
    diagnosis: Diagnosis,
    log_name: str | None,
    everything: bool = False,
    *,
    with_waits: bool = True,
    with_unchecked: bool = True,
) -> None:
    """Unless `everything`, like findings fold into the worst of them, and the lesser kinds shrink to fit a screen."""
    show_impact(diagnosis.impact, everything)
    _show_crashes(diagnosis.crashes, everything)
    _show_headline(diagnosis)
    if everything:
        blocks = [_in_full([finding]) for finding in diagnosis.findings]
    else:
        blocks = _fitted(_kinds(diagnosis.findings))
    for before, block in zip([None, *blocks], blocks, strict=False):
        if before is None or len(before) > 1 or len(block) > 1:
            say()
        for line in block:
            say(*line)
    if with_waits:
        show_waits(diagnosis.waits, None if diagnosis.findings else log_name, everything)
    if with_unchecked:
        _show_unchecked(diagnosis.unchecked)
    if diagnosis.findings and log_name:
        say()
        kind, _, name = job_name_of(diagnosis.findings[0].subject).partition("/")
        if kind in ("pod", "podgroup", "queue", "node"):
            suggest("lahar", "why", kind, name, "--log", log_name)
        if len(diagnosis.waits) > 1 or blocks != [
            _in_full([finding]) for finding in diagnosis.findings[: len(blocks) + 1]
        ]:
            suggest("lahar", "diagnose", "--all", "--log", log_name, lead="All in full: ")


def fitting_in_full(findings: Sequence[Finding]) -> list[Finding]:
    """Those that one screen would show in full, were the remedies for policy as short as can be.

    Longer ones could only leave out more, since `_fitted` shrinks from the end.
    """
    kinds = _kinds([each.model_copy(update={"remedy": ""}) if each.verdict == "policy" else each for each in findings])
    return [like[0] for like, block in zip(kinds, _fitted(kinds), strict=True) if block == _in_full(like)]


def finish_check(diagnosis: Diagnosis) -> None:
    """Exit unless the check passed, and say why on stderr, which leaves JSON whole."""
    if diagnosis.check.exit_code:
        complain(diagnosis.describe_check())
        raise typer.Exit(diagnosis.check.exit_code)


def _kinds(findings: Sequence[Finding]) -> list[list[Finding]]:
    return [list(like) for _, like in groupby(findings, _likeness)]


def _likeness(finding: Finding) -> tuple[str, ...]:
    """The config is the subject of all its traps, so each of those stands alone."""
    return finding.verdict, finding.rule, finding.summary if finding.subject.startswith("policy/") else ""


def _fitted(kinds: Sequence[Sequence[Finding]]) -> list[list[_FindingLine]]:
    blocks = [_in_full(like) for like in kinds]
    for shrink in (_in_short, _in_a_line):
        for index in reversed(range(1, len(kinds))):
            if sum(map(_height, blocks)) <= _SCREEN_LINES:
                return blocks
            blocks[index] = shrink(kinds[index])
    return blocks


def _height(block: Sequence[_FindingLine]) -> int:
    return sum(len(line.text) // _SCREEN_WIDTH + 1 for line in block) + (len(block) > 1)


def _show_crashes(crashes: Sequence[Crash], everything: bool) -> None:
    shown = crashes if everything else crashes[:_CRASHES_SHOWN]
    for crash in shown:
        when = f" at {format_clock(crash.since)}" if crash.since > EPOCH else ""
        again = f", and again up to {format_clock(crash.until)}" if crash.until - crash.since >= SECOND else ""
        say(f"The scheduler crashed{when}{again}: {crash.cause}", "bad")
        say(f"Evidence: {some_of(crash.sources, _SOURCES_SHOWN)}", "faint", indent=2)
    if hidden := len(crashes) - len(shown):
        say(f"It crashed with {counted(hidden, 'other message')} too, which --all shows.")
    if crashes:
        say()


def _show_headline(diagnosis: Diagnosis) -> None:
    counts = Counter(finding.verdict for finding in diagnosis.findings)
    checked = len(diagnosis.checked)
    scope = f"{checked} of {counted(checked + len(diagnosis.unchecked), 'rule')} had the evidence they need"
    nothing = f"Found nothing{' else' if diagnosis.crashes else ''} wrong"
    if counts:
        say(f"Found {listed([counted(count, _NOUNS[verdict]) for verdict, count in counts.items()])}.", "strong")
    elif diagnosis.waits:
        limit = f" Only {scope}." * bool(diagnosis.unchecked)
        say(f"No rule found a fault, but {counted(len(diagnosis.waits), 'job waits', 'jobs wait')}.{limit}", "strong")
    elif not checked:
        say("Nothing could be checked: no rule had the evidence that it needs.", "strong")
    elif diagnosis.unchecked:
        say(f"{nothing}, but only {scope}.", "strong")
    else:
        say(f"{nothing} under {counted(checked, 'rule')}.", "good")


def _in_full(like: Sequence[Finding]) -> list[_FindingLine]:
    finding = like[0]
    differ = finding.verdict == "policy" and any(other.remedy != finding.remedy for other in like)
    heading, summary, *others = _in_short(like, "Also, not all with this remedy" if differ else "Also")
    remedy = f"{'To settle it' if finding.verdict == 'suspected' else 'Remedy'}: {finding.remedy}"
    sources = (
        [_FindingLine(f"Evidence: {some_of(finding.sources, _SOURCES_SHOWN)}", "faint")] if finding.sources else []
    )
    return [heading, summary, *map(_FindingLine, finding.details), _FindingLine(remedy), *sources, *others]


def _in_short(like: Sequence[Finding], also: str = "Also") -> list[_FindingLine]:
    finding = like[0]
    others = [_FindingLine(f"{also}: {_subjects(like[1:])}.")] if len(like) > 1 else []
    return [
        _heading(finding, f"{job_name_of(finding.subject)}  {_when(finding)}"),
        _FindingLine(finding.summary),
        *others,
    ]


def _in_a_line(like: Sequence[Finding]) -> list[_FindingLine]:
    return [_heading(like[0], like[0].summary if like[0].subject.startswith("policy/") else _subjects(like))]


def _heading(finding: Finding, rest: str) -> _FindingLine:
    return _FindingLine(f"{finding.verdict.upper()}  {finding.rule}  {rest}".rstrip(), _TONES[finding.verdict], 0)


def _show_unchecked(unchecked: Sequence[Unchecked]) -> None:
    rules: dict[tuple[str, str], list[str]] = {}
    for item in unchecked:
        rules.setdefault((item.needs, item.command), []).append(item.rule)
    if rules:
        say()
    for (needs, command), names in rules.items():
        say(f"Not fully checked: {some_of(names)}. That needs {needs}.")
        say(command, "faint", indent=2)


def _subjects(findings: Sequence[Finding]) -> str:
    return some_of([job_name_of(finding.subject) for finding in findings], 2)


def _when(finding: Finding) -> str:
    length = finding.until - finding.since
    if finding.until == EPOCH:
        return ""
    start = format_clock(finding.since)
    if length >= DAY:
        start = f"{to_datetime(finding.since):%Y-%m-%d} {start}"
    if length < SECOND:
        return f"at {start}"
    if finding.occurrences > 1:
        return f"{times(finding.occurrences)} in {format_duration(length)} from {start}"
    return f"from {start} for {format_duration(length)}" + (", until the evidence ends" if finding.ongoing else "")
