"""The config that a scheduler prints, one record for each line, whenever it loads one."""

from collections.abc import Iterable
from itertools import groupby

from lahar.evidence.formats.klog_lines import Line
from lahar.evidence.kubernetes.config import read_config_text
from lahar.evidence.survey import ConfigSighting


def logged_config(lines: Iterable[Line]) -> ConfigSighting | None:
    """None unless every printing is of the same config, and the log goes on after it. `lines` are sorted."""
    sightings = []
    for _, own in groupby(lines, lambda line: line.replica):
        printing: list[Line] = []
        for line in own:
            if line.form == "loading" and (not printing or line.local != printing[0].local):
                sightings += _read(printing)
                printing = [line]
            elif printing and line.form == "setting" and line.local != printing[-1].local:
                printing.append(line)
            elif printing and line.form == "open":
                sightings += _read(printing)
                printing = []
    is_agreed = all(each and sightings[0] and each.policy == sightings[0].policy for each in sightings)
    return sightings[0] if sightings and is_agreed else None


def _read(printing: list[Line]) -> list[ConfigSighting | None]:
    if not printing:
        return []
    try:
        policy = read_config_text("\n".join(line.values[0] for line in printing[1:]))
    except ValueError:
        return [None]
    return [ConfigSighting(policy, printing[0].source) if policy.actions and policy.tiers else None]
