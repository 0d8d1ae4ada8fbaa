"""An explanation on a terminal: the answer, then each fact with its basis, then the command to run next."""

from lahar.cli.terminal import Tone, say, suggest
from lahar.domain.units import counted
from lahar.replay.why.statements import Explanation, Statement

_MOST_SOURCES = 3
_TONES: dict[str, Tone] = {"unknown": "warning", "assumed": "faint"}


def show_explanation(explanation: Explanation, log_name: str | None) -> None:
    accounts, told = explanation.accounts, set[Statement]()
    for index, account in enumerate(accounts):
        if index:
            say()
            say(f"Before that, under the same name (UID {account.uid}):", "faint")
        _show(account.headline, "strong", 0)
        if len(accounts) > 1 and not index:
            evicted = f"; {counted(len(explanation.evictions), 'eviction')} in all" if explanation.evictions else ""
            say(f"This is the newest of {len(accounts)} with this name{evicted}. The others follow.", "faint", 2)
        for statement in account.statements:
            if statement.basis != "assumed" or statement not in told:
                _show(statement, _TONES.get(statement.basis, "plain"), 2)
            told.add(statement)
    commands = [change.command for remedy in explanation.remedies[:1] for change in remedy.changes]
    commands = commands if all(commands) else []
    if commands or (log_name and explanation.next):
        say()
    for index, command in enumerate(commands):
        suggest(*command, lead="and: " if index else "To make that change: ")
    for command in explanation.next:
        if log_name:
            suggest(*command, "--log", log_name)


def _show(statement: Statement, tone: Tone, indent: int) -> None:
    say(f"{statement.text}  [{_provenance(statement)}]", tone, indent)
    for line in statement.details:
        say(line, "plain", indent + 2)


def _provenance(statement: Statement) -> str:
    """One line from each of the first few files, or failing files, the positions in the log."""
    by_file: dict[str, str] = {}
    for source in statement.sources:
        by_file.setdefault(source.rpartition(":")[0], source)
    cited = list(by_file.values()) or [f"event {position}" for position in statement.positions]
    return f"{statement.basis}: {', '.join(cited[:_MOST_SOURCES])}" if cited else statement.basis
