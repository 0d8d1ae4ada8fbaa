"""What comes before the figures of a hypothetical run."""

from collections.abc import Sequence

from lahar.cli.terminal import say
from lahar.replay.core.assumptions import Assumption


def show_doubts(doubts: Sequence[str]) -> None:
    for doubt in doubts:
        say(doubt, "warning")
    if doubts:
        say()


def describe_no_figures(change: str, unmodelled: Sequence[Assumption]) -> str:
    gaps = "; ".join(each.gap for each in unmodelled)
    return f"No figures for {change}, since a run could not show the difference: {gaps}."
