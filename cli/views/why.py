"""An explanation on a terminal: the answer, then each fact with its basis, then the command to run next."""

from lahar.cli.terminal import Tone, say, suggest
from lahar.domain.units import counted
from lahar.replay.why.explanation import Explanation, Fact

_MOST_SOURCES = 3
_TONES: dict[str, Tone] = {"unknown": "warning", "assumed": "faint"}


def show_explanation(explanation: Explanation, log_name: str | None) -> None:
    accounts, shown = explanation.accounts, set[Fact]()
    for index, account in enumerate(accounts):
        if index:
            say()
            say(f"Before that, under the same name (UID {account.uid}):", "faint")
        _show(account.headline, "strong", 0)
        if explanation.confidence and not index:
            say(f"Cause: {explanation.cause} ({explanation.confidence}).", indent=2)
        if len(accounts) > 1 and not index:
            evicted = f"; {counted(len(explanation.evictions), 'eviction')} in all" if explanation.evictions else ""
            say(f"This is the newest of {len(accounts)} with this name{evicted}. The others follow.", "faint", 2)
        for fact in account.statements:
            if fact.basis != "assumed" or fact not in shown:
                _show(fact, _TONES.get(fact.basis, "plain"), 2)
            shown.add(fact)
    if not _show_commands(explanation) and log_name and explanation.next:
        say()
    for command in explanation.next:
        if log_name:
            suggest(*command, "--log", log_name)


def _show_commands(explanation: Explanation) -> bool:
    commands = [change.command for remedy in explanation.remedies[:1] for change in remedy.changes]
    if not (commands and all(commands)):
        return False
    say()
    for index, command in enumerate(commands):
        suggest(*command, lead="and: " if index else "To make that change: ")
    return True


def _show(fact: Fact, tone: Tone, indent: int) -> None:
    say(f"{fact.text}  [{_provenance(fact)}]", tone, indent)
    for line in fact.details:
        say(line, "plain", indent + 2)


def _provenance(fact: Fact) -> str:
    """One line from each of the first few files, or failing files, the positions in the log."""
    by_file: dict[str, str] = {}
    for source in fact.sources:
        by_file.setdefault(source.rpartition(":")[0], source)
    cited = list(by_file.values()) or [f"event {position}" for position in fact.positions]
    return f"{fact.basis}: {', '.join(cited[:_MOST_SOURCES])}" if cited else fact.basis
