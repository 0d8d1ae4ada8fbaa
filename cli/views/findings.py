"""A diagnosis on one screen, worst first."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from lahar.cli.terminal import Tone, say, suggest
from lahar.domain.instants import DAY, EPOCH, SECOND, format_clock, format_duration, to_datetime
from lahar.domain.units import counted, listed
from lahar.replay.diagnosis.findings import Diagnosis, Finding, Unchecked, Verdict, some_of

_TONES: dict[Verdict, Tone] = {"defect": "bad", "suspected": "warning", "policy": "strong"}
_NOUNS: dict[Verdict, str] = {"defect": "defect", "suspected": "suspected fault", "policy": "policy effect"}
_KINDS_IN_FULL = 3
_SOURCES_SHOWN = 3


def show_findings(diagnosis: Diagnosis, log_name: str | None, everything: bool = False) -> None:
    """Unless `everything`, like findings fold into the worst of them, and only the first few kinds are told in full."""
    _show_headline(diagnosis)
    kinds = [list(like) for _, like in groupby(diagnosis.findings, lambda finding: (finding.verdict, finding.rule))]
    for number, like in enumerate([[finding] for finding in diagnosis.findings] if everything else kinds):
        if everything or number <= _KINDS_IN_FULL:
            say()
        if everything or number < _KINDS_IN_FULL:
            _show_in_full(like)
        else:
            _show_briefly(like)
    _show_unchecked(diagnosis.unchecked)
    if diagnosis.findings and log_name:
        say()
        kind, _, name = diagnosis.findings[0].subject.partition("/")
        if kind in ("pod", "podgroup", "queue", "node"):
            suggest("lahar", "why", kind, name, "--log", log_name)
        if not everything and len(diagnosis.findings) > min(len(kinds), _KINDS_IN_FULL):
            suggest("lahar", "diagnose", "--all", "--log", log_name, lead="All in full: ")


def _show_headline(diagnosis: Diagnosis) -> None:
    counts = Counter(finding.verdict for finding in diagnosis.findings)
    checked = len(diagnosis.checked)
    scope = f"{checked} of {counted(checked + len(diagnosis.unchecked), 'rule')} had the evidence they need"
    if counts:
        say(f"Found {listed([counted(count, _NOUNS[verdict]) for verdict, count in counts.items()])}.", "strong")
    elif diagnosis.unchecked:
        say(f"Found nothing wrong, but only {scope}.", "strong")
    else:
        say(f"Found nothing wrong under {counted(checked, 'rule')}.", "good")


def _show_in_full(like: Sequence[Finding]) -> None:
    finding = like[0]
    say(
        f"{finding.verdict.upper()}  {finding.rule}  {finding.subject}  {_when(finding)}".rstrip(),
        _TONES[finding.verdict],
    )
    for sentence in (finding.summary, *finding.details):
        say(sentence, indent=2)
    say(f"{'To settle it' if finding.verdict == 'suspected' else 'Remedy'}: {finding.remedy}", indent=2)
    if finding.sources:
        say(f"Evidence: {some_of(finding.sources, _SOURCES_SHOWN)}", "faint", indent=2)
    if len(like) > 1:
        say(f"Also: {_subjects(like[1:])}.", indent=2)


def _show_briefly(like: Sequence[Finding]) -> None:
    say(f"{like[0].verdict.upper()}  {like[0].rule}  {_subjects(like)}", _TONES[like[0].verdict])


def _show_unchecked(unchecked: Sequence[Unchecked]) -> None:
    rules: dict[tuple[str, str], list[str]] = {}
    for item in unchecked:
        rules.setdefault((item.needs, item.command), []).append(item.rule)
    if rules:
        say()
    for (needs, command), names in rules.items():
        say(f"Not fully checked: {some_of(names)}, for want of {needs}.")
        say(command, "faint", indent=2)


def _subjects(findings: Sequence[Finding]) -> str:
    return some_of([finding.subject for finding in findings], 2)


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
        return f"{finding.occurrences:,} times in {format_duration(length)} from {start}"
    return f"from {start} for {format_duration(length)}" + (", until the evidence ends" if finding.ongoing else "")
