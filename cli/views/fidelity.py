"""How far our scheduler agrees with the recorded one."""

from collections import Counter

from lahar.cli.terminal import say
from lahar.domain.instants import format_clock
from lahar.domain.units import counted, listed
from lahar.replay.fidelity import Fidelity

_CAUSES = {
    "release": "that another release would have made",
    "unmodelled": "for pods that use what Lahar does not model, such as a NUMA policy",
    "timing": "down to timing",
    "unexplained": "unexplained",
}


def show_fidelity(fidelity: Fidelity, *, everything: bool = False) -> None:
    """A line or two, and with `everything` each disagreement. Nothing when no recorded decision could be compared."""
    if fidelity.share is None:
        return
    tallies = {"bind": fidelity.binds, "eviction": fidelity.evictions}
    parts = [f"{each.agreed:,} of {counted(each.checked, noun)}" for noun, each in tallies.items() if each.checked]
    unchecked = sum(fidelity.unchecked.values())
    # Rounded down, so that 100% means all.
    rerun = f"a rerun as Volcano {fidelity.rerun_as}" if fidelity.rerun_as else "our scheduler"
    text = f"Fidelity {int(fidelity.share * 100)}%: {rerun} would also have made {listed(parts)}"
    if fidelity.recorded_evictions and not fidelity.evictions.checked:
        text += f", but none of the {counted(fidelity.recorded_evictions, 'eviction')} could be compared"
        unchecked -= fidelity.recorded_evictions
    say(text + (f"; {unchecked:,} more could not be compared." if unchecked > 0 else "."))
    if causes := Counter[str](each.cause for each in fidelity.disagreements):
        split = listed([f"{causes[cause]:,} {words}" for cause, words in _CAUSES.items() if causes[cause]])
        release = f" The log is from {fidelity.release}." if causes["release"] else ""
        say(f"The rest: {split}.{release}{'' if everything else ' --all lists them.'}", "faint", 2)
    if everything:
        _show_each(fidelity)


def _show_each(fidelity: Fidelity) -> None:
    for explanation in dict.fromkeys(each.explanation for each in fidelity.disagreements):
        say(explanation or "No known difference between releases explains these:", indent=2)
        for each in fidelity.disagreements:
            if each.explanation == explanation:
                say(f"{format_clock(each.at)} {each.text}", indent=4)
    for cause, count in fidelity.unchecked.items():
        say(f"Not compared, {count:,}: {cause}.", indent=2)
